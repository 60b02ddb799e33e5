"""Ranking metrics for each user, from where their list hit.

`hits` marks the relevant places of each user's top k, and `relevant` counts all the items they had.
"""

import numpy as np

from cofitor.arrays import Doubles, Flags, Longs

PAPER_LABELS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "ndcg": "NDCG",
    "one_call": "1-call",
}


def ndcg(hits: Flags, relevant: Longs, k: int) -> Doubles:
    discounts = 1 / np.log2(np.arange(2, max(hits.shape[1], min(k, relevant.max())) + 2))
    gains: Doubles = np.einsum("up,p->u", hits, discounts[: hits.shape[1]])
    ideal: Doubles = np.cumsum(discounts)[np.minimum(relevant, k) - 1]
    return gains / ideal


def per_user(hits: Flags, relevant: Longs, k: int) -> dict[str, Doubles]:
    # Hits are few, so they are taken as a list and not as a table.
    user, place = np.divmod(np.flatnonzero(hits), max(hits.shape[1], 1))
    found = np.bincount(user, minlength=len(hits))
    earlier_hits = np.arange(len(user)) - (np.cumsum(found) - found)[user]
    return {
        "precision": found / k,
        "recall": found / relevant,
        "f1": 2 * found / (k + relevant),
        "ndcg": ndcg(hits, relevant, k),
        "one_call": (found > 0).astype(np.float64),
        "map": np.bincount(user, (earlier_hits + 1) / (place + 1), len(hits)) / np.minimum(relevant, k),
        "mrr": np.bincount(user, (earlier_hits == 0) / (place + 1), len(hits)).astype(np.float64),
    }

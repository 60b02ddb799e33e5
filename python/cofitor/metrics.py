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
    found, ranks = hits.sum(axis=1), np.arange(1, hits.shape[1] + 1)
    return {
        "precision": found / k,
        "recall": found / relevant,
        "f1": 2 * found / (k + relevant),
        "ndcg": ndcg(hits, relevant, k),
        "one_call": (found > 0).astype(np.float64),
        "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / np.minimum(relevant, k),
        "mrr": (hits / ranks).max(axis=1, initial=0),
    }

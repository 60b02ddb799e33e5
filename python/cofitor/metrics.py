"""Ranking metrics for each user, from where their list hit."""

import numpy as np

from cofitor.arrays import Doubles, Flags, Longs


def per_user(hits: Flags, relevant: Longs, k: int) -> dict[str, Doubles]:
    """`hits` marks the relevant places of each user's top k, and `relevant` counts all they had."""
    found = hits.sum(axis=1)
    discounts = 1 / np.log2(np.arange(2, max(hits.shape[1], min(k, relevant.max())) + 2))
    ideal = np.cumsum(discounts)[np.minimum(relevant, k) - 1]
    return {
        "precision": found / k,
        "recall": found / relevant,
        "f1": 2 * found / (k + relevant),
        "ndcg": (hits * discounts[: hits.shape[1]]).sum(axis=1) / ideal,
        "one_call": (found > 0).astype(np.float64),
    }

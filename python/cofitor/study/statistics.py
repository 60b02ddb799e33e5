"""Paired tests and intervals, with the user as the unit."""

from statistics import NormalDist

import numpy as np

from cofitor.arrays import Doubles, Longs

# With fewer users, a mean is too far from normal for these tests.
LEAST_USERS = 30
Z_95 = NormalDist().inv_cdf(0.975)


def mean_and_error(values: Doubles, users: Longs) -> tuple[float, float]:
    """The mean and its standard error. One user's rows from several splits are not independent,
    so they count as one cluster."""
    mean = float(values.mean())
    sums = np.bincount(users, values - mean)[np.unique(users)]
    if len(sums) < LEAST_USERS:
        return mean, np.nan
    return mean, float(np.sqrt((sums**2).sum() * len(sums) / (len(sums) - 1)) / len(values))


def p_value(difference: float, error: float) -> float:
    """Two-sided."""
    return float(difference == 0) if error == 0 else 2 * NormalDist().cdf(-abs(difference / error))


def holm(p_values: list[float]) -> list[float]:
    """Adjust so that the chance of any false finding among them all is at most the level tested at."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    result: list[float] = np.minimum(adjusted, 1).tolist()
    return result

"""Where SGD starts from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cofitor import _native, arrays
from cofitor.arrays import Doubles, Floats, Sparse
from cofitor.ranking.factors import ITEM_BIAS, USER_BIAS, Factors, new_table

INITIAL_SPREAD = 0.005
TICKETS_PER_ITEM = 4


class Totals(NamedTuple):
    """All that a start needs to know of other users' records. The totals of shards add up."""

    users: int
    counts: Doubles  # of each item's records
    sums: Doubles  # of their values, for the pointwise rule

    @classmethod
    def of(cls, records: Sparse, items: int, pairwise: bool) -> "Totals":
        sums = np.zeros(items) if pairwise else arrays.tally(records.items, items, records.values)
        return cls(len(records.offsets) - 1, arrays.tally(records.items, items), sums)


def starting_point(
    records: Sparse, user_bias: Doubles, item_bias: Doubles, factors: int, rng: np.random.Generator
) -> Factors:
    users, items = (
        _random_table(*side, factors, rng) for side in ((user_bias, USER_BIAS), (item_bias, ITEM_BIAS))
    )
    # These rows get no step, so their random start would only add noise to the biases' order.
    users[~records.filled(), _native.BIAS_COLUMNS :] = 0
    return Factors(users, items, factors)


def negative_tickets(counts: Doubles, popularity: float) -> NDArray[np.uint16]:
    """How many times each item stands among the candidates for a negative; 0 if it has no record."""
    weights = (counts > 0) * counts**popularity
    if popularity and weights.any():
        weights = np.clip(
            np.round(TICKETS_PER_ITEM * weights / weights[counts > 0].mean()), counts > 0, 2**16 - 1
        )
    return weights.astype(np.uint16)


def _random_table(biases: Doubles, bias_column: int, factors: int, rng: np.random.Generator) -> Floats:
    table = new_table(len(biases), factors, bias_column)
    table[:, bias_column] = biases
    columns = slice(_native.BIAS_COLUMNS, _native.BIAS_COLUMNS + factors)
    for rows in arrays.table_blocks(table):
        table[rows, columns] = (
            2 * rng.random((rows.stop - rows.start, factors), np.float32) - 1
        ) * INITIAL_SPREAD
    return table

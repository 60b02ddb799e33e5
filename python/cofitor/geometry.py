"""Items that are alike, and a model's vectors for use elsewhere."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofitor import _native, arrays
from cofitor.arrays import Floats
from cofitor.cpu import Cpu
from cofitor.errors import InputError, LimitError
from cofitor.ids import Id
from cofitor.models.views import weighted
from cofitor.ranking.factors import ITEM_BIAS, USER_BIAS, Factors, new_table
from cofitor.ranking.item_weights import ItemWeights
from cofitor.ranking.ranker import Eligible, Ranker
from cofitor.recommending import Fitted

MOST_DENSE_VALUES = 2**28


class Vectors(NamedTuple):
    """A named tuple of one side's ids and vectors, with the biases folded in.

    Attributes:
        ids: An Arrow array.
        matrix: A float32 NumPy array with a row for each id.
    """

    ids: pa.Array
    matrix: Floats


def similar_items(fitted: Fitted, item: Id, k: int) -> list[tuple[Id, float]]:
    index, cpu = fitted.history.items.index(item), Cpu.choose(1)
    count = len(fitted.history.items)
    ranker = fitted.ranker.remembered("cosines", lambda: _cosines(fitted, cpu))
    itself = fitted.ranker.remembered(
        "itself", lambda: (np.arange(count + 1), np.arange(count, dtype=np.int32))
    )
    return fitted.pairs(ranker.top(np.array([index], np.int32), Eligible(itself, None, None, count), k, cpu))


def _leaves(ranker: Ranker) -> list[Ranker]:
    return [leaf for part in ranker.parts if part is not ranker for leaf in _leaves(part)] or [ranker]


def _cosines(fitted: Fitted, cpu: Cpu) -> Ranker:
    """A ranker whose users are the items: by the first factors there are, or else by who rated them."""
    for leaf in _leaves(fitted.ranker):
        if isinstance(leaf, Factors) and leaf.factors:
            factors = leaf.items[:, _native.BIAS_COLUMNS :]
            tables = [new_table(len(factors), leaf.factors, bias) for bias in (USER_BIAS, ITEM_BIAS)]
            for table in tables:
                table[:, _native.BIAS_COLUMNS :] = factors / (
                    np.linalg.norm(factors, axis=1, keepdims=True) + 1e-30
                )
            return Factors(*tables, leaf.factors)  # type: ignore[call-arg, arg-type]
    by_user, count = weighted(fitted.history), len(fitted.history.items)
    lengths = np.sqrt(arrays.tally(by_user.items, count, by_user.values**2)).astype(np.float32)
    by_user = by_user._replace(values=by_user.values / arrays.take(lengths + 1e-30, by_user.items))
    return ItemWeights.of(by_user.transposed(count, cpu), by_user, np.zeros(count, np.float32))


def vectors(fitted: Fitted, side: str) -> Vectors:
    first, history = _leaves(fitted.ranker)[0], fitted.history
    vocabulary = history.users if side == "users" else history.items
    if isinstance(first, Factors):
        table = first.users if side == "users" else first.items
        return Vectors(vocabulary.ids, table[:, : _native.BIAS_COLUMNS + first.factors].copy())
    if not isinstance(first, ItemWeights):
        raise InputError("this model's first stage is not an inner product, so it has no vectors")
    # A user is their ratings, and an item is the weights that lead to it; the last column is its prior.
    shape = (len(vocabulary), len(history.items) + 1)
    if shape[0] * shape[1] > MOST_DENSE_VALUES:
        raise LimitError(
            f"EASE's vectors have a column for each item, and {shape[0]:,} × {shape[1]:,} is over "
            f'{MOST_DENSE_VALUES:,} values; use those of a factor stage, such as model.stage("WeightedBPR")'
        )
    matrix = np.zeros(shape, np.float32)
    offsets, columns, values = first.inputs if side == "users" else first.weights
    places = (arrays.row_of_entries(offsets), columns)
    matrix[places if side == "users" else places[::-1]] = values
    matrix[:, -1] = 1 if side == "users" else first.prior
    return Vectors(vocabulary.ids, matrix)

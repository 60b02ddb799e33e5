"""EASE (Steck, 2019): a ridge regression of each item on all the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cofitor import _native, arrays, checks
from cofitor.arrays import Doubles, Floats, Indices, Sparse
from cofitor.changes import Change
from cofitor.cpu import Cpu
from cofitor.errors import DivergenceError
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.views import VIEWS
from cofitor.progress import progress_bar
from cofitor.ranking.item_weights import ItemWeights
from cofitor.ranking.ranker import NO_ITEM, Eligible, Lists
from cofitor.ratings import Ratings

MAX_ITEMS = 100_000
TERMS_PER_CALL = 5e7
FLOPS_PER_CALL = 1.5e10
TIE_BREAK = 1e-7
MOST_UNSOLVED = 0.07


@dataclass(frozen=True, eq=False, repr=False)
class EASE(Model):
    """Item-to-item weights in closed form. Memory is `4 × max_items²` bytes while it fits.

    Args:
        regularization: The ridge.
        view: The matrix to regress: rating weights as in `WeightedBPR`; 1 for each examined or
            purchased pair; or each rating's deviation from its user's mean.
        popularity_ridge: Adds this multiple of each item's own sum of squares to its ridge.
        user_damping: Weighs each user by their count of ratings raised to minus this.
        max_items: Only the most-rated items enter the regression. Pairs with any other item get
            their co-occurrence, scaled to match.
        neighbours: How many of each item's largest weights are kept.
    """

    regularization: float = 200.0
    view: Literal["weighted", "examined", "purchased", "deviation"] = "weighted"
    popularity_ridge: float = 0.0
    user_damping: float = 0.0
    max_items: int = 12_000
    neighbours: int = 1000

    def __post_init__(self) -> None:
        checks.choice("view", self.view, VIEWS)
        self._set(
            regularization=checks.positive("regularization", self.regularization, 1e30),
            popularity_ridge=checks.number("popularity_ridge", self.popularity_ridge, 0, 1e6),
            user_damping=checks.number("user_damping", self.user_damping, 0, 2),
            max_items=checks.whole_number("max_items", self.max_items, 1, MAX_ITEMS),
            neighbours=checks.whole_number("neighbours", self.neighbours, 1, MAX_ITEMS),
        )

    def _train(self, ratings: Ratings, run: Run) -> ItemWeights:
        inputs, size = VIEWS[self.view](ratings), len(ratings.items)
        counts = arrays.tally(inputs.items, size)
        in_core = np.zeros(size, bool)
        in_core[np.argsort(-counts, kind="stable")[: self.max_items]] = True
        core = np.flatnonzero(in_core).astype(np.int32)
        gram = _Gram(inputs, size, self.user_damping, run.cpu)
        ridge = self.regularization + self.popularity_ridge * gram.diagonal

        matrix = gram.among(core)
        matrix[np.diag_indices(len(core))] += ridge[core]
        self._invert(matrix, run)
        rows = _largest_weights(matrix, core, self.neighbours, run.cpu)
        del matrix
        pieces = [(core, rows)]
        if len(core) < size:
            pieces += gram.beyond(core, rows, gram.diagonal + ridge, self.neighbours // 4 + 1)
        return ItemWeights.of(
            inputs,
            _as_sparse(pieces, size, run.cpu),
            (TIE_BREAK * counts / (counts.max() + 1)).astype(np.float32),
        )

    def _fold_in(self, ranker: ItemWeights, newcomers: Ratings, history: Ratings, cpu: Cpu) -> ItemWeights:
        return replace(ranker, inputs=VIEWS[self.view](newcomers))

    def _update_lightly(self, ranker: ItemWeights, change: Change, run: Run) -> ItemWeights:
        """Keep the weights until enough has changed. A removal must leave no trace, so it never waits."""
        unsolved = ranker.unsolved + change.added
        if not change.added or unsolved > MOST_UNSOLVED * len(change.ratings):
            return self._train(change.ratings, run)
        # Additions keep the old items in order.
        moved, size = np.flatnonzero(change.items >= 0).astype(np.int32), len(change.items)
        (offsets, items, values), lengths, prior = (
            ranker.weights,
            np.zeros(size, np.int64),
            np.zeros(size, np.float32),
        )
        lengths[moved], prior[moved] = np.diff(offsets), ranker.prior
        weights = Sparse(arrays.offsets_of(lengths), arrays.take(moved, items), values)
        return replace(ItemWeights.of(VIEWS[self.view](change.ratings), weights, prior), unsolved=unsolved)

    def _influences(
        self, ranker: ItemWeights, own: Ratings, history: Ratings, user: int, item: int
    ) -> Doubles:
        """The score is exactly the sum of these, and the prior."""
        inputs = VIEWS[self.view](own)
        weights = Sparse(*ranker.weights).rows(inputs.items)
        terms = inputs.values * arrays.row_sums(weights.offsets, weights.values * (weights.items == item))
        return own.spread(inputs.items, terms)

    def _invert(self, matrix: Floats, run: Run) -> None:
        """Leave minus the inverse in the lower triangle."""
        size = len(matrix)
        with progress_bar(run.progress, "EASE", size, "items") as advance:
            for pivots in arrays.blocks(size, int(np.clip(FLOPS_PER_CALL / size**2, 16, 128))):
                if not _native.sweep(matrix, pivots.start, pivots.stop, run.cpu):
                    raise DivergenceError(
                        f"EASE cannot be solved with regularization={self.regularization:g}; raise it"
                    )
                advance(pivots.stop - pivots.start)


class _Gram:
    """The matrix XᵀWX, where W weighs the users, computed a few rows at a time."""

    def __init__(self, inputs: Sparse, size: int, user_damping: float, cpu: Cpu) -> None:
        self.inputs, self.size, self.cpu = inputs, size, cpu
        lengths = np.diff(inputs.offsets)
        damping = np.maximum(lengths, 1.0) ** -user_damping
        # Scaled to a mean of 1 over the ratings, so that a ridge means the same at any damping.
        damping *= max(lengths.sum(), 1) / max((damping * lengths).sum(), 1e-30)
        by_item = inputs.transposed(size, cpu)
        self.by_item = by_item._replace(
            values=by_item.values * arrays.take(damping.astype(np.float32), by_item.items)
        )
        self.diagonal = arrays.row_sums(by_item.offsets, by_item.values * self.by_item.values)
        self.terms = arrays.row_sums(by_item.offsets, arrays.take(lengths.astype(np.float32), by_item.items))

    def _runs(self, rows: Indices, least: int) -> Iterator[slice]:
        """Runs of rows that take a moment each."""
        return (
            run
            for run, _ in arrays.row_blocks(
                arrays.offsets_of(self.terms[rows] + least), int(TERMS_PER_CALL * self.cpu.threads)
            )
        )

    def among(self, core: Indices) -> Floats:
        place = np.full(self.size, -1, np.int32)
        place[core] = np.arange(len(core))
        right = self.inputs._replace(items=arrays.take(place, self.inputs.items))
        left = self.by_item if len(core) == self.size else self.by_item.rows(core)
        product = ItemWeights.of(
            left, right.select(right.items >= 0), np.zeros(len(core), np.float32)
        ).product
        matrix = np.empty((len(core), len(core)), np.float32)
        for run in self._runs(core, len(core)):
            product.dense(run.start, matrix[run], self.cpu)
        return matrix

    def beyond(
        self, core: Indices, fitted: Lists, diagonal: Doubles, neighbours: int
    ) -> Iterator[tuple[Indices, Lists]]:
        """Weights for pairs with an item outside the core: the first-order term of the regression."""
        scales: Floats = np.repeat((1 / diagonal).astype(np.float32), np.diff(self.by_item.offsets))
        left = self.by_item._replace(values=self.by_item.values * scales)
        first_order = ItemWeights.of(left, self.inputs, np.zeros(self.size, np.float32))
        # That term ignores what other items already explain; the core shows by how much.
        sample = slice(None, None, 1 + len(core) // 200)
        rough = np.nan_to_num(first_order.score(core[sample].copy(), fitted.items[sample].copy(), self.cpu))
        shrink = np.clip((rough * fitted.scores[sample]).sum() / max((rough**2).sum(), 1e-30), 0.01, 1)
        itself = (np.arange(self.size + 1), np.arange(self.size, dtype=np.int32))
        tail = np.setdiff1d(itself[1], core)
        # An item that few have rated has few neighbours worth keeping.
        for rows, allowed, width in ((core, tail, neighbours), (tail, None, neighbours // 5 + 1)):
            for run in self._runs(rows, 100 * width):
                lists = first_order.top(
                    rows[run], Eligible(itself, allowed, None, self.size), width, self.cpu
                )
                yield rows[run], Lists(lists.items, lists.scores * np.float32(shrink))


def _largest_weights(swept: Floats, core: Indices, neighbours: int, cpu: Cpu) -> Lists:
    """Each item's largest weights by size. With P the inverse, i's weight for j is −P[i, j] / P[j, j]."""
    size, diagonal = len(core), -swept.diagonal()
    width = min(neighbours, size)

    def prune(rows: slice) -> tuple[Indices, Floats]:
        square = np.tril(swept[rows, rows], -1)
        weights: Floats = np.hstack(
            [swept[rows, : rows.start], square + square.T, swept[rows.stop :, rows].T]
        )
        weights /= diagonal
        largest = np.argpartition(np.abs(weights), size - width, axis=1)[:, size - width :]
        return core[largest], np.take_along_axis(weights, largest, axis=1)

    return Lists(
        *map(np.concatenate, zip(*cpu.map(prune, arrays.blocks(size, 1 + arrays.BLOCK // size)), strict=True))
    )


def _as_sparse(pieces: list[tuple[Indices, Lists]], size: int, cpu: Cpu) -> Sparse:
    kept = [(lists.items != NO_ITEM) & (lists.scores != 0) for _, lists in pieces]
    columns = [
        (np.repeat(rows, keep.sum(axis=1)), lists.items[keep], lists.scores[keep])
        for (rows, lists), keep in zip(pieces, kept, strict=True)
    ]
    rows, items, values = map(np.concatenate, zip(*columns, strict=True))
    return Sparse.from_entries(rows, items, values, size, cpu)

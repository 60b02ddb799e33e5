"""The fitted form of EASE: an item's score is the sum of the weights that a user's items give it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cofitor import _native, arrays
from cofitor.arrays import Floats, Indices, Sparse
from cofitor.cpu import Cpu
from cofitor.ranking.ranker import Eligible, Lists, Ranker


@dataclass(frozen=True, eq=False, repr=False)
class ItemWeights(Ranker):
    inputs: Sparse  # users × items
    weights: Sparse  # items × items
    # Added to every score. It is tiny, and orders the items that no weight reaches.
    prior: Floats
    by_prior: Indices
    # Ratings that are in `inputs` but came after the weights were solved.
    unsolved: int = 0

    @classmethod
    def of(cls, inputs: Sparse, weights: Sparse, prior: Floats) -> "ItemWeights":
        return cls(inputs, weights, prior, np.argsort(-prior, kind="stable").astype(np.int32))

    @cached_property
    def product(self) -> _native.Product:
        return _native.Product(self.inputs, self.weights, self.prior, self.by_prior)

    @property
    def seconds_per_user(self) -> float:
        lengths = (len(items) / (len(offsets) - 1) for offsets, items, _ in (self.inputs, self.weights))
        return 5e-6 + 3e-9 * float(np.prod(list(lengths)))

    def validate(self, users: int, items: int) -> None:
        for (offsets, indices, values), rows in ((self.inputs, users), (self.weights, items)):
            arrays.expect_rows(offsets, indices, rows, items)
            arrays.expect(values, np.float32, len(indices))
        arrays.expect(self.prior, np.float32, items)
        arrays.expect_rows(np.array([0, items]), self.by_prior, 1, items)

    def top(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        return Lists(*self.product.top_n(users, eligible, min(k, eligible.most), cpu))

    def score(self, users: Indices, items: Indices, cpu: Cpu) -> Floats:
        return self.product.score_lists(users, items, cpu)

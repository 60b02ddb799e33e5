"""How the items are dealt into the groups that go round the ring of workers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cofitor import arrays
from cofitor.arrays import Indices

# A worker trains one group while its next one is on the way.
GROUPS_PER_WORKER = 2
# As for the blocks within a process: a user needs negatives in every group, and pairwise steps must
# not run long in one deal, since the regulariser pulls each group's sum to zero. That errs less in
# a larger group, by the root of its size.
LEAST_GROUP_ITEMS = 24
STEPS_PER_ITEM_IN_LEAST_GROUP = 256
LEAST_WORKER_STEPS = 1 << 15


class Deal(NamedTuple):
    groups: list[Indices]  # each one's items, in rising order
    places: Indices  # for each item, its group and its row there


@dataclass(frozen=True, eq=False)
class Dealer:
    """Every worker works out the same deals."""

    items: Indices  # those that have a record
    item_count: int
    workers: int
    seed: int

    @property
    def groups(self) -> int:
        return GROUPS_PER_WORKER * self.workers

    @property
    def _filled_groups(self) -> int:
        return min(self.groups, max(1, len(self.items) // LEAST_GROUP_ITEMS))

    def deals_per_epoch(self, steps: int, pairwise: bool) -> int:
        if not pairwise:
            return 1
        size = max(len(self.items) / self._filled_groups / LEAST_GROUP_ITEMS, 1)
        longest = len(self.items) * STEPS_PER_ITEM_IN_LEAST_GROUP * math.sqrt(size)
        return math.ceil(steps / max(longest, LEAST_WORKER_STEPS * self.workers))

    def deal(self, epoch: int, index: int) -> Deal:
        rng = np.random.default_rng([self.seed, epoch, index])
        filled = rng.permutation(self.groups)[: self._filled_groups].astype(np.uint16)
        labels = rng.permutation(np.resize(filled, len(self.items)))
        by_group = self.items[np.argsort(labels, kind="stable")]
        starts = arrays.offsets_of(sizes := np.bincount(labels, minlength=self.groups))
        places = np.zeros((self.item_count, 2), np.int32)
        places[self.items, 0] = labels
        places[by_group, 1] = np.arange(len(by_group)) - np.repeat(starts[:-1], sizes)
        return Deal(np.split(by_group, starts[1:-1]), places)

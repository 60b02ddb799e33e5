"""Joins the workers' shards and tables into one model, in scratch files and not in memory."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cofitor import arrays, container, model_file
from cofitor.arrays import Indices
from cofitor.cluster.workspace import Workspace
from cofitor.ids import Vocabulary
from cofitor.models.loop import Recipe, curve_of
from cofitor.ranking.factors import Factors
from cofitor.ratings import Ratings

USERS_PER_BLOCK = 1 << 14


class Joiner:
    def __init__(self, workspace: Workspace, workers: int) -> None:
        self.workspace = workspace
        self.shards = [model_file.load_shard(workspace.shard(at)) for at in range(workers)]
        self.users, indices = Vocabulary.joining("user", [shard.users.ids for shard in self.shards])
        # For each shard, its users' indices in the model, and the order in which those rise.
        self.indices = np.split(indices, np.cumsum([len(shard.users) for shard in self.shards])[:-1])
        self.orders = [np.argsort(own) for own in self.indices]

    def history(self) -> Ratings:
        lengths = np.zeros(len(self.users), np.int64)
        for shard, own in zip(self.shards, self.indices, strict=True):
            lengths[own] = np.diff(shard.offsets)
        offsets = arrays.offsets_of(lengths)
        items = self._scratch("items", np.int32, int(offsets[-1]))
        values = self._scratch("values", np.float32, int(offsets[-1]))
        for at, rows, users in self._blocks():
            shard = self.shards[at]
            source, target = arrays.entries_of(shard.offsets, rows)[1], arrays.entries_of(offsets, users)[1]
            items[target], values[target] = shard.item_indices[source], shard.values[source]
        return replace(self.shards[0], users=self.users, offsets=offsets, item_indices=items, values=values)

    def stage(self, number: int, factors: int, recipe: Recipe) -> Factors:
        position = self.workspace.position(number)
        assert position is not None
        with ExitStack() as stack:
            paths = (self.workspace.tables(number, position["slices"], at) for at in range(len(self.shards)))
            saved = [stack.enter_context(container.reading(path, "tables", mapped=True)) for path in paths]
        stride = saved[0]["users"].shape[1]
        users = self._scratch(f"users-{number}", np.float32, len(self.users), stride)
        items = self._scratch(f"items-{number}", np.float32, len(self.shards[0].items), stride)
        trained = np.zeros(len(users), bool)
        for tables in saved:
            items[tables["held"]] = tables["items"]
        for at, rows, indices in self._blocks():
            users[indices], trained[indices] = saved[at]["users"][rows], saved[at]["trained"][rows]
        recipe.check_tables(recipe.epochs - 1, users, items)
        curve = curve_of(position["steps"], position["losses"])
        slope, intercept = saved[0]["slope"], saved[0]["intercept"]
        return Factors(users, items, factors, slope, intercept, None if trained.all() else trained, curve)

    def _blocks(self) -> Iterator[tuple[int, NDArray[Any], Indices]]:
        """(a shard, some of its rows, their users in the model), so that the model fills from the front."""
        starts = np.arange(USERS_PER_BLOCK, len(self.users), USERS_PER_BLOCK)
        runs = [
            np.split(order, np.searchsorted(own[order], starts))
            for own, order in zip(self.indices, self.orders, strict=True)
        ]
        for block in zip(*runs, strict=True):
            for at, rows in enumerate(block):
                yield at, rows, self.indices[at][rows]

    def _scratch(self, name: str, dtype: type, *shape: int) -> NDArray[Any]:
        return np.asarray(np.memmap(self.workspace.folder / f"joined-{name}", dtype, "w+", shape=shape))

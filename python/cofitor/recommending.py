"""Answers requests by id with a ranker that works by index."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cofitor import arrays, checks
from cofitor.arrays import Floats, Indices, Longs, Sparse
from cofitor.cpu import Cpu
from cofitor.errors import InputError, LimitError
from cofitor.ids import Id, Ids
from cofitor.progress import progress_bar
from cofitor.ranking.factors import Factors, popularity
from cofitor.ranking.ranker import NO_ITEM, Eligible, Lists, Ranker
from cofitor.ratings import Ratings
from cofitor.reading import as_log

MAX_K = 10_000_000
MAX_TABLE_ROWS = 2**31 - 1
SECONDS_PER_BATCH = 0.1
PLACES_PER_BATCH = 1 << 19
PAIRS_PER_BATCH = 1 << 14
ONLY_USER = np.zeros(1, np.int32)


def checked_k(k: object) -> int:
    return checks.whole_number("k", k, 1, MAX_K)


class Request(NamedTuple):
    users: Ids | None
    k: int
    items: Ids | None
    exclude_items: Ids | None
    exclude_pairs: Any = None
    unknown: str = "error"


class Fallback(list[tuple[Id, float]]):
    """The list of popular items that an unknown user gets."""

    def __repr__(self) -> str:
        return f"Fallback({super().__repr__()})"


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Everything that a fit learned. It never changes, so any number of threads may share it."""

    history: Ratings
    ranker: Ranker

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, (self.history, self.ranker)

    def eligible(self, items: Ids | None = None, exclude_items: Ids | None = None) -> Eligible:
        history = self.history
        allowed = None if items is None else self._known(items)
        denied = None if exclude_items is None else self._known(exclude_items)
        most = len(history.items) if allowed is None else min(len(allowed), len(history.items))
        return Eligible((history.offsets, history.item_indices), allowed, denied, most)

    def _known(self, items: Ids) -> Indices:
        indices = self.history.items.find_all(items)
        return indices[indices >= 0]

    def blocks(self, count: int, k: int, cpu: Cpu, progress: bool | None) -> Iterator[tuple[slice, Cpu]]:
        """Cut `count` users into batches that take a moment and little memory each."""
        width = min(k, len(self.history.items))
        seconds = self.ranker.seconds_per_user + width * 4e-7
        size = max(cpu.threads * max(8, int(SECONDS_PER_BATCH / seconds)), 1)
        with progress_bar(progress, "Ranking", count, "users") as advance:
            for block in arrays.blocks(count, min(size, max(cpu.threads, PLACES_PER_BATCH // width))):
                yield block, cpu.for_work((block.stop - block.start) * seconds)
                advance(block.stop - block.start)

    def batches(
        self, request: Request, cpu: Cpu, progress: bool | None, most_rows: float = np.inf
    ) -> Iterator[pa.RecordBatch]:
        """At least one batch. The request is checked at once, and the ranking done as they are taken."""
        users, k, items, exclude_items, exclude_pairs, unknown = request
        k = checked_k(k)
        checks.choice("unknown", unknown, ("error", "popular"))
        vocabulary, eligible = self.history.users, self.eligible(items, exclude_items)
        ids = vocabulary.ids if users is None else vocabulary.as_ids(users)
        indices = vocabulary.find_all(ids) if unknown == "popular" else vocabulary.indices(ids)
        ids = ids if len(ids) else vocabulary.ids[:0]
        if exclude_pairs is not None:
            eligible = eligible._replace(hidden=self._also_hiding(exclude_pairs, indices, cpu))
        if (rows := len(ids) * min(k, eligible.most)) > most_rows:
            raise LimitError(
                f"{rows:,} rows are more than a table's limit of {most_rows:,}; use recommend_batches"
            )

        def batch(block: slice, cpu: Cpu) -> pa.RecordBatch:
            lists = self._lists(indices[block], eligible, k, cpu)
            user, place = np.nonzero(listed := lists.items != NO_ITEM)
            columns = {
                "user_id": ids[block].take(user),
                "item_id": self.history.items.ids.take(lists.items[listed]),
                "rank": place.astype(np.int32) + 1,
                "score": lists.scores[listed],
            }
            return pa.record_batch(
                columns | ({"fallback": indices[block][user] < 0} if unknown == "popular" else {})
            )

        blocks = self.blocks(len(ids), k, cpu, progress) if len(ids) else [(slice(0), cpu)]
        return (batch(*block) for block in blocks)

    def resolved(self, request: Request, cpu: Cpu) -> Request:
        """The same request in plain values, which can be sent to another machine."""
        users, items = self.history.users, self.history.items
        pairs = request.exclude_pairs
        if isinstance(pairs, Mapping):
            pairs = {user: self._as_collection(listed) for user, listed in pairs.items()}
        elif pairs is not None:
            pairs = as_log(pairs, cpu.threads)
        allowed, denied = (
            None if ids is None else items.as_ids(ids) for ids in (request.items, request.exclude_items)
        )
        chosen = users.ids if request.users is None else users.as_ids(request.users)
        return request._replace(users=chosen, items=allowed, exclude_items=denied, exclude_pairs=pairs)

    def table(self, request: Request, cpu: Cpu, progress: bool | None) -> pa.Table:
        return pa.Table.from_batches(self.batches(request, cpu, progress, MAX_TABLE_ROWS))

    def _also_hiding(self, pairs: Any, users: Indices, cpu: Cpu) -> tuple[Longs, Indices]:
        """The histories of `users`, with the items that `pairs` keeps from each."""
        history, users = self.history, np.unique(users[users >= 0])
        if isinstance(pairs, Mapping):
            lists = [self._as_collection(items) for items in pairs.values()]
            rows = np.repeat(np.fromiter(map(history.users.find, pairs), np.int32), list(map(len, lists)))
            columns = history.items.find_all(list(chain.from_iterable(lists)))
        else:
            log = as_log(pairs, cpu.threads)
            rows = history.users.match(log.users.ids)[log.user_indices()]
            columns = history.items.match(log.items.ids)[log.item_indices]
        own, known = (
            Sparse(history.offsets, history.item_indices, history.values).rows(users),
            (rows >= 0) & (columns >= 0),
        )
        rows = np.concatenate([np.repeat(users, np.diff(own.offsets)), rows[known]])
        columns = np.concatenate([own.items, columns[known]])
        offsets, order = arrays.grouped(rows, columns, len(history.users), cpu)
        return offsets, columns[order]

    def _as_collection(self, items: Ids) -> Collection[Any]:
        return (
            items if isinstance(items, list | tuple | set) else self.history.items.as_ids(items).to_pylist()
        )

    def reranked(self, user: Id, candidates: Ids, k: int | None) -> list[tuple[Id, float]]:
        users, cpu = np.array([self.history.users.index(user)], np.int32), Cpu.choose(1)
        items = np.array([list(dict.fromkeys(self.history.items.indices(candidates).tolist()))], np.int32)
        k = items.size if k is None else checked_k(k)
        # Every score is 0 at first, so a user whom no stage knows keeps the order given.
        return self.pairs(self.ranker.rerank(users, Lists(items, np.zeros(items.shape, np.float32)), k, cpu))

    def _lists(self, users: Indices, eligible: Eligible, k: int, cpu: Cpu) -> Lists:
        strangers = users < 0
        lists = self.ranker.top(np.maximum(users, 0), eligible, k, cpu)
        if strangers.any():
            lists.items[strangers], lists.scores[strangers] = self._fallback(eligible, k)
        return lists

    @cached_property
    def _popular(self) -> Factors:
        return popularity(self.history, "purchased", users=1)

    def _fallback(self, eligible: Eligible, k: int) -> Lists:
        nothing_hidden = (np.zeros(2, np.int64), np.zeros(0, np.int32))
        return self._popular.top(ONLY_USER, eligible._replace(hidden=nothing_hidden), k, Cpu.choose(1))

    def one_list(
        self, user: Id, k: int, items: Ids | None, exclude_items: Ids | None, unknown: str
    ) -> list[tuple[Id, float]]:
        k = checked_k(k)
        if unknown != "error":
            checks.choice("unknown", unknown, ("error", "popular"))
        index, eligible = self.history.users.find(user), self.eligible(items, exclude_items)
        if index >= 0:
            return self.pairs(self.ranker.top(np.array((index,), np.int32), eligible, k, Cpu.choose(1)))
        if unknown == "error":
            raise self.history.users.unknown(user)
        return Fallback(self.pairs(self._fallback(eligible, k)))

    def pairs(self, lists: Lists) -> list[tuple[Id, float]]:
        """The first list as (id, score) pairs."""
        ids, items, scores = self.history.items.as_list, lists.items.tolist()[0], lists.scores.tolist()[0]
        return [(ids[item], score) for item, score in zip(items, scores, strict=True) if item != NO_ITEM]

    def scores(self, users: Ids, items: Ids, cpu: Cpu) -> Floats:
        rows, columns = self.history.users.indices(users), self.history.items.indices(items)
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            raise InputError(f"predict() takes pairs, but got {len(rows):,} users and {len(columns):,} items")
        rows, columns = np.broadcast_arrays(rows, columns)
        scores = np.empty(len(rows), np.float32)
        # Some rankers do work for each user, which pairs in order of user can share.
        order = np.argsort(rows, kind="stable")
        for block in arrays.blocks(len(rows), PAIRS_PER_BATCH):
            pairs = order[block]
            scores[pairs] = self.ranker.score(
                rows[pairs], columns[pairs, None], cpu.for_work(len(pairs) * 1e-7)
            )[:, 0]
        return scores

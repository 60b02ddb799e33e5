"""One worker of a stage that trains across a cluster, by DSGD.

It owns a shard of users. In each round it trains them against one group of items that no other
worker has, and hands that group on round a ring. After a full turn the items are dealt again.
"""

import queue
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cofitor import _native, container, model_file, seeds
from cofitor.arrays import Floats, Indices, Sparse
from cofitor.cluster.connection import gather, ray
from cofitor.cluster.deals import GROUPS_PER_WORKER, Deal, Dealer
from cofitor.cluster.workspace import Workspace
from cofitor.cpu import Cpu
from cofitor.models.sgd import SgdModel
from cofitor.models.starting import Totals, negative_tickets
from cofitor.ranking.factors import ITEM_BIAS, new_table

# Ray puts arguments of up to 100 KiB each, and 10 MiB in all, in the call itself. Others go through its
# object store, which costs several milliseconds each.
INLINE_ARGUMENT_BYTES = 80_000
INLINE_CALL_BYTES = 9_000_000

Parcel = tuple[Indices, Floats]  # items, and their rows


@dataclass(frozen=True)
class StageJob:
    workspace: Workspace
    number: int  # the stage's place in the model
    model: SgdModel
    mean_rating: float
    seed: int
    deterministic: bool
    workers: int
    threads: int | None

    def dealer(self, totals: Totals) -> Dealer:
        seed = int(seeds.generator(self.seed, f"{self.model._recipe.name} deals").integers(2**63))
        return Dealer(np.flatnonzero(totals.counts).astype(np.int32), len(totals.counts), self.workers, seed)


class Worker:
    """A Ray actor. `deliver` is called by its peers, on another thread than the rest."""

    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[tuple[Hashable, Parcel]] = queue.SimpleQueue()
        self.mail: dict[Hashable, Parcel] = {}
        self.deliveries: list[Any] = []

    def load(self, job: StageJob, place: int, threads: int) -> tuple[Totals, tuple[str, str]]:
        """Returns the shard's totals, and the versions on which the deals depend."""
        job.workspace.check_shared()
        self.job, self.place, self.cpu, self.recipe = job, place, Cpu.choose(threads), job.model._recipe
        self.shard = model_file.load_shard(job.workspace.shard(place))
        self.records = job.model._records(self.shard, job.mean_rating)
        totals = Totals.of(self.records, len(self.shard.items), self.recipe.pairwise)
        return totals, (_native.VERSION, np.__version__)

    def begin(self, totals: Totals, deals: int, peers: list[Any], saved: Path | None) -> None:
        job, offsets, self.peers = self.job, self.records.offsets, peers
        rng = seeds.generator(job.seed, f"{self.recipe.name} worker {self.place}")
        # Of the item table, only the rows in `held` are current.
        self.tables = job.model._tables(self.records, totals, self.shard.scale, job.mean_rating, rng)
        self.held = np.arange(self.place, len(totals.counts), job.workers, dtype=np.int32)
        if saved is not None:
            with container.reading(saved, "tables", mapped=True) as content:
                self.held = content["held"].copy()
                self.tables.users[:], self.tables.items[self.held] = content["users"], content["items"]
        self.dealer = job.dealer(totals)
        self.tickets = negative_tickets(totals.counts, self.recipe.negative_popularity)
        # Each deal of an epoch takes its own run of users.
        self.cuts = np.r_[np.searchsorted(offsets, np.arange(deals) * offsets[-1] / deals), len(offsets) - 1]
        most = int(np.diff(offsets[self.cuts]).max())
        self.strata = np.empty(most, np.int32), np.empty(most, np.float32)
        self.group_table = new_table(1, job.model.factors, ITEM_BIAS)

    def run(self, slices: list[tuple[int, int, float]], regularization: float) -> list[tuple[int, float]]:
        """One turn of the ring for each (epoch, deal, learning rate); returns their steps and losses."""
        results = [self._turn(*one, regularization) for one in slices]
        gather(self.deliveries)
        self.deliveries.clear()
        return results

    def save(self, path: Path) -> None:
        tables = self.tables
        content = {"users": tables.users, "held": self.held, "items": tables.items[self.held]}
        scores = {"slope": tables.slope, "intercept": tables.intercept, "trained": self.records.filled()}
        container.write(path, {"kind": "tables"} | content | scores)

    def deliver(self, key: Hashable, items: Indices, *pieces: Floats) -> None:
        self.inbox.put((key, (items, np.concatenate(pieces))))

    def _turn(self, epoch: int, index: int, rate: float, regularization: float) -> tuple[int, float]:
        deal, count = self.dealer.deal(epoch, index), self.dealer.groups
        self._hand_over(deal, (epoch, index))
        run = (index + epoch) % (len(self.cuts) - 1)
        users = slice(self.cuts[run], self.cuts[run + 1])
        strata = self._split(users, deal)
        for peer in range(self.job.workers):
            items, rows = self._receive((epoch, index, "from", peer))
            self.tables.items[items] = rows
        rng = np.random.default_rng([self.dealer.seed, epoch, index, 1 + self.place])
        steps, loss = 0, 0.0
        for turn in range(count):
            group = (GROUPS_PER_WORKER * self.place + turn) % count
            items = deal.groups[group]
            table = self._table(len(items))
            if turn < GROUPS_PER_WORKER:
                self.tables.items.take(items, axis=0, out=table, mode="clip")
            else:
                table[:] = self._receive((epoch, index, turn))[1]
            if len(strata[group].items):
                trainer = _native.Trainer(
                    strata[group],
                    (self.tables.users[users], table, self.tables.factors),
                    pairwise=self.recipe.pairwise,
                    deterministic=self.job.deterministic,
                    seed=int(rng.integers(2**63)),
                    tickets=self.tickets[items],
                    cpu=self.cpu,
                )
                done = trainer.run([(0, at, rate) for at in range(trainer.slices_per_epoch)], regularization)
                steps, loss = steps + sum(one[0] for one in done), loss + sum(one[1] for one in done)
            if turn + GROUPS_PER_WORKER < count:
                self._send(self.place - 1, (epoch, index, turn + GROUPS_PER_WORKER), items, table)
            else:
                self.tables.items[items] = table
                self.held = np.concatenate([self.held, items])
        return steps, loss

    def _hand_over(self, deal: Deal, key: tuple[int, int]) -> None:
        """Send each held row to the worker that has it first in this deal. Rows with no record stay."""
        dealt = self.tickets[self.held] > 0
        moving, self.held = self.held[dealt], self.held[~dealt]
        takers = deal.places[moving, 0] // GROUPS_PER_WORKER
        for peer in range(self.job.workers):
            items = moving[takers == peer]
            self._send(peer, (*key, "from", self.place), items, self.tables.items[items])

    def _split(self, users: slice, deal: Deal) -> list[Sparse]:
        """These users' records in each group, by the items' rows there."""
        own = self.records.offsets[users.start : users.stop + 1]
        offsets = np.empty((len(deal.groups), len(own)), np.int64)
        rows, values = self.strata[0][: own[-1] - own[0]], self.strata[1][: own[-1] - own[0]]
        _native.split_by_group(
            self.records._replace(offsets=own), deal.places, offsets, rows, values, self.cpu
        )
        ends = np.cumsum(offsets[:-1, -1])
        return list(map(Sparse, offsets, np.split(rows, ends), np.split(values, ends)))

    def _table(self, rows: int) -> Floats:
        if rows > len(self.group_table):
            self.group_table = new_table(rows, self.tables.factors, ITEM_BIAS)
        return self.group_table[:rows]

    def _send(self, peer: int, key: Hashable, items: Indices, rows: Floats) -> None:
        """Ray copies the rows before this returns."""
        if peer == self.place:
            self.mail[key] = items, rows
            return
        count = 1 + rows.nbytes // INLINE_ARGUMENT_BYTES if rows.nbytes < INLINE_CALL_BYTES else 1
        self.deliveries.append(self.peers[peer].deliver.remote(key, items, *np.array_split(rows, count)))

    def _receive(self, key: Hashable) -> Parcel:
        while key not in self.mail:
            try:
                self.mail.update([self.inbox.get(timeout=1)])
            except queue.Empty:
                # If a parcel of ours was lost, the whole ring is waiting for it.
                ready, self.deliveries = ray.wait(
                    self.deliveries, num_returns=len(self.deliveries) or 1, timeout=0
                )
                gather(ready)
        return self.mail.pop(key)

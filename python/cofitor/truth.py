"""Held-out purchases in a model's indices, and how a ranker's lists do against them."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from cofitor import _native, arrays, metrics
from cofitor.arrays import Doubles, Flags, Indices, Longs
from cofitor.cpu import Cpu
from cofitor.errors import CofitorWarning, InputError
from cofitor.ranking.ranker import Lists, Ranker
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted
from cofitor.scale import default_threshold

VALIDATION_K = 5
ROWS_PER_JOB = 1 << 18


@dataclass(frozen=True, eq=False, repr=False)
class Truth:
    history: Ratings
    users: Indices  # those who are judged
    relevant: Longs  # how many purchases each has, of items that the model knows or not
    rows: Indices  # each one's row of `purchases`
    purchases: tuple[Longs, Indices]
    left_out: dict[str, int]

    @classmethod
    def of(cls, history: Ratings, held_out: Ratings, cpu: Cpu, name: str = "test") -> "Truth":
        bought = held_out.logged_purchases
        if bought is None:
            bought = history.scale.is_purchase(held_out.values)
            if history.logged_purchases is not None:
                _warn(
                    f"the model learns from a purchase log, but the {name} data has none, "
                    "so its top ratings stand in; give purchases="
                )
        own = held_out.scale
        if own.purchase_threshold not in (
            history.scale.purchase_threshold,
            default_threshold(own.low, own.high),
        ):
            _warn(f"a purchase is what it was in training, so the {name} data's own threshold is not used")
        users = history.users.match(held_out.users.ids)
        items = history.items.match(held_out.items.ids)
        if held_out.items.ids.type != history.items.ids.type and items.max() < 0:
            example = held_out.items.ids[0].as_py()
            _warn(f"no {name} item is in the training data; it has ids such as {example!r}")

        def examine(block: tuple[slice, slice]) -> tuple[Longs, Indices, int]:
            rows, entries = block
            offsets = held_out.offsets[rows.start : rows.stop + 1] - entries.start
            listed, places = items.take(held_out.item_indices[entries]), np.flatnonzero(bought[entries])
            trained_on = int(np.count_nonzero(history.holds(users[rows], (offsets, listed))))
            return np.diff(np.searchsorted(places, offsets)), listed.take(places), trained_on

        jobs = arrays.row_blocks(held_out.offsets, max(ROWS_PER_JOB, len(history.items)))
        counts, bought_items, overlaps = zip(
            *cpu.for_work(len(held_out) * 1e-9).map(examine, jobs), strict=True
        )
        relevant = np.concatenate(counts)
        known, judged = users >= 0, (users >= 0) & (relevant > 0)
        left_out = {
            "no training rating": int((~known).sum()),
            f"no {name} purchase": int((known & ~judged).sum()),
        }
        if overlap := sum(overlaps):
            _warn(
                f"{overlap:,} of {len(held_out):,} {name} pairs were also trained on; "
                "they are never listed, so the metrics are too low"
            )
        rows = np.flatnonzero(judged).astype(np.int32)
        purchases = (arrays.offsets_of(relevant), np.concatenate(bought_items))
        return cls(history, users[rows], relevant[rows], rows, purchases, left_out)

    def require_users(self) -> "Truth":
        if not len(self.users):
            reasons = " and ".join(f"{count:,} have {reason}" for reason, count in self.left_out.items())
            threshold = self.history.scale.purchase_threshold
            hint = "" if self.history.purchased().any() else ". Read with a lower purchase_threshold="
            raise InputError(f"no user can be judged: {reasons} (a rating of {threshold:g} or more){hint}")
        return self

    def sample(self, most: int, rng: np.random.Generator) -> "Truth":
        chosen = np.sort(rng.permutation(len(self.users))[:most])
        return replace(self, users=self.users[chosen], relevant=self.relevant[chosen], rows=self.rows[chosen])

    def hits(self, items: Indices) -> Flags:
        """Which places of the judged users' lists hold a purchase."""
        lists = (np.arange(len(items) + 1) * items.shape[1], items.ravel())
        return _native.contains(self.purchases, self.rows, lists, len(self.history.items)).reshape(
            items.shape
        )

    def lists(
        self, ranker: Ranker, k: int, cpu: Cpu, progress: bool | None = False, trace: bool = False
    ) -> list[Lists]:
        """The judged users' lists: the final ones, or with `trace` those after each stage."""
        fitted, found = Fitted(self.history, ranker), []
        for block, threads in fitted.blocks(len(self.users), k, cpu, progress):
            request = (self.users[block], fitted.eligible(), k, threads)
            found.append(ranker.trace(*request) if trace else [ranker.top(*request)])
        return [Lists(*map(np.concatenate, zip(*stage, strict=True))) for stage in zip(*found, strict=True)]

    def ndcg_of(self, items: Indices, k: int = VALIDATION_K) -> Doubles:
        return metrics.ndcg(self.hits(items[:, :k]), self.relevant, k)

    def ndcg(self, ranker: Ranker, cpu: Cpu, k: int = VALIDATION_K) -> float:
        return float(self.ndcg_of(self.lists(ranker, k, cpu)[0].items, k).mean())


def _warn(message: str) -> None:
    warnings.warn(message, CofitorWarning, stacklevel=5)

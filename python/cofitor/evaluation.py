"""Scores a model's lists against held-out purchases."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cofitor import arrays, checks, metrics
from cofitor.arrays import Flags, Indices, Longs
from cofitor.cpu import Cpu
from cofitor.errors import CofitorWarning, InputError, UnknownIdError
from cofitor.merging import with_logs
from cofitor.models.model import Model
from cofitor.ratings import Ratings
from cofitor.reading import as_ratings
from cofitor.recommending import checked_k


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, float]):
    """The final list's mean metrics by name. `stages` has them for the top k after each stage."""

    k: int
    stages: dict[str, dict[str, float]]
    judged: int
    left_out: dict[str, int]

    @property
    def _final(self) -> dict[str, float]:
        return list(self.stages.values())[-1]

    def __getitem__(self, metric: str) -> float:
        if metric not in self._final:
            raise UnknownIdError(f"there is no metric {metric!r}; there are {', '.join(self)}")
        return self._final[metric]

    def __iter__(self) -> Iterator[str]:
        return iter(self._final)

    def __len__(self) -> int:
        return len(self._final)

    def __repr__(self) -> str:
        width = max(map(len, self.stages)) + len("after ")
        lines = [f"top {self.k}".ljust(width) + "".join(f"{metric:>11}" for metric in self)]
        for name, row in self.stages.items():
            label = f"after {name}" if len(self.stages) > 1 else name
            lines.append(label.ljust(width) + "".join(f"{value:11.4f}" for value in row.values()))
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in self.left_out.items())
        return "\n".join([*lines, f"Judged {self.judged:,} test users; left out {reasons}."])


@checks.public
def evaluate(
    model: Model,
    test: Any,
    k: int = 5,
    *,
    purchases: Any = None,
    num_threads: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Precision, recall, F1, NDCG and 1-call of each user's top k, with test purchases as relevant.

    `test` is matched to the model by id, and a purchase is what it was in training, unless
    `purchases` gives a log of them. A user is judged if they have a training rating and a test purchase.
    """
    fitted = checks.instance("model", model, Model, "a fitted model").fitted  # type: ignore[type-abstract]
    k, cpu = checked_k(k), Cpu.choose(num_threads)
    test = with_logs(as_ratings(test, num_threads), None, purchases, num_threads)
    truth = Truth.of(fitted.history, test)
    blocks: list[list[Flags]] = []
    for block, threads in fitted.blocks(len(truth.users), k, cpu, progress):
        lists = fitted.ranker.trace(truth.users[block], fitted.eligible(), k, threads)
        blocks.append([truth.hits(truth.users[block], stage.items[:, :k]) for stage in lists])
    stages = {}
    for name, hits in zip(model.stage_names, zip(*blocks, strict=True), strict=True):
        values = metrics.per_user(np.concatenate(hits), truth.relevant, k)
        stages[name] = {metric: float(column.mean()) for metric, column in values.items()}
    return Report(k, stages, len(truth.users), truth.left_out)


@dataclass(frozen=True)
class Truth:
    """The test purchases, in a model's indices."""

    users: Indices  # those who are judged
    relevant: Longs  # how many purchases each has, of items that the model knows or not
    pairs: Longs
    left_out: dict[str, int]

    @classmethod
    def of(cls, history: Ratings, test: Ratings) -> "Truth":
        bought = test.logged_purchases
        if bought is None:
            bought = history.scale.is_purchase(test.values)
            if history.logged_purchases is not None:
                _warn(
                    "the model learned from a purchase log, but the test has none, so its top ratings stand in; give purchases="
                )
        users, relevant = (
            history.users.match(test.users.ids),
            arrays.row_sums(test.offsets, bought).astype(np.int64),
        )
        judged = (users >= 0) & (relevant > 0)
        left_out = {
            "no training rating": int((users < 0).sum()),
            "no test purchase": int(((users >= 0) & ~judged).sum()),
        }
        if not judged.any():
            raise InputError(
                f"no test user can be judged: {left_out['no training rating']:,} have no training rating, and "
                f"{left_out['no test purchase']:,} have no test rating of {history.scale.purchase_threshold:g} or more"
            )
        items = history.items.match(test.items.ids)[test.item_indices]
        pairs = _keys(np.repeat(users, np.diff(test.offsets)), items)
        if overlap := int(_among(pairs, _keys(history.user_indices(), history.item_indices)).sum()):
            _warn(
                f"{overlap:,} of {len(test):,} test pairs were also trained on; they are never listed, so the metrics are too low"
            )
        return cls(users[judged], relevant[judged], np.sort(pairs[bought & (pairs >= 0)]), left_out)

    def hits(self, users: Indices, items: Indices) -> Flags:
        return _among(_keys(users[:, None], items), self.pairs)


def _keys(users: Indices, items: Indices) -> Longs:
    """One number for each pair, which is negative if either index is."""
    return users.astype(np.int64) << 32 | items


def _among(keys: Longs, known: Longs) -> Flags:
    if not len(known):
        return np.zeros(keys.shape, bool)
    found: Flags = known.take(np.searchsorted(known, keys), mode="clip") == keys
    return found


def _warn(message: str) -> None:
    warnings.warn(message, CofitorWarning, stacklevel=5)

"""Scores a model's lists against held-out purchases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from cofitor import checks, metrics
from cofitor.arrays import Doubles, Indices
from cofitor.cpu import Cpu
from cofitor.errors import InputError, UnknownIdError
from cofitor.merging import with_logs
from cofitor.models.model import Model
from cofitor.ranking.blended import Blended
from cofitor.ranking.factors import popularity
from cofitor.ranking.ranker import NO_ITEM
from cofitor.reading import as_ratings
from cofitor.recommending import checked_k
from cofitor.truth import Truth

ACTIVITY_GROUPS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Report(Mapping[str, float]):
    """A mapping of the final list's metrics, such as `report["ndcg"]`, or `report["ndcg@10"]` for a later k.

    It prints as a table. Everything but the lists themselves is worked out when it is first asked for.
    """

    truth: Truth
    # For each k, the judged users' lists after each stage.
    lists: dict[int, dict[str, Indices]]
    # Whether the stages each order one list, as a blend's do, or cut it in turn.
    side_by_side: bool = False

    @property
    def k(self) -> int:
        """The first k that was asked for. Everything but `at` and names with `@` is for this one."""
        return next(iter(self.lists))

    @property
    def judged(self) -> int:
        """How many test users were judged."""
        return len(self.truth.users)

    @property
    def left_out(self) -> dict[str, int]:
        """How many test users were not judged, by reason."""
        return self.truth.left_out

    @cached_property
    def _item_shares(self) -> Doubles:
        return self.truth.history.item_counts / len(self.truth.history.users)

    def _per_user(self, items: Indices, k: int) -> dict[str, Doubles]:
        return metrics.per_user(self.truth.hits(items[:, :k]), self.truth.relevant, k)

    def _means(self, items: Indices, k: int) -> dict[str, float]:
        listings = np.bincount(items[:, :k].ravel() - NO_ITEM, minlength=len(self._item_shares) + 1)[1:]
        return {name: float(values.mean()) for name, values in self._per_user(items, k).items()} | {
            "coverage": float(np.mean(listings > 0)),
            "popularity": float((self._item_shares * listings).sum() / max(listings.sum(), 1)),
        }

    def _final(self, k: int) -> Indices:
        return list(self.lists[k].values())[-1]

    @cached_property
    def at(self) -> dict[int, dict[str, float]]:
        """The final list's metrics for each k."""
        return {k: self._means(self._final(k), k) for k in self.lists}

    @cached_property
    def stages(self) -> dict[str, dict[str, float]]:
        """The metrics of the top k after each stage, and `held`: the share of purchases in its whole list."""
        total = self.truth.relevant.sum()
        return {
            name: self._means(items, self.k) | {"held": float(self.truth.hits(items).sum() / total)}
            for name, items in self.lists[self.k].items()
        }

    @cached_property
    def baseline(self) -> dict[str, float]:
        """The metrics of the most-purchased items."""
        history = self.truth.history
        ranker = popularity(history, "purchased", len(history.users))
        return self._means(self.truth.lists(ranker, self.k, Cpu.choose(1))[0].items, self.k)

    @cached_property
    def per_user(self) -> pa.Table:
        """A row for each judged user: user_id, their count of training ratings, and their metrics."""
        history, users = self.truth.history, self.truth.users
        about = {"user_id": history.users.ids.take(users), "ratings": np.diff(history.offsets)[users]}
        return pa.table(about | self._per_user(self._final(self.k), self.k))

    @cached_property
    def by_activity(self) -> dict[str, dict[str, float]]:
        """The metrics for about four equal groups of users, by their count of training ratings."""
        counts, groups = self.per_user["ratings"].to_numpy(), {}
        group = np.searchsorted(np.quantile(counts, np.arange(1, ACTIVITY_GROUPS) / ACTIVITY_GROUPS), counts)
        for members in (group == number for number in np.unique(group)):
            means = {
                name: float(self.per_user[name].to_numpy()[members].mean())
                for name in self.per_user.column_names[2:]
            }
            groups[f"{counts[members].min()} to {counts[members].max()} ratings"] = means | {
                "users": int(members.sum())
            }
        return groups

    def to_dict(self) -> dict[str, Any]:
        """Everything but the per-user results, ready for JSON."""
        parts = ("k", "at", "stages", "baseline", "by_activity", "judged", "left_out")
        return {"metrics": dict(self)} | {name: getattr(self, name) for name in parts}

    def __getitem__(self, metric: str) -> float:
        name, _, k = str(metric).partition("@")
        try:
            return self.at[int(k or self.k)][name]
        except (KeyError, ValueError):
            ks = ", ".join(map(str, self.at))
            raise UnknownIdError(
                f"there is no metric {metric!r}; there are {', '.join(self)}, at k = {ks}"
            ) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.at[self.k])

    def __len__(self) -> int:
        return len(self.at[self.k])

    def __repr__(self) -> str:
        prefix = "" if len(self.stages) == 1 else "in the order of " if self.side_by_side else "after "
        rows = {prefix + name: row for name, row in self.stages.items()}
        rows |= {f"top {k}": row for k, row in self.at.items() if k != self.k}
        rows |= {"most purchased": self.baseline}
        rows |= {f"users with {group}": row for group, row in self.by_activity.items()}
        width, columns = max(map(len, rows)), [*self, "held"]
        lines = [f"top {self.k}".ljust(width) + "".join(f"  {name:>6}" for name in columns)]
        for label, row in rows.items():
            cells = (f"  {row[name]:{max(len(name), 6)}.4f}" for name in columns if name in row)
            lines.append(label.ljust(width) + "".join(cells))
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in self.left_out.items())
        return "\n".join([*lines, f"Judged {self.judged:,} test users; left out {reasons}."])


def checked_ks(k: int | Sequence[int]) -> list[int]:
    ks = [checked_k(one) for one in (k if isinstance(k, list | tuple | range) else [k])]
    if not ks:
        raise InputError("k must hold at least one length")
    return ks


@checks.public
def evaluate(
    model: Model,
    test: Any,
    k: int | Sequence[int] = 5,
    *,
    purchases: Any = None,
    num_threads: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Score each user's top k, for one k or several, with their test purchases as what is relevant.

    Returns a `Report`. `test` is matched to the model by id, and a purchase is what it was in training,
    unless `purchases` gives a log of them. A user is judged if they have a training rating and a test
    purchase.
    """
    fitted = checks.instance("model", model, Model, "a fitted model").fitted  # type: ignore[type-abstract]
    ks, cpu = checked_ks(k), Cpu.choose(num_threads)
    test = with_logs(as_ratings(test, num_threads), None, purchases, num_threads)
    return report_on(
        model._with(fitted), Truth.of(fitted.history, test, cpu).require_users(), ks, cpu, progress
    )


def report_on(
    model: Model, truth: Truth, ks: Sequence[int], cpu: Cpu, progress: bool | None = False
) -> Report:
    # A cascade's cuts depend on k, so each k has lists of its own.
    traces = {k: truth.lists(model.fitted.ranker, k, cpu, progress, trace=True) for k in ks}
    names = model.stage_names
    return Report(
        truth,
        {k: {name: one.items for name, one in zip(names, trace, strict=True)} for k, trace in traces.items()},
        isinstance(model.fitted.ranker, Blended),
    )

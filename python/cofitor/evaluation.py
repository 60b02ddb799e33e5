"""Scores a model's lists against held-out purchases."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from cofitor import checks, metrics
from cofitor.cpu import Cpu
from cofitor.errors import UnknownIdError
from cofitor.merging import with_logs
from cofitor.models.model import Model
from cofitor.reading import as_ratings
from cofitor.recommending import checked_k
from cofitor.truth import Truth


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
    truth, stages = Truth.of(fitted.history, test).require_users(), {}
    for name, lists in zip(
        model.stage_names, truth.lists(fitted.ranker, k, cpu, progress, trace=True), strict=True
    ):
        values = metrics.per_user(truth.hits(lists.items[:, :k]), truth.relevant, k)
        stages[name] = {metric: float(column.mean()) for metric, column in values.items()}
    return Report(k, stages, len(truth.users), truth.left_out)

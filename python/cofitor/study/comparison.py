"""Several models on the same splits, with error bars and significance."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofitor import checks, metrics, plots
from cofitor.arrays import Doubles, Longs
from cofitor.errors import InputError
from cofitor.evaluation import Report, report_on
from cofitor.models.external import External
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.output import write_csv
from cofitor.ratings import Ratings
from cofitor.reading import as_ratings
from cofitor.recommending import checked_k
from cofitor.study import statistics, tables
from cofitor.study.executor import executing
from cofitor.study.fits import Fits
from cofitor.study.tuning import grid_search, grid_stages
from cofitor.truth import Truth

SHARES = (0.6, 0.2, 0.2)
LEVEL = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` found. It prints as a table with the tests of NDCG.

    Attributes:
        per_user: An Arrow table with a row for each model, repeat and judged user. Everything else comes
            from it.
        k: The length of the lists.
        settings: By model, its settings in each repeat, as text.
    """

    per_user: pa.Table
    k: int
    # Each model's settings in each repeat.
    settings: dict[str, list[str]]

    @cached_property
    def _rows(self) -> dict[str, pa.Table]:
        """Every model has the same users in the same order."""
        return {name: self.per_user.filter(pc.field("model") == name) for name in self.settings}

    def _values(self, model: str, metric: str) -> Doubles:
        checks.choice("the model", model, self._rows)
        checks.choice("metric", metric, self.per_user.column_names[4:])
        values: Doubles = self._rows[model][metric].to_numpy()
        return values

    @cached_property
    def _clusters(self) -> tuple[Longs, Longs]:
        rows = next(iter(self._rows.values()))
        return pc.dictionary_encode(rows["user_id"].combine_chunks()).indices.to_numpy(), rows[
            "repeat"
        ].to_numpy()

    def summary(self, model: str, metric: str = "ndcg") -> dict[str, float]:
        """A dict: `mean` and `sd` over the repeats, and `low` and `high` of a 95% interval over users."""
        values, (users, repeats) = self._values(model, metric), self._clusters
        means, error = (
            np.bincount(repeats, values) / np.bincount(repeats),
            statistics.mean_and_error(values, users)[1],
        )
        mean, sd = float(means.mean()), float(means.std(ddof=1)) if len(means) > 1 else np.nan
        return {
            "mean": mean,
            "sd": sd,
            "low": mean - statistics.Z_95 * error,
            "high": mean + statistics.Z_95 * error,
        }

    def to_arrow(self) -> pa.Table:
        """`summary` for each model and metric."""
        names = self.per_user.column_names[4:]
        return pa.Table.from_pylist(
            [
                {"model": model, "metric": name} | self.summary(model, name)
                for model in self.settings
                for name in names
            ]
        )

    def tests(self, metric: str = "ndcg", pairs: Sequence[tuple[str, str]] | None = None) -> pa.Table:
        """Paired tests, as an Arrow table of model, against, difference, low, high and Holm-adjusted p.

        `pairs` lists the pairs of names to test; by default, all. `low` and `high` bound a 95% interval.
        """
        rows: list[dict[str, Any]] = []
        for first, second in combinations(self.settings, 2) if pairs is None else pairs:
            gain, error = statistics.mean_and_error(
                self._values(first, metric) - self._values(second, metric), self._clusters[0]
            )
            interval = {"low": gain - statistics.Z_95 * error, "high": gain + statistics.Z_95 * error}
            rows.append(
                {
                    "model": first,
                    "against": second,
                    "difference": gain,
                    **interval,
                    "p": statistics.p_value(gain, error),
                }
            )
        adjusted = statistics.holm([row["p"] for row in rows])
        return pa.Table.from_pylist([row | {"p": p} for row, p in zip(rows, adjusted, strict=True)])

    def only(self, models: Sequence[str]) -> "Comparison":
        """The comparison of just the models with these names, in this order."""
        for name in models:
            checks.choice("a model", name, self.settings)
        return replace(self, settings={name: self.settings[name] for name in models})

    def cells(self) -> list[list[str]]:
        """The paper's five metrics as mean ± sd."""
        rows = [["Model", *(f"{label}@{self.k}" for label in metrics.PAPER_LABELS.values())]]
        for model in self.settings:
            summaries = (self.summary(model, metric) for metric in metrics.PAPER_LABELS)
            rows.append(
                [model, *(f"{one['mean']:.4f} ± {one['sd']:.4f}".removesuffix(" ± nan") for one in summaries)]
            )
        return rows

    def to_markdown(self) -> str:
        """A Markdown table of the paper's five metrics as mean ± sd."""
        return tables.markdown(self.cells())

    def to_latex(self) -> str:
        """The table of `to_markdown` as a LaTeX `tabular`."""
        return tables.latex(self.cells())

    def to_csv(self) -> str:
        """The table of `to_arrow` as CSV text."""
        write_csv(iter(self.to_arrow().to_batches()), stream := io.BytesIO())
        return stream.getvalue().decode()

    def plot(self, metric: str = "ndcg") -> Any:
        """A Matplotlib figure of the means with their 95% intervals."""
        summaries = {model: self.summary(model, metric) for model in self.settings}
        bars = {model: (one["mean"], one["high"] - one["mean"]) for model, one in summaries.items()}
        return plots.bars(
            bars, f"{metrics.PAPER_LABELS.get(metric, metric)}@{self.k}", "Mean and 95% interval"
        )

    def _repr_html_(self) -> str:
        return tables.to_html(self.cells())

    def __repr__(self) -> str:
        lines = [tables.plain(self.cells())]
        for test in self.tests().to_pylist():
            pair = f"{test['model']} - {test['against']}"
            lines.append(f"{pair}: NDCG {test['difference']:+.4f}, {describe_p(test['p'])}")
        return "\n".join(lines)


def describe_p(p: float) -> str:
    return "too few users to test" if np.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def labelled(report: Report, model: str, repeat: int) -> pa.Table:
    rows = report.per_user
    return rows.add_column(0, "model", pa.repeat(model, len(rows))).add_column(
        1, "repeat", pa.repeat(repeat, len(rows))
    )


def prepare_split(parts: Sequence[Ratings], run: Run) -> tuple[Run, Truth]:
    """The run that trains on the first part and validates on any middle one, and the test of the last."""
    train, *valid, test = parts
    validation = Truth.of(train, valid[0], run.cpu, "validation").require_users() if valid else None
    return replace(run, validation=validation), Truth.of(train, test, run.cpu).require_users()


@checks.public
def compare(
    models: Mapping[str, Any],
    ratings: Any,
    repeats: int = 3,
    *,
    by: Literal["random", "time", "user_time"] = "random",
    k: int = 5,
    tune: bool = False,
    random_state: int | None = 0,
    num_threads: int | None = None,
    deterministic: bool = False,
    progress: bool | None = None,
    ray: str | None = None,
) -> Comparison:
    """Train and test models on the same splits, and return a `Comparison`. Shared stages are trained once.

    Args:
        models: By name: a model, or another library's lists as `External` takes them.
        ratings: Split 60/20/20 anew for each repeat. Or give your own split, as a tuple
            (train, test) or (train, valid, test); the repeats then differ only in their seeds.
        by: The kind of split, as in `Ratings.split`.
        tune: First choose each model's settings on the validation part, as `cofitor.tune` does.
        ray: The address of a Ray cluster that is to run the fits.
    """
    if not isinstance(models, Mapping) or not models or not all(isinstance(name, str) for name in models):
        raise InputError('models must map names to models, such as {"BPR": BPR()}')
    repeats, k = checks.whole_number("repeats", repeats, 1, 1000), checked_k(k)
    run = Run.of(random_state, num_threads, deterministic, progress)
    given = [as_ratings(part, num_threads) for part in (ratings if isinstance(ratings, tuple) else [ratings])]
    if not 1 <= len(given) <= 3 or (tune and len(given) == 2):
        raise InputError("a split must be (train, valid, test), or without tune= it may be (train, test)")
    for name, model in models.items():
        if isinstance(model, type):
            raise InputError(
                f"{name!r} is the class {model.__name__}; give a model, such as {model.__name__}()"
            )
        if len(given) == 1 and not (isinstance(model, Model) or callable(model)):
            raise InputError(
                f"{name!r} is a fixed table of lists, so give the split that it was made on, as (train, test)"
            )

    entries = {
        name: entry._with(None) if isinstance(entry, Model) else External(entry)
        for name, entry in models.items()
    }
    stages = [stage for model in entries.values() for stage in (grid_stages(model) if tune else [model])]

    def begin(repeat: int) -> tuple[Fits, Truth]:
        seed = (run.seed + repeat) % 2**64
        parts = given[0].split(*SHARES, by=by, random_state=seed) if len(given) == 1 else given
        split_run, truth = prepare_split(parts, replace(run, seed=seed))
        fits = Fits(parts[0], split_run, executor)
        fits.request(stages, repeats)
        return fits, truth

    rows, settings = [], {name: list[str]() for name in models}
    with executing(ray, num_threads, progress) as executor:
        for repeat, (fits, truth) in enumerate(executor.ahead(map(begin, range(repeats)))):
            for name, model in entries.items():
                validation = fits.run.validation
                model = grid_search(model, fits, validation, k) if tune and validation else fits.model(model)
                rows.append(labelled(report_on(model, truth, [k], run.cpu), name, repeat))
                settings[name].append(repr(model._with(None)))
    return Comparison(pa.concat_tables(rows), k, settings)

"""The paper's study: its methods, tuned on its grid, on three copies of a set of ratings."""

import json
import platform
import shutil
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cofitor import _native, plots
from cofitor.checkpoint import fingerprint
from cofitor.errors import CofitorWarning, InputError, MissingExtraError, file_errors
from cofitor.evaluation import report_on
from cofitor.models.cascade import CoFiToR, ToR
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.sgd import BPR, PMF
from cofitor.ratings import Ratings
from cofitor.study import tables, tuning
from cofitor.study.comparison import LEVEL, SHARES, Comparison, describe_p, labelled, prepare_split
from cofitor.study.executor import Executor
from cofitor.study.fits import Fits
from cofitor.truth import Truth
from cofitor.writing import replacing

K = 5
COPIES = 3
METHODS: dict[str, Model] = {
    "PMF": PMF(),
    "BPR": BPR(),
    "ToR": ToR(),
    "CoFiToR(E,P)": CoFiToR(score=None),
    "CoFiToR": CoFiToR(),
}
# The figure's bars: the top 5 after a method's stage.
STAGE_BARS = {
    "ToR-E": ("ToR", 0),
    "ToR-S": ("ToR", 1),
    "CoFiToR-E": ("CoFiToR", 0),
    "CoFiToR-S": ("CoFiToR", 1),
    "CoFiToR-P": ("CoFiToR", 2),
}
# Each claim is that the first has the higher NDCG@5.
CLAIMS = {
    "BPR beats PMF": ("BPR", "PMF"),
    "CoFiToR beats BPR": ("CoFiToR", "BPR"),
    "CoFiToR beats ToR": ("CoFiToR", "ToR"),
    "The scoring stage helps": ("CoFiToR", "CoFiToR(E,P)"),
    "Rating weights help the first stage": ("CoFiToR-E", "ToR-E"),
    "ToR improves on its first stage": ("ToR-S", "ToR-E"),
    "CoFiToR improves on its first stage": ("CoFiToR-P", "CoFiToR-E"),
}
# NDCG@5 in the order of METHODS, by each set's counts of users and items.
PUBLISHED = {
    (69_878, 10_677): ("MovieLens 10M", (0.0305, 0.1804, 0.1788, 0.1992, 0.2012)),
    (480_189, 17_770): ("Netflix", (0.0694, 0.1787, 0.1701, 0.1867, 0.1875)),
}


def reproduce(
    ratings: Ratings, name: str, folder: Path, extra: Mapping[str, Model], run: Run, executor: Executor
) -> str:
    """Write the study's files to `folder`, going on from any earlier attempt, and return its report."""
    job = {
        "data": fingerprint(ratings),
        "seed": run.seed,
        "deterministic": run.deterministic,
        "grid": tuning.PAPER_GRID,
    }
    work = _claim(folder, json.loads(json.dumps(job)))
    models = METHODS | dict(extra)
    begun = (_begin_copy(ratings, copy, models, work, run, executor) for copy in range(COPIES))
    copies = [finish() for finish in executor.ahead(begun)]
    results = [result for copy in copies for result in copy.values()]
    facts = {
        method: [json.loads(copy[method].schema.metadata[b"facts"]) for copy in copies] for method in models
    }
    settings = {method: [one["settings"] for one in each] for method, each in facts.items()}
    everything = Comparison(pa.concat_tables(results), K, settings | {bar: [] for bar in STAGE_BARS})
    comparison = everything.only(list(models))

    cells = comparison.cells()
    if published := PUBLISHED.get((len(ratings.users), len(ratings.items))):
        column = [
            f"Published NDCG@5, {published[0]}",
            *(f"{value:.4f}" for value in published[1]),
            *[""] * len(extra),
        ]
        cells = [[*row, cell] for row, cell in zip(cells, column, strict=True)]
    claims = _claims(everything)
    chosen = [
        ["Model", "Copy", "Settings"],
        *([method, str(copy), one] for method in models for copy, one in enumerate(settings[method])),
    ]
    versions = {
        "cofitor": _native.VERSION,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "pyarrow": pa.__version__,
    }
    record = job | {
        "seeds": [run.seed + copy for copy in range(COPIES)],
        "versions": versions,
        "cpu": run.cpu._asdict(),
        "models": facts,
    }
    about = (
        f"Seeds {record['seeds']}; "
        + ", ".join(f"{package} {version}" for package, version in versions.items())
        + ".\n"
    )
    files = {
        "results.md": "\n".join([*map(tables.markdown, (cells, claims, chosen)), about]),
        "results.tex": tables.latex(cells),
        "results.csv": comparison.to_csv(),
        "settings.json": json.dumps(record, indent=2),
    }
    for file, text in files.items():
        with replacing(folder / file) as stream:
            stream.write(text.encode())
    _draw(everything, name, folder / "stages.png")
    return f"{tables.plain(cells)}\n\n{tables.plain(claims)}"


def _claim(folder: Path, job: dict[str, Any]) -> Path:
    """The folder for unfinished work, unless it belongs to another study."""
    work = folder / "progress"
    with file_errors("write", folder):
        if (work / "job.json").exists():
            if json.loads((work / "job.json").read_bytes()) != job:
                raise InputError(f"{folder} holds a study of other data or settings; choose another folder")
        elif any(folder.glob("results.*")) or any(
            (folder / file).exists() for file in ("settings.json", "stages.png")
        ):
            raise InputError(f"{folder} has files that the study would overwrite; choose another folder")
        work.mkdir(parents=True, exist_ok=True)
    with replacing(work / "job.json") as stream:
        stream.write(json.dumps(job).encode())
    return work


def _begin_copy(
    ratings: Ratings, copy: int, models: Mapping[str, Model], work: Path, run: Run, executor: Executor
) -> Callable[[], dict[str, pa.Table]]:
    """Request a copy's stages. The function that is returned gives each method's per-user results.

    Those are saved as they come, and the trained stages until then.
    """
    paths, stages = {method: work / f"{copy} {method}.parquet" for method in models}, work / f"{copy} stages"
    if missing := [method for method, path in paths.items() if not path.exists()]:
        run = replace(run, seed=(run.seed + copy) % 2**64)
        parts = ratings.split(*SHARES, random_state=run.seed)
        run, truth = prepare_split(parts, run)
        stages.mkdir(exist_ok=True)
        fits = Fits(parts[0], run, executor, stages)
        fits.request((stage for method in missing for stage in tuning.grid_stages(models[method])), COPIES)

    def finish() -> dict[str, pa.Table]:
        for method in missing:
            results = _tuned_results(method, models[method], copy, fits, truth)
            with replacing(paths[method]) as stream:
                pq.write_table(results, stream)
        if missing:
            # Windows cannot delete files that are still mapped.
            fits.rankers.clear()
        shutil.rmtree(stages, ignore_errors=True)
        return {method: pq.ParquetFile(path).read() for method, path in paths.items()}

    return finish


def _tuned_results(method: str, model: Model, copy: int, fits: Fits, truth: Truth) -> pa.Table:
    started, steps = time.perf_counter(), fits.steps
    assert fits.run.validation is not None
    model = tuning.grid_search(model, fits, fits.run.validation, K)
    report = report_on(model, truth, [K], fits.run.cpu)
    rows, stage_lists = [labelled(report, method, copy)], list(report.lists[K].values())
    for bar, (owner, at) in STAGE_BARS.items():
        if owner == method:
            rows.append(labelled(replace(report, lists={K: {bar: stage_lists[at]}}), bar, copy))
    facts = {
        "settings": repr(model._with(None)),
        "steps": fits.steps - steps,
        "seconds": time.perf_counter() - started,
    }
    return pa.concat_tables(rows).replace_schema_metadata({"facts": json.dumps(facts)})


def _claims(comparison: Comparison) -> list[list[str]]:
    rows = [["Claim", "On this data", "NDCG@5 difference"]]
    for claim, test in zip(CLAIMS, comparison.tests(pairs=list(CLAIMS.values())).to_pylist(), strict=True):
        verdict = (
            ("holds" if test["difference"] > 0 else "is reversed")
            if test["p"] < LEVEL
            else "no clear difference"
        )
        rows.append([claim, verdict, f"{test['difference']:+.4f} ({describe_p(test['p'])})"])
    return rows


def _draw(comparison: Comparison, name: str, path: Path) -> None:
    summaries = {bar: comparison.summary(bar) for bar in STAGE_BARS}
    bars = {bar: (one["mean"], one["sd"]) for bar, one in summaries.items()}
    try:
        figure = plots.bars(bars, f"NDCG@{K}", f"{name}: after each stage, mean and sd of {COPIES} copies")
    except MissingExtraError as error:
        warnings.warn(
            f"no figure was drawn, since {error}. The same command then only draws it",
            CofitorWarning,
            stacklevel=2,
        )
        return
    with replacing(path) as stream:
        figure.savefig(stream, format="png")

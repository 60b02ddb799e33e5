"""Measures this machine's speed through the public API."""

import platform
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cofitor import _native, checks
from cofitor.cpu import Cpu
from cofitor.models.cascade import CoFiToR
from cofitor.models.model import Model
from cofitor.models.sgd import BPR, PMF, SgdModel, WeightedBPR
from cofitor.progress import progress_bar
from cofitor.ratings import Ratings

# Ranking skips the more items the better a model is, so the timed one must have had some training.
STEPS_BEFORE_RANKING = 10**8


def cpu_name() -> str:
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return platform.processor() or platform.machine()


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def steps_per_second(model: SgdModel, ratings: Ratings, seconds: float, **run: Any) -> float:
    """The rate of a fit that lasts about `seconds`, not counting what a fit of no epochs takes."""

    if isinstance(model, PMF):
        # A rate that has decayed to nothing takes no steps.
        model = replace(model, decay=1)

    def fit(epochs: int) -> tuple[int, float]:
        trial = replace(model, epochs=epochs)
        elapsed = timed(lambda: trial.fit(ratings, progress=False, **run))
        return sum(int(curve.steps.sum()) for curve in trial.curves.values()), elapsed

    set_up, epochs = min(fit(0)[1], fit(0)[1]), 1
    while True:
        steps, elapsed = fit(epochs)
        if elapsed - set_up >= 0.7 * seconds:
            return steps / (elapsed - set_up)
        epochs = int(epochs * min(30, seconds / max(elapsed - set_up, 1e-9))) + 1


def cascade_for_ranking(ratings: Ratings, factors: int, num_threads: int | None) -> Model:
    epochs = min(1000, 1 + STEPS_BEFORE_RANKING // len(ratings))
    stages = (
        WeightedBPR(factors, epochs=epochs),
        PMF(factors, epochs=1 + epochs // 10),
        BPR(factors, epochs=epochs),
    )
    return CoFiToR(*stages).fit(ratings, num_threads=num_threads, progress=False)


def measure(
    ratings: Ratings, factors: int, threads: Sequence[int], repeats: int, seconds: float
) -> dict[str, Any]:
    """Median steps a second for each stage, and users ranked a second, at each thread count."""
    repeats, seconds = (
        checks.whole_number("repeats", repeats, 1, 1000),
        checks.positive("seconds", seconds, 3600),
    )
    threads = [Cpu.choose(count).threads for count in threads] or _doublings(_native.available_threads())
    stages = [WeightedBPR(factors), PMF(factors), BPR(factors)]
    rates: dict[int, dict[str, list[float]]] = {count: {} for count in threads}
    with progress_bar(None, "Measuring", repeats * len(rates), "rounds") as advance:
        model = cascade_for_ranking(ratings, factors, max(threads))
        model.recommend_one(ratings.users.as_list[0])
        # Thread counts take turns, so that a busy spell on the machine hits them alike.
        for count in list(rates) * repeats:
            for stage in stages:
                rate = steps_per_second(stage, ratings, seconds, num_threads=count)
                rates[count].setdefault(type(stage).__name__, []).append(rate)
            elapsed = timed(lambda: model.recommend(k=5, num_threads=count, progress=False))  # noqa: B023
            rates[count].setdefault("ranking", []).append(len(ratings.users) / elapsed)
            advance(1)
    return {
        "cpu": cpu_name(),
        "backend": Cpu.choose(1).backend,
        "version": _native.VERSION,
        "shape": {"users": len(ratings.users), "items": len(ratings.items), "ratings": len(ratings)},
        "factors": factors,
        "results": [_result(count, samples, rates[threads[0]]) for count, samples in rates.items()],
    }


def _result(threads: int, samples: dict[str, list[float]], base: dict[str, list[float]]) -> dict[str, Any]:
    rates = {name: statistics.median(values) for name, values in samples.items()}
    return {
        "threads": threads,
        "scaling": {name: rate / statistics.median(base[name]) for name, rate in rates.items()},
        "users_per_second": rates.pop("ranking"),
        "steps_per_second": rates,
    }


def _doublings(most: int) -> list[int]:
    return [2**power for power in range((most - 1).bit_length())] + [most]

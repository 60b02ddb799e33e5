"""Keeps a fit's progress in a file, so that a killed run can resume."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cofitor import container
from cofitor.errors import ModelFileError
from cofitor.ratings import Ratings
from cofitor.truth import Truth
from cofitor.writing import check_writable

LEAST_INTERVAL = 1.0
# Waiting this many times as long as a save took keeps saving to a twentieth of the run.
INTERVAL_PER_SAVE = 20


class Pace:
    """Says when the next save is due."""

    def __init__(self, interval_per_save: int) -> None:
        self.interval_per_save, self.due = interval_per_save, time.monotonic() + LEAST_INTERVAL

    def save_if_due(self, save: Callable[[], object], now: bool) -> None:
        started = time.monotonic()
        if now or started >= self.due:
            save()
            ended = time.monotonic()
            self.due = ended + max(LEAST_INTERVAL, self.interval_per_save * (ended - started))


class Checkpoint:
    """The tables and position of each stage so far. Stages are told apart by the order they train in."""

    def __init__(self, path: Path, job: dict[str, Any], ratings: Ratings, validation: Truth | None) -> None:
        check_writable(path)
        self.path, self.job = (
            path,
            job
            | {
                "data": fingerprint(ratings),
                "valid": validation and container.checksum([validation.users, *validation.purchases]),
            },
        )
        self.stages: list[dict[str, Any]] = []
        self.begun = 0
        self.pace = Pace(INTERVAL_PER_SAVE)
        if path.exists():
            with container.reading(path, "checkpoint") as content:
                check_same_job(path, content["job"], self.job)
                self.stages = list(content["stages"])

    def begin_stage(self, state: dict[str, NDArray[Any]]) -> int:
        """Fill the next stage's arrays if it had begun before, and return how many slices are done."""
        slices = 0
        if self.begun < len(self.stages):
            saved = self.stages[self.begun]
            for name, array in state.items():
                array[:] = saved[name]
            slices = saved["slices"]
        self.stages[self.begun : self.begun + 1] = [{**state, "slices": slices}]
        self.begun += 1
        return slices

    def note(self, slices: int, finished: bool) -> None:
        """Record the current stage's position, and save if it is time."""
        self.stages[self.begun - 1]["slices"] = slices
        content = {"kind": "checkpoint", "job": self.job, "stages": self.stages}
        self.pace.save_if_due(lambda: container.write(self.path, content), now=finished)


def check_same_job(path: Path, saved: dict[str, Any], job: dict[str, Any]) -> None:
    for name in (name for name, value in job.items() if saved[name] != value):
        raise ModelFileError(
            f"the checkpoint {path} is from a run with other {name}; delete it or name another"
        )


def fingerprint(ratings: Ratings) -> list[float]:
    columns = (ratings.offsets, ratings.item_indices, ratings.values, ratings.purchased())
    return [
        len(ratings),
        ratings.scale.low,
        ratings.scale.high,
        *(container.checksum([one]) for one in columns),
    ]

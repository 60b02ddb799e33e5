"""The folder that a fit's processes share."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cofitor import container
from cofitor.checkpoint import check_same_job
from cofitor.errors import ClusterError, InputError, file_errors
from cofitor.writing import replacing


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @property
    def _job(self) -> Path:
        return self.folder / "cofitor-job.json"

    def shard(self, worker: int) -> Path:
        return self.folder / f"shard-{worker}"

    def tables(self, stage: int, slices: int, worker: int | str) -> Path:
        return self.folder / f"tables-{stage}-{slices}-{worker}"

    def _position(self, stage: int | str) -> Path:
        return self.folder / f"position-{stage}"

    def position(self, stage: int) -> dict[str, Any] | None:
        """How far the stage had come when every worker last saved its tables."""
        if not self._position(stage).exists():
            return None
        with container.reading(self._position(stage), "position") as content:
            return content

    def commit(self, stage: int, position: dict[str, Any]) -> None:
        """Make the tables that were just saved the stage's checkpoint, and drop the others."""
        container.write(self._position(stage), position | {"kind": "position"})
        kept = set(self.folder.glob(self.tables(stage, position["slices"], "*").name))
        for path in set(self.folder.glob(f"tables-{stage}-*")) - kept:
            path.unlink(missing_ok=True)

    def has_progress(self) -> bool:
        return any(self.folder.glob(self._position("*").name))

    def earlier_workers(self) -> int | None:
        """A fit resumes with as many workers as it began with, though the nodes may have changed."""
        return json.loads(self._job.read_bytes())["workers"] if self.has_progress() else None

    def check_shared(self) -> None:
        if not self._job.exists():
            raise ClusterError(f"a node cannot see {self.folder}; give a checkpoint= on a shared file system")

    def claim_for(self, job: dict[str, Any]) -> None:
        if self.has_progress():
            check_same_job(self.folder, json.loads(self._job.read_bytes()), job)
        with replacing(self._job) as stream:
            stream.write(json.dumps(job).encode())

    @contextmanager
    def opened(self) -> Iterator[None]:
        """The folder is deleted afterwards, unless the work failed and there is progress to resume from."""
        with file_errors("write", self.folder):
            self.folder.mkdir(exist_ok=True)
            if not self._job.exists() and any(self.folder.iterdir()):
                raise InputError(f"{self.folder} holds other files; give another checkpoint=")
            self._job.touch()
        try:
            yield
        except BaseException:
            if not self.has_progress():
                shutil.rmtree(self.folder, ignore_errors=True)
            raise
        shutil.rmtree(self.folder, ignore_errors=True)

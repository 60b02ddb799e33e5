"""Recommends for many users through Ray Data, into a folder of Parquet files."""

import copy
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from cofitor import model_file
from cofitor.cluster.connection import connected, cpus_each, node_cpus, ray, room_for
from cofitor.cpu import Cpu
from cofitor.errors import ClusterError
from cofitor.extras import require
from cofitor.output import write_parquet
from cofitor.progress import progress_bar
from cofitor.recommending import Request
from cofitor.writing import new_folder, replacing

data = require("ray.data", "ray")

ROWS_PER_FILE = 1 << 21
FILES_PER_WORKER = 4

Finish = Callable[[pa.RecordBatch], pa.RecordBatch]


class _PartWriter:
    """Ray Data makes one of these in each worker, and calls it with the number of each file to write.

    The rows go straight to the file. A retry replaces it, and the files' names keep the users' order.
    """

    def __init__(self, path: Path, folder: Path, files: int, job: Any, threads: int) -> None:
        self.path, self.folder, self.files, self.cpu = path, folder, files, Cpu.choose(threads)
        self.request, self.finish = ray.get(job)
        self.fitted = model_file.load(path, mmap=True).fitted if path.exists() and folder.exists() else None

    def __call__(self, row: dict[str, int]) -> dict[str, int]:
        if self.fitted is None:
            raise ClusterError(
                f"a node cannot see {self.path} or {self.folder.parent}; use a shared file system"
            )
        users = self.request.users
        start, stop = (len(users) * (int(row["id"]) + edge) // self.files for edge in (0, 1))
        batches = self.fitted.batches(self.request._replace(users=users[start:stop]), self.cpu, False)
        with replacing(self.folder / f"part-{row['id']:06}.parquet") as stream:
            write_parquet(map(self.finish, batches), stream)
        return {"users": stop - start}


def write_lists(
    address: str,
    path: Path,
    output: Path,
    request: Request,
    threads: int | None,
    progress: bool | None,
    finish: Finish = lambda batch: batch,
) -> None:
    """`finish` may add columns to each batch."""
    fitted, cpu = model_file.load(path, mmap=True).fitted, Cpu.choose(threads)
    request = fitted.resolved(request, cpu)
    # This checks the request here, before any worker starts.
    fitted.batches(request, cpu, False)
    assert isinstance(request.users, pa.Array)
    users = len(request.users)
    with new_folder(output) as folder, connected(address), _quiet():
        threads = int(cpus_each(1, threads or 1))
        workers = room_for(threads, node_cpus())
        rows = users * min(request.k, len(fitted.history.items))
        files = max(1, min(users, max(FILES_PER_WORKER * workers, rows // ROWS_PER_FILE)))
        written = data.range(files, override_num_blocks=files).map(
            _PartWriter,
            fn_constructor_args=(path.absolute(), folder, files, ray.put((request, finish)), threads),
            num_cpus=threads,
            compute=data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=min(workers, files)),
        )
        with progress_bar(progress, "Recommending", users, "users") as advance:
            for row in written.iter_rows():
                advance(row["users"])


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray Data would print its plan and its own bars."""
    context, logger = copy.deepcopy(data.DataContext.get_current()), logging.getLogger("ray.data")
    context.enable_progress_bars, level = False, logger.level
    logger.setLevel(logging.ERROR)
    try:
        with data.DataContext.current(context):
            yield
    finally:
        logger.setLevel(level)

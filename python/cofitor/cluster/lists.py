"""Recommends for many users through Ray Data, into a folder of Parquet files."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from cofitor import model_file
from cofitor.cluster.connection import connected, cpus_each, node_cpus, ray
from cofitor.cpu import Cpu
from cofitor.errors import ClusterError
from cofitor.extras import require
from cofitor.output import write_parquet
from cofitor.recommending import Request
from cofitor.writing import new_folder, replacing

ROWS_PER_FILE = 1 << 21
FILES_PER_WORKER = 4

Finish = Callable[[pa.RecordBatch], pa.RecordBatch]


class _Recommender:
    """Ray Data makes one of these in each worker."""

    def __init__(self, path: Path, folder: Path, job: Any, threads: int) -> None:
        self.path, self.folder, self.job, self.cpu = path, folder, job, Cpu.choose(threads)
        self.fitted = model_file.load(path, mmap=True).fitted if path.exists() and folder.exists() else None

    def __call__(self, block: pa.Table) -> Iterator[pa.Table]:
        if self.fitted is None:
            raise ClusterError(
                f"a node cannot see {self.path} or {self.folder.parent}; use a shared file system"
            )
        request, finish = ray.get(self.job)
        request = request._replace(users=request.users.take(block["id"].combine_chunks()))
        yield pa.Table.from_batches(map(finish, self.fitted.batches(request, self.cpu, False)))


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
    data = require("ray.data", "ray")
    with new_folder(output) as folder, connected(address):
        threads = int(cpus_each(1, threads or 1))
        workers = sum(cpus // threads for cpus in node_cpus())
        rows = len(request.users) * min(request.k, len(fitted.history.items))
        if files := min(len(request.users), max(FILES_PER_WORKER * workers, rows // ROWS_PER_FILE)):
            context = copy.deepcopy(data.DataContext.get_current())
            context.enable_progress_bars, context.print_on_execution_start = bool(progress), False
            with data.DataContext.current(context):
                users = data.range(len(request.users), override_num_blocks=files)
            lists = users.map_batches(
                _Recommender,
                fn_constructor_args=(path.absolute(), folder, ray.put((request, finish)), threads),
                batch_size=None,
                batch_format="pyarrow",
                num_cpus=threads,
                compute=data.ActorPoolStrategy(size=min(workers, files)),
            )
            # The workers hold every CPU, so the writing asks for none.
            lists.write_parquet(str(folder), ray_remote_args={"num_cpus": 0})
        if not any(folder.iterdir()):
            # A reader needs a file to learn the columns from.
            with replacing(folder / "empty.parquet") as stream:
                write_parquet(map(finish, fitted.batches(request._replace(users=[]), cpu, False)), stream)

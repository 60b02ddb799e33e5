"""A fit across a local Ray cluster, beside the same fit in one process. Needs Linux and the `ray` extra.

unshare -rn sh -c 'ip link set lo up && python benches/cluster.py ...'
    accuracy RATINGS    CoFiToR's NDCG@5 in one process, with 2 and 4 workers, and with one of 2 killed
    speed netflix       each stage's rate, bytes sent, and a worker's memory, by the count of workers
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from common import copy_of, load, markdown

import cofitor as cf
from cofitor.cpu import Cpu
from cofitor.models.run import Run
from cofitor.reading.part import Options
from cofitor.throughput import steps_per_second, timed

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from local_cluster import local_cluster, worker_processes


def watching(work, look):
    """Do the work, and call `look` now and then until it ends."""
    with ThreadPoolExecutor() as pool:
        future = pool.submit(work)
        while not wait([future], 1).done:
            look()
    return future.result()


def fit_across(parts, folder, workers, seed, kill):
    from cofitor.cluster.workspace import Workspace

    killed = []

    def kill_halfway():
        position = Workspace(folder / "model.progress").position(0)
        if kill and not killed and position and position["epochs"] >= cf.WeightedBPR().epochs / 2:
            killed.append(worker_processes()[0].kill())

    model = watching(
        lambda: cf.cluster.fit(cf.CoFiToR(), parts, folder / "model", workers=workers, random_state=seed),
        kill_halfway,
    )
    assert len(killed) == kill
    return model


def accuracy(name, folder, args):
    rows = []
    for copy in range(args.rounds):
        train, _, test = copy_of(name, copy)
        pq.write_table(train.to_arrow(), parts := folder / "train.parquet", row_group_size=1 << 16)
        row = [copy]
        for workers, kill in [(None, False), (2, False), (4, False), (2, True)]:
            started = time.perf_counter()
            if workers is None:
                model = cf.CoFiToR().fit(train, random_state=copy)
            else:
                model = fit_across(parts, folder, workers, copy, kill)
            row.append(f"{cf.evaluate(model, test)['ndcg']:.4f} ({time.perf_counter() - started:.0f} s)")
        rows.append(row)
        print(row, file=sys.stderr)
    print(markdown(["Copy", "One process", "2 workers", "4 workers", "2 workers, one killed"], rows))


def train_stage(job):
    """(seconds, steps, bytes sent, a worker's peak bytes) of one stage, from its workers' start."""
    from cofitor.cluster.connection import gather
    from cofitor.cluster.coordinator import start_stage

    peaks, sent = [0], psutil.net_io_counters().bytes_sent

    def note_memory():
        with suppress(psutil.Error):
            peaks.extend(worker.memory_info().rss for worker in worker_processes())

    def train():
        return timed(lambda: gather([start_stage(job)]))

    seconds = watching(train, note_memory)
    steps = job.workspace.position(job.number)["steps"].sum()
    for file in job.workspace.folder.glob("[pt]*-*"):
        file.unlink()
    return np.array([seconds, steps, psutil.net_io_counters().bytes_sent - sent, max(peaks)])


@contextmanager
def sharded(ratings, folder, workers):
    """(a workspace with the ratings' shards, the seconds that those took)."""
    from cofitor.cluster.connection import connected
    from cofitor.cluster.sharding import write_shards
    from cofitor.cluster.workspace import Workspace

    pq.write_table(ratings.to_arrow(), parts := folder / "ratings.parquet")
    options = Options(dict.fromkeys(["user", "item", "rating", "timestamp"]), Cpu.choose(1))
    run, workspace = Run.of(0, 1, False, False), Workspace(folder / "work")
    with connected("auto"), workspace.opened():
        yield workspace, timed(lambda: write_shards([parts], options, cf.PMF(), run, workspace, workers))


def speed(name, folder, args):
    """As in one process, the rate leaves out what a fit of no epochs takes. It includes checkpoints."""
    from cofitor.cluster.worker import StageJob

    ratings, rows = load(name), []
    for workers in args.workers:
        with sharded(ratings, folder, workers) as (workspace, sharding):
            for model in (cf.WeightedBPR(), cf.PMF(decay=1), cf.BPR())[: args.stages]:
                size, rounds = len(model._records(ratings, 0).items), []
                for _ in range(args.rounds):
                    local = steps_per_second(model, ratings, args.seconds / 2, num_threads=2)
                    epochs = max(1, round(0.7 * args.seconds * local / size))
                    empty, full = (
                        train_stage(StageJob(workspace, 0, stage, 3.6, 0, False, workers, 1))
                        for stage in (replace(model, epochs=0), replace(model, epochs=epochs))
                    )
                    seconds, steps, sent, _ = full - empty
                    rate = steps / seconds
                    rounds.append([rate / 1e6, rate / local, sent / epochs / 1e6, full[3] / 1e9, empty[0]])
                figures = (f"{figure:.3g}" for figure in np.median(rounds, axis=0))
                rows.append([workers, type(model).__name__, *figures, f"{sharding:.0f}"])
                print(rows[-1], np.round(rounds, 2)[:, 1], file=sys.stderr)
    header = ["M steps/s", "× one process", "MB an epoch", "Worker's GB", "Start, s", "Sharding, s"]
    print(markdown(["Workers", "Stage", *header], rows))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["accuracy", "speed"])
    parser.add_argument("data", help="a shape or a file")
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--stages", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=15)
    args = parser.parse_args()
    with local_cluster(object_store_bytes=2 << 30), tempfile.TemporaryDirectory() as folder:
        {"accuracy": accuracy, "speed": speed}[args.job](args.data, Path(folder), args)


if __name__ == "__main__":
    main()

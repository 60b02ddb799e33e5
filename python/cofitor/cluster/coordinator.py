"""Takes a stage's workers through its epochs.

This runs as a Ray task. If a worker dies the task fails, Ray runs it again, and it starts new workers
from the last checkpoint.
"""

from typing import Any

from cofitor.checkpoint import Pace
from cofitor.cluster.connection import cpus_each, gather, node_cpus, ray
from cofitor.cluster.worker import StageJob, Worker
from cofitor.errors import ClusterError
from cofitor.models.loop import Loop
from cofitor.models.starting import Totals

RETRIES = 20
# Every worker waits for the slowest to save, so saving gets only a fiftieth of the run.
INTERVAL_PER_SAVE = 50


def start_stage(job: StageJob) -> Any:
    """The task, which leaves the finished stage as its checkpoint."""
    options = {"num_cpus": 0, "max_retries": RETRIES, "retry_exceptions": [ray.exceptions.RayError]}
    return ray.remote(_train_stage).options(**options).remote(job)


def _train_stage(job: StageJob) -> None:
    nodes, cpus = node_cpus(), cpus_each(job.workers, job.threads)
    actor = ray.remote(Worker).options(num_cpus=cpus, max_concurrency=2, scheduling_strategy="SPREAD")
    workers = [actor.remote() for _ in range(job.workers)]
    try:
        loading = [worker.load.remote(job, at, max(1, int(cpus))) for at, worker in enumerate(workers)]
        while ray.wait(loading, num_returns=len(loading), timeout=1, fetch_local=False)[1]:
            if sum(node_cpus()) < sum(nodes):
                raise ray.exceptions.RayError("a node left while the workers were starting")
        each, versions = zip(*gather(loading), strict=True)
        if len(set(versions)) > 1:
            raise ClusterError(f"the nodes need the same cofitor and NumPy, but have {sorted(set(versions))}")
        _RingLoop(job, workers, Totals(*map(sum, zip(*each, strict=True)))).finish()  # type: ignore[arg-type]
    finally:
        for worker in workers:
            ray.kill(worker)


class _Ring:
    """The workers as one trainer, for which a slice is one deal of the items."""

    def __init__(self, workers: list[Any], slices_per_epoch: int) -> None:
        self.workers, self.slices_per_epoch = workers, slices_per_epoch

    def run(self, slices: list[tuple[int, int, float]], regularization: float) -> list[tuple[int, float]]:
        results = gather([worker.run.remote(slices, regularization) for worker in self.workers])
        return [
            (sum(steps for steps, _ in each), sum(loss for _, loss in each))
            for each in zip(*results, strict=True)
        ]


class _RingLoop(Loop):
    seconds_per_call = 0.3

    def __init__(self, job: StageJob, workers: list[Any], totals: Totals) -> None:
        size, recipe = int(totals.counts.sum()), job.model._recipe
        deals = job.dealer(totals).deals_per_epoch(size, recipe.pairwise)
        super().__init__(_Ring(workers, deals), size, recipe, progress=False)
        self.job, self.workers = job, workers
        if position := job.workspace.position(job.number):
            self.slices_done = position["slices"]
            self.steps[:], self.losses[:] = position["steps"], position["losses"]
        shared = ray.put(totals)
        gather(
            [
                worker.begin.remote(shared, deals, workers, self._tables(at) if position else None)
                for at, worker in enumerate(workers)
            ]
        )
        self.pace = Pace(INTERVAL_PER_SAVE)

    def finish(self) -> None:
        for _ in self.pausing_at([self.recipe.epochs]):
            self._save()

    def _tables(self, worker: int) -> Any:
        return self.job.workspace.tables(self.job.number, self.slices_done, worker)

    def _epochs_done(self) -> int:
        return self.slices_done // self.trainer.slices_per_epoch

    def _after_call(self) -> None:
        if self._epochs_done() < self.recipe.epochs:
            self.pace.save_if_due(self._save, now=False)

    def _save(self) -> None:
        gather([worker.save.remote(self._tables(at)) for at, worker in enumerate(self.workers)])
        position = {"slices": self.slices_done, "epochs": self._epochs_done()}
        self.job.workspace.commit(self.job.number, position | {"steps": self.steps, "losses": self.losses})

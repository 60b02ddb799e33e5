"""The driver's side of a fit across a cluster: shard the ratings, train each stage, write the model."""

from pathlib import Path
from typing import cast

from cofitor import model_file
from cofitor.cluster.connection import connected, gather, node_cpus, ray
from cofitor.cluster.coordinator import start_stage
from cofitor.cluster.joining import Joiner
from cofitor.cluster.sharding import write_shards
from cofitor.cluster.worker import StageJob
from cofitor.cluster.workspace import Workspace
from cofitor.errors import InputError, file_errors
from cofitor.models.cascade import assembled, trained_stages
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.models.sgd import SgdModel
from cofitor.progress import progress_bar
from cofitor.reading.part import Options
from cofitor.recommending import Fitted

POLL_SECONDS = 0.5


def fit_across(
    address: str,
    model: Model,
    sources: list[Path],
    options: Options,
    output: Path,
    folder: Path,
    run: Run,
    workers: int | None,
    threads: int | None,
) -> None:
    model_file.check_replaceable(output)
    for path in (output, *sources):
        if path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{path} is in {folder}, which is deleted at the end; give another checkpoint=")
    workspace, stages = Workspace(folder), cast(list[SgdModel], trained_stages(model))
    with connected(address), workspace.opened():
        workers = workers or workspace.earlier_workers() or len(node_cpus())
        shards = write_shards(sources, options, model, run, workspace, workers)
        settings = {"settings": repr(model), "random_state": run.seed, "deterministic": run.deterministic}
        workspace.claim_for(settings | {"workers": workers, "data": [shard.fingerprint for shard in shards]})
        mean = sum(shard.rating_sum for shard in shards) / max(sum(shard.rated for shard in shards), 1)
        for number, stage in enumerate(stages):
            job = StageJob(workspace, number, stage, mean, run.seed, run.deterministic, workers, threads)
            _train(job, run.progress)
        with file_errors("write", folder):
            joiner = Joiner(workspace, workers)
            rankers = (joiner.stage(at, stage.factors, stage._recipe) for at, stage in enumerate(stages))
            fitted = Fitted(joiner.history(), assembled(model, rankers))
        model_file.save(model._with(fitted), output)
        # Windows cannot delete files that are still mapped.
        del joiner, fitted


def _train(job: StageJob, progress: bool | None) -> None:
    def epochs_done() -> int:
        position = job.workspace.position(job.number)
        return position["epochs"] if position else -1

    if (shown := epochs_done()) == job.model.epochs:
        return
    task, shown = start_stage(job), max(shown, 0)
    try:
        with progress_bar(progress, job.model._recipe.name, job.model.epochs, "epochs", shown) as advance:
            waiting = True
            while waiting:
                waiting = bool(ray.wait([task], timeout=POLL_SECONDS)[1])
                advance((done := max(epochs_done(), 0)) - shown)
                shown = done
    except BaseException:
        # Its workers end with it. Ray can abort this process if a task is cancelled just as it ends.
        ray.cancel(task, force=True)
        raise
    gather([task])

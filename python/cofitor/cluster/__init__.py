"""Training and recommending on a Ray cluster. Ray is imported only by these calls."""

import os
from pathlib import Path
from typing import Any

from cofitor import checks, model_file
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.ids import Ids
from cofitor.models.cascade import trained_stages
from cofitor.models.composite import unfitted
from cofitor.models.model import Model, Unknown
from cofitor.models.run import Run
from cofitor.models.sgd import SgdModel
from cofitor.reading import read_ratings
from cofitor.reading.part import Options
from cofitor.recommending import Request

__all__ = ["fit", "recommend"]

MAX_WORKERS = 1024


@checks.public
def fit(
    model: Model,
    ratings: Any,
    output: str | os.PathLike[str],
    *,
    ray: str = "auto",
    workers: int | None = None,
    random_state: int = 0,
    num_threads: int | None = None,
    deterministic: bool = False,
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> Model:
    """Train one model across a cluster, save it to `output`, and return it mapped from that file.

    Args:
        model: `WeightedBPR`, `PMF`, `BPR`, or a cascade of them. It is used as settings only.
        ratings: A Parquet file, a folder of them, or a list of these, which every node can read.
        ray: The cluster's address.
        workers: How many processes share the users. By default, one for each node.
        num_threads: For each worker. By default, as many as the cluster's CPUs allow.
        deterministic: Give the same bits for a seed and a count of workers.
        checkpoint: A folder that every node can write, for the shards and the progress. The same call
            resumes from it. By default it is `output` with ".progress" added. It is deleted at the end.
        reading: Options of `read_ratings`, such as `user` or `scale`.
    """
    model, path = unfitted("model", model), checks.path("output", output)
    for stage in trained_stages(model):
        if not (isinstance(stage, SgdModel) and model_file.is_ours(stage)):
            raise InputError(
                f"a cluster trains WeightedBPR, PMF, BPR and cascades of them, not {type(stage).__name__}; "
                'choose one, such as model="cofitor"'
            )
        if stage.settings.get("patience") is not None:
            raise InputError("patience needs validation, which a fit across a cluster does not have")
    if random_state is None:
        raise InputError("a fit across a cluster needs a fixed random_state, or it could not resume")
    run = Run.of(random_state, num_threads, deterministic, progress)
    workers = None if workers is None else checks.whole_number("workers", workers, 1, MAX_WORKERS)
    checks.arguments("fit", read_ratings, (ratings,), reading)
    wanted = {role: reading.pop(role, None) for role in ("user", "item", "rating", "timestamp")}
    options = Options(wanted, Cpu.choose(1), **reading)
    listed = ratings if isinstance(ratings, list | tuple) and ratings else [ratings]
    sources = [checks.path("ratings", source).absolute() for source in listed]
    folder = Path(f"{path}.progress") if checkpoint is None else checks.path("checkpoint", checkpoint)

    from cofitor.cluster.fitting import fit_across

    fit_across(ray, model, sources, options, path, folder.absolute(), run, workers, num_threads)
    return model_file.load(path, mmap=True)


@checks.public
def recommend(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    users: Ids | None = None,
    k: int = 10,
    items: Ids | None = None,
    exclude_items: Ids | None = None,
    *,
    exclude_pairs: Any = None,
    unknown: Unknown = "error",
    ray: str = "auto",
    num_threads: int | None = None,
    progress: bool | None = None,
) -> None:
    """Write the rows of `Model.recommend` as a folder of Parquet files, through Ray Data.

    Args:
        model: A model file that every node can read. Each worker maps it once.
        output: A new or empty folder, in a place that every node can write. It appears once it is complete.
        ray: The cluster's address.
        num_threads: For each worker; 1 by default. There are as many workers as the CPUs allow.
    """
    from cofitor.cluster.lists import write_lists

    request = Request(users, k, items, exclude_items, exclude_pairs, unknown)
    write_lists(
        ray, checks.path("model", model), checks.path("output", output), request, num_threads, progress
    )

"""Reads a Parquet data set in pieces, and sends each user's ratings to the shard that owns them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cofitor import _native, model_file
from cofitor.arrays import Doubles, Floats
from cofitor.assembly import Rows, assemble
from cofitor.checkpoint import fingerprint
from cofitor.cluster.connection import gather, ray
from cofitor.cluster.workspace import Workspace
from cofitor.cpu import Cpu
from cofitor.errors import InputError
from cofitor.ids import Vocabulary, text_buffers
from cofitor.models.model import Model
from cofitor.models.run import Run
from cofitor.ratings import Origin
from cofitor.reading.files import File, find_files
from cofitor.reading.parquet import read_parquet, row_group_sizes
from cofitor.reading.part import Options, Parts
from cofitor.reading.rows import read_rows, scale_of
from cofitor.scale import Scale, histogram, joined_histogram

ROWS_PER_TASK = 1 << 22
# A shard's users are ordered by bucket, so that any long run of them is a random sample.
BUCKETS = 256

Source: TypeAlias = tuple[File, range]  # row groups


class Census(NamedTuple):
    """What one reading task found."""

    items: pa.Array
    histogram: tuple[Floats, Doubles]
    origin: Origin


class Piece(NamedTuple):
    """One reading task's rows for one shard, and the ids that their indices stand for."""

    rows: Rows
    users: pa.Array
    items: pa.Array


class Shard(NamedTuple):
    fingerprint: list[float]
    rated: int
    rating_sum: float
    # Why the model could not learn from this shard alone.
    refusal: InputError | None


def write_shards(
    paths: list[Path], options: Options, model: Model, run: Run, workspace: Workspace, workers: int
) -> list[Shard]:
    """Leave a file of ratings for each worker, with the items of the whole data set."""
    split = ray.remote(_split).options(num_returns=1 + workers, scheduling_strategy="SPREAD")
    tasks = [split.remote(sources, options, workers) for sources in _batches(paths, workers)]
    items, histograms, origins = None, [], []
    for task in tasks:
        [census] = gather(task[:1])
        items = Vocabulary.joining("item", [census.items] if items is None else [items.ids, census.items])[0]
        histograms.append(census.histogram)
        origins.append(census.origin)
    scale = scale_of(str(paths[0]), lambda: joined_histogram(histograms), options)
    origin = next((one for one in origins if one.why_no_timestamps != Origin.why_no_timestamps), origins[0])
    build = ray.remote(_build).options(scheduling_strategy="SPREAD")
    common = ray.put((items, scale, origin, options.duplicates, model, run))
    shards: list[Shard] = gather(
        [build.remote(workspace, at, common, *(task[1 + at] for task in tasks)) for at in range(workers)]
    )
    if all(shard.refusal for shard in shards):
        assert shards[0].refusal is not None
        raise shards[0].refusal
    return shards


def _batches(paths: list[Path], workers: int) -> Iterator[list[Source]]:
    """Runs of row groups, in order, which are small enough to read at once."""
    files = {file: row_group_sizes(file) for path in paths for file in find_files(path)}
    if not (total := sum(map(sum, files.values()))):
        raise InputError(f"{paths[0]} has no rows")
    batch: list[Source] = []
    rows = 0
    for file, sizes in files.items():
        for group, size in enumerate(sizes):
            if rows and size and rows + size > min(ROWS_PER_TASK, total / workers):
                yield batch
                batch, rows = [], 0
            continued = group > 0 and bool(batch)
            batch.append((file, range(batch.pop()[1].start if continued else group, group + 1)))
            rows += size
    yield batch


def _hashes(ids: pa.Array) -> NDArray[np.uint32]:
    """The same on any machine, and for 7 as for "7"."""
    return _native.crc32_of_each(*text_buffers(ids.cast(pa.string())))


def _split(sources: list[Source], options: Options, workers: int) -> Iterator[Any]:
    """Yield a `Census`, and then a `Piece` for each shard."""
    options = replace(options, cpu=Cpu.choose(1))
    parts = Parts(read_parquet(file, options, groups) for file, groups in sources)
    rows, users, items, origin = read_rows(parts, options)
    yield Census(items.ids, histogram(rows.values), origin)
    owners = (_hashes(users.ids) % workers).astype(np.uint16)
    row_owners = owners.take(rows.users)
    order = np.argsort(row_owners, kind="stable")
    for mine in np.split(order, np.cumsum(np.bincount(row_owners, minlength=workers))[:-1]):
        own_users, user_indices = users.narrowed(rows.users.take(mine))
        own_items, item_indices = items.narrowed(rows.items.take(mine))
        times = None if rows.timestamps is None else rows.timestamps.take(mine)
        own = Rows(user_indices, item_indices, rows.values.take(mine), times)
        yield Piece(own, own_users.ids, own_items.ids)


def _build(
    workspace: Workspace,
    worker: int,
    common: tuple[Vocabulary, Scale, Origin, str | None, Model, Run],
    *pieces: Piece,
) -> Shard:
    items, scale, origin, duplicates, model, run = common
    workspace.check_shared()
    if not (pieces := tuple(piece for piece in pieces if len(piece.users))):
        raise InputError("there are too few users for each worker to have some; give fewer workers=")
    users, indices = Vocabulary.joining("user", [piece.users for piece in pieces])
    order = np.argsort((_hashes(users.ids) >> 24) % BUCKETS, kind="stable")
    users, indices = Vocabulary("user", users.ids.take(order)), np.argsort(order).astype(np.int32)[indices]
    user_maps = np.split(indices, np.cumsum([len(piece.users) for piece in pieces])[:-1])
    listed = items.match(pa.chunked_array([piece.items.cast(items.ids.type) for piece in pieces]))
    item_maps = np.split(listed, np.cumsum([len(piece.items) for piece in pieces])[:-1])
    times = [piece.rows.timestamps for piece in pieces if piece.rows.timestamps is not None]
    rows = Rows(
        np.concatenate([own.take(piece.rows.users) for own, piece in zip(user_maps, pieces, strict=True)]),
        np.concatenate([own.take(piece.rows.items) for own, piece in zip(item_maps, pieces, strict=True)]),
        np.concatenate([piece.rows.values for piece in pieces]),
        np.concatenate(times) if len(times) == len(pieces) else None,
    )
    ratings = assemble(rows, users, items, scale, origin, duplicates, Cpu.choose(1))
    model_file.save_shard(ratings, workspace.shard(worker))
    refusal, rated = None, ~np.isnan(ratings.values)
    try:
        model._check(ratings, run)
    except InputError as error:
        refusal = error
    total = float(ratings.values.sum(dtype=np.float64, where=rated))
    return Shard(fingerprint(ratings), int(rated.sum()), total, refusal)

"""Data and table helpers that the benchmarks share."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import cofitor as cf
from cofitor.cli.options import SHAPES
from cofitor.models.views import examined

GENERATED = SHAPES | {"million-items": (71_567, 1_000_000, 6_000_034)}


def load(name):
    """Generated ratings of a named shape, or the ratings in a file."""
    return (
        cf.datasets.synthetic(*GENERATED[name])
        if name in GENERATED
        else cf.read_ratings(name, duplicates="mean")
    )


def copy_of(path, copy):
    """(train, valid, test). A Parquet file's `fold` column is used if it has one: test is fold
    `copy`, validation the next. Any other file is split 60/20/20 at random."""
    ratings = load(path)
    if Path(path).suffix != ".parquet" or "fold" not in pq.read_schema(path).names:
        return ratings.split(0.6, 0.2, 0.2, random_state=copy)
    table = pq.read_table(path)
    turn = (table["fold"].to_numpy().astype(int) - copy) % 5
    scale = (ratings.scale.low, ratings.scale.high)
    parts = (turn > 1, turn == 1, turn == 0)
    return tuple(cf.read_ratings(table.filter(rows), scale=scale, duplicates="mean") for rows in parts)


def matrix(ratings, view=None):
    """A SciPy matrix with a row for each user, in the ratings' own indices."""
    from scipy.sparse import csr_matrix

    offsets, items, values = view or examined(ratings)
    return csr_matrix(
        (values, items, offsets.astype(np.int32)), (len(ratings.users), len(ratings.items)), copy=True
    )


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def in_new_process(function, *arguments):
    """(its result, its peak memory in GB). Needs Linux."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    return result, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9

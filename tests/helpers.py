"""Small conversions that several test files use."""

import subprocess
import sys
import textwrap
from collections import defaultdict

import numpy as np
import reference

import cofitor as cf
from cofitor.ranking.factors import ITEM_BIAS, USER_BIAS, new_table

# Around every vector width, counting the two bias columns or not.
FACTORS = [1, 2, 3, 6, 7, 14, 15, 16, 17, 30, 31, 100]


def quick_cofitor(epochs=30, **stages):
    defaults = {
        "examine": cf.WeightedBPR(12, 0.08, epochs=epochs),
        "score": cf.PMF(12, epochs=epochs),
        "purchase": cf.BPR(12, 0.05, epochs=epochs),
    }
    return cf.CoFiToR(**(defaults | stages))


def to_tables(p):
    factors = p.U.shape[1]
    users, items = new_table(len(p.U), factors, USER_BIAS), new_table(len(p.V), factors, ITEM_BIAS)
    users[:, USER_BIAS], items[:, ITEM_BIAS] = p.user_bias, p.item_bias
    users[:, 2 : 2 + factors], items[:, 2 : 2 + factors] = p.U, p.V
    return users, items, factors


def to_parameters(users, items, factors):
    columns = slice(2, 2 + factors)
    return reference.Parameters(
        users[:, columns], items[:, columns], users[:, USER_BIAS], items[:, ITEM_BIAS]
    ).copy()


def random_parameters(rng, users, items, factors):
    shapes = [(users, factors), (items, factors), (users,), (items,)]
    spread = factors**-0.25
    return reference.Parameters(*(rng.normal(0, spread, shape).astype(np.float32) for shape in shapes)).copy()


def unpack(steps):
    return list(zip(*steps[:, :3].T.tolist(), steps[:, 3].view(np.float32).tolist(), strict=True))


def from_rows(rows, **options):
    return cf.Ratings.from_arrays(*zip(*rows, strict=True), **options)


def triples(ratings):
    table = ratings.to_arrow()
    return set(zip(*(table[name].to_pylist() for name in ("user_id", "item_id", "rating")), strict=True))


def rated_by(ratings):
    items = defaultdict(set)
    for user, item, _ in triples(ratings):
        items[user].add(item)
    return items


def lists_of(table):
    lists = defaultdict(list)
    for row in table.to_pylist():
        lists[row["user_id"]].append(row["item_id"])
    return lists


def python(script, *arguments):
    """Start a script in a new interpreter, with `cf` imported."""
    source = "import os, sys, cofitor as cf\n" + textwrap.dedent(script)
    command = [sys.executable, "-c", source, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out

"""Calls every native entry point with sound arguments that are then spoilt at random.

A call may return or raise an ordinary exception. A crash or a hang is a fault.

python tests/fuzz/native.py SECONDS 2>/dev/null
"""

import faulthandler
import sys
import time
from collections import Counter

import numpy as np

from cofitor import _native
from cofitor.arrays import offsets_of

rng = np.random.default_rng(0)


def spoil(value):
    if isinstance(value, tuple):
        return tuple(map(spoil, value))
    if rng.random() > 0.04 or isinstance(value, str | bool | list) or value is None:
        return value
    if isinstance(value, int):
        return int(rng.choice([0, 1, -1, 5, 33, 97]))
    if isinstance(value, float):
        return float(rng.choice([0, -1, 1e30, np.nan, np.inf]))
    changed = value.copy()
    if changed.size:
        odd = [np.nan, np.inf, 1e38, 1e-44] if value.dtype.kind == "f" else [-1, 0, 2**31 - 1, -(2**31), 70]
        changed.flat[rng.integers(changed.size)] = np.array(rng.choice(odd)).astype(value.dtype)
    shifted = np.zeros(value.nbytes + 1, np.uint8)[1:].view(value.dtype).reshape(value.shape)
    return [
        changed,
        changed,
        value[:-1],
        value[::2],
        value[:0],
        np.asfortranarray(value),
        value[::-1].copy(),
        shifted,
    ][rng.integers(8)]


def sparse(rows, columns):
    filled = rng.random((rows, columns)) < rng.random()
    return (
        offsets_of(filled.sum(axis=1)),
        np.nonzero(filled)[1].astype(np.int32),
        rng.random(filled.sum(), np.float32),
    )


def calls():
    users, items, factors = (int(rng.integers(0, top)) + 1 for top in (70, 120, 40))
    cpu, width = (
        (str(rng.choice(_native.backends())), int(rng.integers(1, 4))),
        int(rng.integers(0, items + 1)),
    )
    tables = (
        *(rng.normal(size=(rows, _native.row_stride(factors))).astype(np.float32) for rows in (users, items)),
        factors,
    )
    records, some = sparse(users, items), rng.integers(0, users, 9, np.int32)
    lists = rng.integers(-1, items, (9, width), np.int32)
    eligible = (records[:2], lists[0].clip(0) if rng.random() < 0.5 else None, lists[1].clip(0), items)
    pairwise, rates = bool(rng.integers(2)), {"learning_rate": spoil(0.1), "regularization": spoil(0.01)}

    def trainer():
        plan = {
            "deterministic": bool(rng.integers(2)),
            "seed": 1,
            "tickets": spoil(np.ones(items, np.uint16)),
        }
        return _native.Trainer(*spoil((records, tables)), pairwise=pairwise, cpu=spoil(cpu), **plan)

    def scorer():
        return _native.Scorer(*spoil((*tables, 1.0, 0.0)))

    def product():
        return _native.Product(
            *spoil(
                (records, sparse(items, items), np.zeros(items, np.float32), np.arange(items, dtype=np.int32))
            )
        )

    opinions = tuple(rng.random(shape, np.float32) for shape in ((2, 9, width), (2, 9, 5), (9, 3)))
    return {
        "run": lambda: trainer().run([spoil((0, 0, 0.1))] * 2, spoil(0.01)),
        "steps": lambda: trainer().steps(*spoil((0, 0))),
        "apply_steps": lambda: _native.apply_steps(
            *spoil((rng.integers(0, min(users, items), (30, 4), np.int32), tables)),
            pairwise=pairwise,
            backend=cpu[0],
            **rates,
        ),
        "fold_in": lambda: _native.fold_in(
            *spoil((records, *tables, lists[0].clip(0) if pairwise else None)),
            least_steps=9,
            least_epochs=1,
            cpu=cpu,
            **rates,
        ),
        "top_n": lambda: scorer().top_n(scorer().screen(cpu), *spoil((some, eligible, width, cpu))),
        "rerank": lambda: scorer().rerank(
            *spoil(
                (
                    some,
                    (lists, lists.astype(np.float32)),
                    rng.integers(0, 2, users, np.uint8),
                    width // 2,
                    cpu,
                )
            )
        ),
        "score_lists": lambda: scorer().score_lists(*spoil((some, lists, cpu))),
        "sparse top_n": lambda: product().top_n(*spoil((some, eligible, width, cpu))),
        "sparse score_lists": lambda: product().score_lists(*spoil((some, lists, cpu))),
        "dense": lambda: product().dense(*spoil((0, np.zeros((users, items), np.float32), cpu))),
        "sweep": lambda: _native.sweep(*spoil((np.eye(items, dtype=np.float32), 0, width, cpu))),
        "group_by_user": lambda: _native.group_by_user(
            *spoil((some, some[::-1].copy(), np.zeros(users + 1, np.int64), np.zeros(9, np.int64), cpu))
        ),
        "contains": lambda: _native.contains(*spoil((records[:2], some, sparse(9, items)[:2], items))),
        "split_by_group": lambda: _native.split_by_group(
            *spoil((records, rng.integers(0, 3, (items, 2), np.int32), np.zeros((3, users + 1), np.int64))),
            *spoil((records[1].copy(), records[2].copy(), cpu)),
        ),
        "best_of": lambda: _native.best_of(*spoil((lists, lists.astype(np.float32), width // 2, cpu))),
        "blend": lambda: _native.blend(*spoil((opinions, np.ones((2, 6), np.float32), cpu))),
        "blend_features": lambda: _native.blend_features(*spoil((opinions, cpu))),
        "crc32_of_each": lambda: _native.crc32_of_each(*spoil((np.sort(some), np.zeros(users, np.uint8)))),
        "crc32": lambda: _native.crc32(*spoil((some.view(np.uint8), 0))),
    }


outcomes, end = Counter(), time.monotonic() + float(sys.argv[1])
faulthandler.enable(sys.stdout)
while time.monotonic() < end:
    faulthandler.dump_traceback_later(30, exit=True, file=sys.stdout)
    for name, call in calls().items():
        try:
            call()
            outcomes[name, "returned"] += 1
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            outcomes[name, type(error).__name__] += 1
print(*(f"{count:>9,} {name}: {outcome}" for (name, outcome), count in sorted(outcomes.items())), sep="\n")

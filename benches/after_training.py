"""Fold-in and updates against a full refit, by NDCG@5 and by time.

python benches/after_training.py RATINGS... [--models CoFiToR Auto] [--on valid]
"""

import argparse
import copy
from itertools import product
from pathlib import Path

import numpy as np
from common import copy_of, markdown

import cofitor as cf
from cofitor.throughput import timed

DAYS = 10
DAY_SHARE = 0.02


def of_users(ratings, ids, keep=True):
    return ratings.filter(np.isin(ratings.users.ids.to_numpy(), ids)[ratings.user_indices()] == keep)


def ndcg(model, test):
    return cf.evaluate(model, test)["ndcg"]


def measure(kind, train, test):
    rng = np.random.default_rng(0)
    late = rng.permutation(train.users.ids.to_numpy())[: len(train.users) // 5]
    theirs, their_test, full = of_users(train, late), of_users(test, late), kind()
    refit_seconds = timed(lambda: full.fit(train))
    row = {"refit, s": f"{refit_seconds:.1f}"}

    early = kind().fit(of_users(train, late, keep=False))
    folded = cf.External(early.recommend_for_many(theirs, k=5)).fit(train)
    row["fold-in NDCG"] = f"{ndcg(folded, their_test) / ndcg(full, their_test):.1%}"
    row["update NDCG"] = f"{ndcg(copy.copy(early).update(theirs), their_test) / ndcg(full, their_test):.1%}"

    history = full.fitted.history
    people = [history.row(user) for user in np.flatnonzero(np.diff(history.offsets) == 20)[:200]]
    asked = [
        dict(zip(one.items.ids.take(one.item_indices).to_pylist(), one.values.tolist(), strict=True))
        for one in people
    ]
    known = [one.users.as_list[0] for one in people]
    rounds = [
        (
            timed(lambda: [full.recommend_for(one) for one in asked]),
            timed(lambda: [full.recommend_one(one) for one in known]),
        )
        for _ in range(9)
    ]
    ratio, each = np.median([new / old for new, old in rounds]), np.median(rounds, axis=0)[0] / len(asked)
    row["fold-in time"] = f"{ratio:.1f}× ({1e6 * each:.0f} µs)"
    lists = [
        [dict(full.recommend_for(dict.fromkeys(list(one)[:5], stars))) for stars in (1, 5)] for one in asked
    ]
    row["1 and 5 stars share"] = (
        f"{np.mean([len(low.keys() & high.keys()) for low, high in lists]):.1f} of 10"
    )

    base, *days = train.split(1 - DAYS * DAY_SHARE, *[DAY_SHARE] * DAYS)
    daily = kind().fit(base)
    seconds = [timed(lambda day=day: daily.update(day)) for day in days]
    row["a day's time"] = f"{np.median(seconds) / refit_seconds:.1%}"
    row["NDCG after 10 days"] = f"{ndcg(daily, test) / ndcg(full, test):.1%}"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="+")
    parser.add_argument("--models", nargs="+", default=["CoFiToR", "Auto"])
    parser.add_argument("--on", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    for number, (path, name) in enumerate(product(args.ratings, args.models)):
        train, valid, test = copy_of(path, 0)
        row = measure(getattr(cf, name), train, valid if args.on == "valid" else test)
        table = markdown(["", *row], [[f"{name}, {Path(path).stem}", *row.values()]])
        print(table.splitlines()[-1] if number else table, flush=True)


if __name__ == "__main__":
    main()

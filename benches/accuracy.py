"""Test NDCG@5 of `Auto` beside the peers' tuned models, all scored by one evaluator on the same candidates.

python benches/accuracy.py RATINGS... [--copies 0 1 2] [--by user_time] [-o FOLDER]

Needs irspack and implicit. Every model trains on the training part. A peer's settings, and its view
of the ratings, are the best of a grid by validation NDCG@5; its time is that of the whole grid.
"""

import argparse
import time
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import copy_of, load, markdown, matrix
from threadpoolctl import threadpool_limits

import cofitor as cf
from cofitor import arrays
from cofitor.models.views import VIEWS

THREADS = 2
MOST_EASE_ITEMS = 10_000
TUNING_USERS = 5000
TUNING_SCORES = 3 * 10**8


def ease(x, ridge):
    """It needs items² of memory, so on a large catalogue it gets the most-rated items."""
    from irspack import DenseSLIMRecommender

    core = np.sort(np.argsort(-x.getnnz(axis=0))[:MOST_EASE_ITEMS])
    model = DenseSLIMRecommender(x[:, core], reg=ridge).learn()
    return lambda users: (model.get_score(users), core)


def ials(x, factors, alpha0, regularization):
    from irspack import IALSRecommender

    model = IALSRecommender(x, factors, alpha0, regularization, train_epochs=12, n_threads=THREADS).learn()
    return lambda users: (model.get_score(users), None)


def rp3beta(x, neighbours, beta):
    from irspack import RP3betaRecommender

    model = RP3betaRecommender(
        x, top_k=neighbours, beta=beta, normalize_weight=True, n_threads=THREADS
    ).learn()
    return lambda users: (model.get_score(users), None)


def factorised(model, x):
    with threadpool_limits(1, "blas"):
        model.fit(x, show_progress=False)
    return lambda users: (model.user_factors[users] @ model.item_factors.T, None)


def implicit_als(x, factors, regularization):
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        return factorised(
            AlternatingLeastSquares(factors, regularization, 8.0, iterations=10, num_threads=THREADS), x
        )


def implicit_bpr(x, regularization):
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    return factorised(
        BayesianPersonalizedRanking(64, 0.05, regularization, iterations=30, num_threads=THREADS), x
    )


# For each peer: its function, and a grid whose first axis is the view of the ratings.
PEERS = {
    "irspack EASE": (
        ease,
        [*product(["weighted"], [10, 30, 100, 300, 1000, 3000]), ("purchased", 100), ("examined", 300)],
    ),
    "irspack iALS": (
        ials,
        [*product(["weighted"], [64], [0.03, 0.1, 0.3], [0.003, 0.01, 0.03]), ("purchased", 64, 0.1, 0.03)],
    ),
    "irspack RP3beta": (rp3beta, list(product(["weighted", "purchased"], [300], [0.2, 0.5]))),
    "implicit ALS": (implicit_als, list(product(["weighted"], [32], [10, 30, 100]))),
    "implicit BPR": (implicit_bpr, list(product(["purchased"], [0.01, 0.1]))),
}


def peer_ndcg(score, train, held_out, users):
    """A peer's top 5 among the unrated training items, for some of the users."""
    seen, found = matrix(train), []
    for block in arrays.blocks(len(users), 1 + 2**24 // len(train.items)):
        scores, columns = score(users[block])
        columns = np.arange(len(train.items)) if columns is None else columns
        scores = np.asarray(scores, np.float32)
        scores[seen[users[block]][:, columns].nonzero()] = -np.inf
        best = np.argpartition(-scores, 5, axis=1)[:, :5]
        found.append(
            (np.repeat(users[block], 5), columns[best].ravel(), np.take_along_axis(scores, best, 1).ravel())
        )
    user, item, value = map(np.concatenate, zip(*found, strict=True))
    lists = pa.table(
        {"user_id": train.users.ids.take(user), "item_id": train.items.ids.take(item), "score": value}
    )
    return cf.evaluate(cf.External(lists).fit(train), held_out)["ndcg"]


def buyers(train, held_out):
    users = train.users.match(held_out.users.ids)[arrays.row_sums(held_out.offsets, held_out.purchased()) > 0]
    return users[users >= 0]


def contest(train, valid, test, peers):
    """For each model: its test NDCG@5, and the seconds it took to tune and train."""
    results = {}
    for name, model in {"Auto": cf.Auto(), "CoFiToR": cf.CoFiToR(), "Popular": cf.Popular()}.items():
        if name in peers or name == "Auto":
            started = time.perf_counter()
            model.fit(train, valid=valid if name == "Auto" else None, num_threads=THREADS)
            seconds = time.perf_counter() - started
            results[name] = (cf.evaluate(model, test)["ndcg"], seconds)
    tuning = np.sort(
        np.random.default_rng(0).permutation(buyers(train, valid))[
            : min(TUNING_USERS, TUNING_SCORES // len(train.items))
        ]
    )
    for name in (name for name in PEERS if name in peers):
        (fit, grid), best, started = PEERS[name], (-1, None), time.perf_counter()
        for view, *settings in grid:
            score = fit(matrix(train, VIEWS[view](train)), *settings)
            best = max(best, (peer_ndcg(score, train, valid, tuning), score), key=lambda pair: pair[0])
        seconds = time.perf_counter() - started
        results[name] = (peer_ndcg(best[1], train, test, buyers(train, test)), seconds)
    return results


def chart(cases, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6 * len(cases), 3.6), layout="constrained")
    for axes, (title, results) in zip(
        figure.subplots(1, len(cases), squeeze=False)[0], cases.items(), strict=True
    ):
        for (name, (ndcg, seconds)), marker in zip(results.items(), "*oXs^vDP", strict=False):
            axes.scatter(seconds, ndcg, 140 if name == "Auto" else 40, marker=marker, label=name)
        axes.set(title=title, xlim=(0, None), xlabel="seconds to tune and train")
    figure.axes[0].set_ylabel("test NDCG@5")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings", nargs="+")
    parser.add_argument("--copies", type=int, nargs="+", default=[0])
    parser.add_argument("--by", choices=["random", "user_time"], default="random")
    parser.add_argument(
        "--against", nargs="+", default=["CoFiToR", *PEERS], choices=["CoFiToR", "Popular", *PEERS]
    )
    parser.add_argument("-o", "--output", type=Path, help="a folder for accuracy.png")
    args = parser.parse_args()
    cases = defaultdict(dict)
    for path, copy in product(args.ratings, args.copies):
        parts = (
            copy_of(path, copy)
            if args.by == "random"
            else load(path).split(0.6, 0.2, 0.2, by=args.by, random_state=copy)
        )
        results = cases[f"{Path(path).stem}, copy {copy}"] = contest(*parts, args.against)
        gain = results["Auto"][0] / max(results[name][0] for name in results if name in PEERS) - 1
        row = [
            f"{Path(path).stem}, copy {copy}",
            *(f"{ndcg:.4f} ({seconds:.0f} s)" for ndcg, seconds in results.values()),
            f"{gain:+.1%}",
        ]
        table = markdown(["", *results, "Auto over the best peer"], [row])
        print(table if len(cases) == 1 else table.splitlines()[-1], flush=True)
    if args.output:
        chart(cases, args.output / "accuracy.png")


if __name__ == "__main__":
    main()

"""Times public calls and commands on generated ratings of several sizes, with integer and text ids.

python benches/sweep.py [--sizes small medium large] [--ids integer text] [--only REGEX]

Growth is the time at the last size over the time at the one before, divided by the same ratio of the
ratings. Python's share is that of 0.1 ms ticks on which the interpreter was free to answer, so
short native calls count as Python too. Needs Linux or macOS.
"""

import argparse
import contextlib
import copy
import re
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from common import markdown, matrix

import cofitor as cf
from cofitor.throughput import timed

SIZES = {
    "small": (700, 1_100, 30_000),
    "medium": (11_000, 6_000, 500_000),
    "large": (110_000, 23_000, 5_000_000),
}
TICK = 0.0001
SHORT = {"epochs": 5}


def watched(work, least_seconds):
    """(seconds a call, Python's share), with a timer that the interpreter answers when it is free."""
    ticks, count, started = [], 0, time.perf_counter()
    signal.signal(signal.SIGALRM, lambda _, frame: ticks.append("threading" not in frame.f_code.co_filename))
    signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
    while not count or time.perf_counter() - started < least_seconds:
        work()
        count += 1
    signal.setitimer(signal.ITIMER_REAL, 0)
    seconds = time.perf_counter() - started
    return seconds / count, min(1, sum(ticks) * TICK / seconds)


def measured(work):
    """(seconds, Python's share). A brief call is timed on its repeats, which leaves out first-use work."""
    if (first := watched(work, 0))[0] > 2:
        return first
    times = []
    while sum(times) < 0.2:
        times.append(timed(work))
    return float(np.median(times)), watched(work, 0.05)[1]


def generated(shape, ids):
    """The ratings in no order, with times."""
    table, rng = cf.datasets.synthetic(*shape, random_state=41).to_arrow(), np.random.default_rng(41)
    columns = {name: table[name] for name in ("user_id", "item_id", "rating")}
    for name in ("user_id", "item_id") * (ids == "text"):
        columns[name] = pc.binary_join_element_wise(f"{name}-7f3a", columns[name].cast(pa.string()), "-")
    columns["timestamp"] = rng.integers(10**9, 2 * 10**9, len(table))
    return pa.table(columns).take(rng.permutation(len(table)))


def data_calls(table, ratings, shape):
    frame, sparse, log = table.to_pandas(), matrix(ratings), cf.read_log(table)
    yield "datasets.synthetic", lambda: cf.datasets.synthetic(*shape)
    for name in ("ratings.csv", "ratings.parquet", "ratings.jsonl"):
        yield f"read_ratings, {name[8:]}", lambda name=name: cf.read_ratings(name)
    yield "read_ratings, pandas", lambda: cf.read_ratings(frame)
    yield "read_ratings, SciPy", lambda: cf.read_ratings(sparse)
    yield "read_log", lambda: cf.read_log("ratings.csv")
    columns = [frame[name].to_numpy() for name in frame.columns[:3]]
    yield "from_arrays", lambda: cf.Ratings.from_arrays(*columns)
    yield "summary", ratings.summary
    yield "to_arrow", ratings.to_arrow
    yield "filter", lambda: ratings.filter(ratings.values > 2)
    yield "with_logs", lambda: ratings.with_logs(examinations=log, purchases=log)
    for by in ("random", "time", "user_time"):
        yield f"split, {by}", lambda by=by: ratings.split(0.8, 0.2, by=by)


def short_cascade():
    return cf.CoFiToR(cf.WeightedBPR(**SHORT), cf.PMF(**SHORT), cf.BPR(**SHORT))


def study_calls(train, test):
    for model in (cf.Popular(), cf.EASE(), cf.WeightedBPR(**SHORT), cf.PMF(**SHORT), cf.BPR(**SHORT)):
        yield f"{type(model).__name__}.fit", lambda model=model: model.fit(train)
    yield "Blend.fit", lambda: cf.Blend([cf.WeightedBPR(**SHORT), cf.Popular()]).fit(train)
    yield "tune", lambda: cf.tune(short_cascade(), train, test, grid={"epochs": [2, 5]})
    lists = cf.Popular().fit(train).recommend()
    yield "External", lambda: cf.evaluate(cf.External(lists).fit(train), test)
    models = {"cascade": short_cascade(), "popular": cf.Popular()}
    results = cache(lambda: cf.compare(models, (train, test), 2))
    yield "compare", lambda: (results.cache_clear(), results())
    yield "Comparison, printed", lambda: (repr(results()), results().to_csv(), results().to_latex())


def model_calls(fitted, train, test, today):
    users, items = train.users.as_list, train.items.as_list
    pairs, some = test.to_arrow(), items[:: len(items) // 100]
    pairs = pairs.filter(pc.is_in(pairs["user_id"], train.users.ids))
    pairs = pairs.filter(pc.is_in(pairs["item_id"], train.items.ids))
    unwanted = dict.fromkeys(users, some[:3])
    yield "save", lambda: fitted().save("model")
    yield "load", lambda: cf.load("model")
    yield "load, mapped", lambda: cf.load("model", mmap=True)
    yield "recommend", lambda: fitted().recommend()
    yield "recommend, k=100", lambda: fitted().recommend(k=100)
    yield "recommend, listed users and items", lambda: fitted().recommend(users, items=items[::2])
    yield "recommend, pairs in a log", lambda: fitted().recommend(exclude_pairs=test)
    yield "recommend, pairs in a mapping", lambda: fitted().recommend(exclude_pairs=unwanted)
    yield "recommend_batches", lambda: sum(map(len, fitted().recommend_batches()))
    yield "recommend_one", lambda: fitted().recommend_one(users[7])
    yield "recommend_one, 100 items", lambda: fitted().recommend_one(users[7], items=some)
    yield "recommend_for", lambda: fitted().recommend_for(dict.fromkeys(some[:20], 5))
    yield "recommend_for_many", lambda: fitted().recommend_for_many(test)
    yield "rerank", lambda: fitted().rerank(users[7], some)
    yield "predict", lambda: fitted().predict(pairs["user_id"], pairs["item_id"])
    yield "similar_items", lambda: fitted().similar_items(some[3])
    yield "explain", lambda: fitted().explain(users[7], some[3])
    yield "vectors", lambda: fitted().stage("WeightedBPR").vectors("users")
    yield "evaluate", lambda: dict(cf.evaluate(fitted(), test))
    yield "evaluate, printed", lambda: repr(cf.evaluate(fitted(), test, k=[5, 10]))
    yield "update", lambda: copy.copy(fitted()).update(today)
    yield "remove_users", lambda: copy.copy(fitted()).remove_users(users[:10])


def commands(train):
    user, item, short = train.users.as_list[7], train.items.as_list[3], "--model cofitor --epochs 5"
    for line in (
        "--help",
        "inspect ratings.csv",
        f"train ratings.csv -o shop {short}",
        f"evaluate ratings.csv {short}",
        *(f"recommend shop -o recs.{kind}" for kind in ("csv", "parquet", "jsonl")),
        "recommend shop -o recs.csv --titles titles.csv",
        "recommend shop --user {user}",
        "recommend-for shop today.csv",
        "similar shop {item}",
        "explain shop {user} {item}",
        "update shop today.csv -o next",
    ):
        command = [sys.executable, "-m", "cofitor", *line.format(user=user, item=item).split()]
        yield (
            f"cofitor {line}",
            lambda command=command: subprocess.run(command, check=True, capture_output=True),
        )


def calls(shape, ids):
    table = generated(shape, ids)
    ratings, today = cf.read_ratings(table), table[: len(table) // 100]
    train, test = ratings.split(0.8, 0.2)
    titles = pa.table({"item_id": ratings.items.ids, "title": ratings.items.ids.cast(pa.string())})
    for name, content in {"ratings": table, "today": today, "titles": titles}.items():
        pyarrow.csv.write_csv(content, f"{name}.csv")
    pq.write_table(table, "ratings.parquet")
    table.to_pandas().to_json("ratings.jsonl", orient="records", lines=True)
    yield from data_calls(table, ratings, shape)
    yield from study_calls(train, test)
    for model in (short_cascade(), cf.Auto()):
        name, fitted = type(model).__name__, cache(lambda model=model: model.fit(train))
        yield f"{name}.fit", lambda fitted=fitted: (fitted.cache_clear(), fitted())
        yield from ((f"{name}.{call}", work) for call, work in model_calls(fitted, train, test, today))
    yield from commands(train)


def shown(seconds):
    return f"{seconds * 1e6:.0f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.0f} ms"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--ids", nargs="+", choices=["integer", "text"], default=["integer", "text"])
    parser.add_argument("--only", default="", help="a pattern for the calls' names")
    args = parser.parse_args()
    warnings.simplefilter("ignore", cf.CofitorWarning)
    results = {}
    for ids in args.ids:
        for size in args.sizes:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                for name, work in calls(SIZES[size], ids):
                    if re.search(args.only, name):
                        results.setdefault((name, ids), []).append(measured(work))
                        print(size, ids, name, shown(results[name, ids][-1][0]), file=sys.stderr)
    rows, counts = [], [SIZES[size][2] for size in args.sizes]
    for (name, ids), each in sorted(
        results.items(), key=lambda one: [*results].index((one[0][0], args.ids[0]))
    ):
        each_rating = np.array(each)[-2:, 0] / counts[-2:]
        share = "" if name.startswith("cofitor ") else f"{each[-1][1]:.0%}"
        rows.append(
            [name, ids, *(shown(one) for one, _ in each), f"{each_rating[-1] / each_rating[0]:.2f}", share]
        )
    print(markdown(["Call", "Ids", *args.sizes, "Growth", "Python"], rows))


if __name__ == "__main__":
    main()

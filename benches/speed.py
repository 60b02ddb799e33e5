"""Speed beside whichever peers are installed (implicit, cornac, faiss-cpu), in one interleaved run.

python benches/speed.py [--libmf PATH/mf-train] [--data ml-10m FILE ...] [--factors 100 ...] [-o FOLDER]

Each round measures everything once. A ratio is the median over the rounds of that round's ratio.
"""

import argparse
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import peers
from common import load, markdown

import cofitor as cf
from cofitor import throughput
from cofitor.cpu import Cpu

# The peers' time for all users is scaled up from this many user-item scores.
MOST_PEER_SCORES = 10**9
UNITS = {
    "BPR": "M steps/s",
    "PMF": "M steps/s",
    "Top 5, all users": "k users/s",
    "One user's list": "k lists/s",
}
# (job, ours, the one it is set against)
RATIOS = [
    *(
        (job, ours, peer)
        for job, ours in (("BPR", "WeightedBPR"), ("BPR", "BPR"))
        for peer in ("LIBMF", "implicit", "Cornac")
    ),
    ("PMF", "PMF", "LIBMF"),
    ("PMF", "PMF", "Cornac"),
    ("BPR", "WeightedBPR", "WeightedBPR, one thread"),
    ("PMF", "PMF", "PMF, one thread"),
    ("BPR", "WeightedBPR, deterministic", "WeightedBPR"),
    ("PMF", "PMF, deterministic", "PMF"),
    ("Top 5, all users", "CoFiToR", "faiss, top 15"),
    ("Top 5, all users", "CoFiToR", "matrix product"),
    ("One user's list", "CoFiToR", "implicit"),
]


def measurements(ratings, factors, trainers, args):
    """A function for each (job, contender), which returns a rate in the job's unit."""
    jobs = {}

    def ours(job, kind, label="", **run):
        run = {"num_threads": args.threads} | run
        jobs[job, kind.__name__ + label] = lambda: (
            throughput.steps_per_second(kind(factors), ratings, args.seconds, **run) / 1e6
        )

    def theirs(job, name):
        if name in trainers:
            jobs[job, name] = lambda: (
                trainers[name].rate(job.lower(), factors, args.threads, args.seconds) / 1e6
            )

    for job, kind in (("BPR", cf.WeightedBPR), ("PMF", cf.PMF)):
        if not args.brief:
            ours(job, kind, ", one thread", num_threads=1)
            ours(job, kind, ", deterministic", deterministic=True)
        ours(job, kind)
        theirs(job, "LIBMF")
        if job == "BPR":
            if not args.brief:
                ours(job, cf.BPR)
            theirs(job, "implicit")
        theirs(job, "Cornac")

    model = throughput.cascade_for_ranking(ratings, factors, args.threads)
    first, count = model.fitted.ranker.parts[0], len(ratings.users)
    sample = np.random.default_rng(0).permutation(count)[: MOST_PEER_SCORES // len(ratings.items)]
    users, items = (
        np.ascontiguousarray(table[:, 2 : 2 + factors]) for table in (first.users[sample], first.items)
    )
    some = sample[: min(2000, len(sample) // 10)].tolist()
    ids = [ratings.users.as_list[user] for user in some]
    model.recommend_one(ids[0])

    job = "Top 5, all users"
    jobs[job, "CoFiToR"] = lambda: (
        count / 1e3 / throughput.timed(lambda: model.recommend(k=5, num_threads=args.threads, progress=False))
    )
    if find_spec("faiss"):
        jobs[job, "faiss, top 15"] = lambda: (
            len(users) / 1e3 / peers.faiss_seconds(users, items, 15, args.threads)
        )
    jobs[job, "matrix product"] = lambda: len(users) / 1e3 / peers.product_seconds(users, items)
    job = "One user's list"
    jobs[job, "CoFiToR"] = lambda: (
        len(ids) / 1e3 / throughput.timed(lambda: [model.recommend_one(user, 5) for user in ids])
    )
    if "implicit" in trainers:
        jobs[job, "implicit"] = lambda: 1e-3 / trainers["implicit"].seconds_per_list(some, 5)
    return jobs


def report(title, rates):
    rows = [[job, name, f"{np.median(values):,.1f} {UNITS[job]}"] for (job, name), values in rates.items()]
    ratios = []
    for job, ours, other in RATIOS:
        if (job, ours) in rates and (job, other) in rates:
            each = np.divide(rates[job, ours], rates[job, other])
            ratios.append(
                [job, ours, other, f"{np.median(each):.2f}×", f"{each.min():.2f} to {each.max():.2f}"]
            )
    tables = (
        markdown(["Job", "By", "Median rate"], rows),
        markdown(["Job", "Ours", "Against", "Ratio", "Range"], ratios),
    )
    return "\n\n".join([f"## {title}", *tables, ""])


def chart(title, rates, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.2), layout="constrained")
    figure.suptitle(title, fontsize=10)
    for axes, (job, unit) in zip(figure.subplots(2, 2).flat, UNITS.items(), strict=True):
        shown = {name: np.median(values) for (one, name), values in rates.items() if one == job}
        ours = next(name for name in ("WeightedBPR", "PMF", "CoFiToR") if name in shown)
        others = [name for name in shown if not name.startswith(("WeightedBPR", "BPR", "PMF", "CoFiToR"))]
        bars = {"cofitor": shown[ours]} | {
            name: shown[name] for name in sorted(others, key=shown.get, reverse=True)
        }
        colours = ["#0b6fb8"] + ["#a9b1b8"] * len(others)
        axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), fmt="%.1f", padding=3)
        axes.set_title(f"{job} ({unit})", loc="left", fontsize=10)
        axes.set(xticks=[], xlim=(0, 1.15 * max(bars.values())))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libmf", help="the path of LIBMF's mf-train")
    parser.add_argument("--data", nargs="+", default=["ml-10m"], help="shapes or files")
    parser.add_argument("--factors", type=int, nargs="+", default=[100])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a training measurement")
    parser.add_argument("--brief", action="store_true", help="leave out our own variants")
    parser.add_argument("--without", nargs="+", default=[], help="peers to leave out: implicit, Cornac")
    parser.add_argument(
        "-o", "--output", type=Path, help="a folder for speed.md and the first case's speed.png"
    )
    args = parser.parse_args()

    reports = []
    for name in args.data:
        ratings = load(name)
        with tempfile.TemporaryDirectory() as folder:
            kinds = {"implicit": peers.Implicit, "Cornac": peers.Cornac}
            trainers = {
                peer: kind(ratings)
                for peer, kind in kinds.items()
                if find_spec(peer.lower()) and peer not in args.without
            }
            if args.libmf:
                trainers["LIBMF"] = peers.Libmf(args.libmf, ratings, Path(folder))
            for factors in args.factors:
                jobs, rates = measurements(ratings, factors, trainers, args), defaultdict(list)
                for key in list(jobs) * args.rounds:
                    rates[key].append(jobs[key]())
                machine = f"{args.threads} threads of {throughput.cpu_name()} ({Cpu.choose(1).backend})"
                shape = f"{len(ratings.users):,} × {len(ratings.items):,}, {len(ratings):,} ratings"
                title = f"{shape}, {factors} factors, {machine}"
                reports.append(report(title, rates))
                print(reports[-1], flush=True)
                if args.output:
                    args.output.mkdir(parents=True, exist_ok=True)
                    (args.output / "speed.md").write_text("\n".join(reports), encoding="utf-8")
                    if len(reports) == 1 and find_spec("matplotlib"):
                        chart(title, rates, args.output / "speed.png")


if __name__ == "__main__":
    main()

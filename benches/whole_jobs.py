"""Time and peak memory of whole jobs, each in a process of its own, on two threads.

python benches/whole_jobs.py fit ml-10m ...    default CoFiToR and Auto
python benches/whole_jobs.py evaluate ml-10m   evaluating against ranking
python benches/whole_jobs.py serve netflix     a short fit, ranking everyone, Ctrl-C, and loading
python benches/whole_jobs.py study RATINGS     `cofitor reproduce`, against its steps at the usual rates
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import in_new_process, load

import cofitor as cf
from cofitor.throughput import steps_per_second, timed


def fit(name, kind):
    ratings, model = load(name), getattr(cf, kind)()
    return f"{timed(lambda: model.fit(ratings, num_threads=2)):.1f} s"


def evaluate_against_ranking(name):
    train, test = load(name).split(0.75, 0.25)
    model = cf.CoFiToR(cf.WeightedBPR(epochs=20), cf.PMF(epochs=2), cf.BPR(epochs=20)).fit(train)
    rounds = [
        (timed(lambda: dict(cf.evaluate(model, test))), timed(lambda: model.recommend(k=5))) for _ in range(7)
    ]
    ratio = np.median([first / second for first, second in rounds])
    return f"{ratio:.2f}× ({np.median(rounds, axis=0).round(3)} s)"


def study_against_steps(name, folder):
    """The whole command, against each stage's distinct steps at its rate just before and just after."""
    train = load(name).split(0.6, 0.4)[0]
    # By the method that first needs it. CoFiToR needs no new one.
    stages = {
        "PMF": cf.PMF(),
        "BPR": cf.BPR(),
        "ToR": cf.BPR(positives="examined"),
        "CoFiToR(E,P)": cf.WeightedBPR(),
    }

    def rates():
        return [[steps_per_second(one, train, 1, num_threads=2) for one in stages.values()] for _ in range(3)]

    command = [sys.executable, "-m", "cofitor", "reproduce", name, "-o", folder, "--threads", "2"]
    before, seconds = rates(), timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    copies = json.loads((folder / "settings.json").read_text())["models"]
    steps = [sum(copy["steps"] for copy in copies[method]) for method in stages]
    needed = (steps / np.median(before + rates(), axis=0)).sum()
    return f"{seconds:.0f} s, or {seconds / needed:.2f}× its {sum(steps) / 1e9:.1f} billion steps"


def longest_deaf_spell(work):
    """The longest time for which a signal, such as Ctrl-C, went unhandled."""
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    work()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return np.diff(heard).max()


def fit_and_rank(name, path):
    """Memory does not depend on the epochs, so there are few."""
    ratings, model = load(name), cf.CoFiToR(cf.WeightedBPR(epochs=3), cf.PMF(epochs=1), cf.BPR(epochs=3))
    deaf = longest_deaf_spell(lambda: model.fit(ratings, num_threads=2))
    ranking = timed(lambda: model.recommend(k=5, num_threads=2))
    model.save(path)
    return f"Ctrl-C waits at most {deaf:.2f} s; ranking takes {ranking:.1f} s"


def load_against_reading(path):
    def answer(**options):
        return timed(lambda: cf.load(path, **options).recommend_one(1))

    rounds = np.array([(timed(path.read_bytes), answer(), answer(mmap=True)) for _ in range(5)])
    _, copied, mapped = np.median(rounds / rounds[:, :1], axis=0)
    reading = f"{path.stat().st_size / 1e9:.2f} GB read in {np.median(rounds[:, 0]):.2f} s"
    return f"{reading}; {copied:.2f}× that, or {mapped:.2f}× mapped"


def show(label, function, *arguments):
    result, peak = in_new_process(function, *arguments)
    print(f"{label}: {result}; peak {peak:.2f} GB", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=["fit", "evaluate", "serve", "study"])
    parser.add_argument("data", nargs="+", help="shapes or files")
    parser.add_argument("-o", "--output", type=Path, help="a folder in which to keep the studies")
    args = parser.parse_args()
    for name in args.data:
        with tempfile.TemporaryDirectory() as folder:
            if args.job == "fit":
                for kind in ("CoFiToR", "Auto"):
                    show(f"{name}, {kind}", fit, name, kind)
            elif args.job == "evaluate":
                show(f"{name}, evaluating against ranking", evaluate_against_ranking, name)
            elif args.job == "study":
                print(f"{name}: {study_against_steps(name, Path(args.output or folder, Path(name).stem))}")
            else:
                show(f"{name}, fit and rank", fit_and_rank, name, Path(folder, "model"))
                show(f"{name}, load and answer one user", load_against_reading, Path(folder, "model"))


if __name__ == "__main__":
    main()

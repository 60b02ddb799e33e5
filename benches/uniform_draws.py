"""Whether the default order of steps costs accuracy, against the plain uniform draws of the paper.

python benches/uniform_draws.py RATINGS [--seeds 3] [--threads 2 16 64]

The uniform steps are drawn in NumPy and applied by the same kernel, on one thread for each fit.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from common import copy_of, markdown

import cofitor as cf
from cofitor import _native, arrays
from cofitor.models.training import Training

STEPS_PER_DRAW = 1 << 16


class UniformTrainer:
    """Stands in for the native trainer: pairs with replacement, negatives by rejection."""

    slices_per_epoch = 1

    def __init__(self, training):
        problem, live = training.records, training.live
        self.pairwise, self.backend = training.recipe.pairwise, training.run.cpu.backend
        self.tables = (live.users, live.items, live.factors)
        self.rng = np.random.default_rng(training.run.seed)
        users = arrays.row_of_entries(problem.offsets)
        self.records = np.column_stack([users, problem.items, problem.items, problem.values.view(np.int32)])
        self.candidates = np.unique(problem.items)
        self.positive = np.zeros((len(live.users), len(live.items)), bool)
        self.positive[users, problem.items] = True
        if self.pairwise and (self.positive.sum(axis=1) == len(self.candidates)).any():
            raise SystemExit("a user has every item, so plain rejection would never end")

    def run(self, slices, regularization):
        return [self.epoch(rate, regularization) for _, _, rate in slices]

    def epoch(self, rate, regularization):
        loss = 0
        for block in arrays.blocks(len(self.records), STEPS_PER_DRAW):
            steps = self.records.take(
                self.rng.integers(0, len(self.records), block.stop - block.start), axis=0
            )
            redraw = np.arange(len(steps) * self.pairwise)
            while len(redraw):
                drawn = self.candidates.take(self.rng.integers(0, len(self.candidates), len(redraw)))
                steps[redraw, 2] = drawn
                redraw = redraw[self.positive[steps[redraw, 0], drawn]]
            loss += _native.apply_steps(
                steps,
                self.tables,
                pairwise=self.pairwise,
                learning_rate=rate,
                regularization=regularization,
                backend=self.backend,
            )
        return len(self.records), loss


@dataclass(frozen=True, eq=False, repr=False)
class Uniform(cf.Model):
    stage: cf.Model

    def _train(self, ratings, run):
        training: Training = self.stage._training(ratings, run)
        training.trainer = UniformTrainer(training)
        return training.finish()


def scores(model, test):
    """NDCG@5 of each stage alone, and of the cascade after S and after P."""
    alone = [cf.evaluate(model.stage(at), test)["ndcg"] for at in range(3)]
    return alone + [stage["ndcg"] for stage in cf.evaluate(model, test).stages.values()][1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=[2])
    args = parser.parse_args()
    train, _, test = copy_of(args.ratings, 0)
    seeds = range(args.seeds)

    def uniform(seed):
        model = cf.CoFiToR(Uniform(cf.WeightedBPR()), Uniform(cf.PMF()), Uniform(cf.BPR()))
        return scores(model.fit(train, random_state=seed, num_threads=1), test)

    with ThreadPoolExecutor(args.seeds) as pool:
        results = {"uniform draws": list(pool.map(uniform, seeds))}
    for threads in args.threads:
        models = (cf.CoFiToR().fit(train, random_state=seed, num_threads=threads) for seed in seeds)
        results[f"default, {threads} threads"] = [scores(model, test) for model in models]
    rows = [
        [
            name,
            *(
                f"{mean:.4f} ± {sd:.4f}"
                for mean, sd in zip(np.mean(runs, 0), np.std(runs, 0, ddof=1), strict=True)
            ),
        ]
        for name, runs in results.items()
    ]
    print(markdown(["Order", "E", "S", "P", "E,S", "CoFiToR"], rows))


if __name__ == "__main__":
    main()

"""Each peer's speed at the same job. Rates leave out loading and set-up."""

import re
import subprocess
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
from common import matrix

from cofitor.throughput import timed

LEARNING_RATE = REGULARIZATION = 0.01


def rate_from_marks(marks, steps_per_epoch):
    """`marks` holds the time at the end of each epoch; the first epoch is a warm-up."""
    return steps_per_epoch * (len(marks) - 1) / (marks[-1] - marks[0])


class Libmf:
    def __init__(self, program, ratings, folder):
        self.program, self.folder, self.steps = program, folder, len(ratings)
        columns = {"user": ratings.user_indices(), "item": ratings.item_indices}
        options = pa.csv.WriteOptions(include_header=False, delimiter=" ")
        for name, values in (("bpr", np.ones(len(ratings))), ("pmf", ratings.scale.to_stars(ratings.values))):
            pa.csv.write_csv(pa.table(columns | {"value": values}), folder / name, options)

    def rate(self, task, factors, threads, seconds):
        """Times the lines that it prints after each epoch, and stops it before it writes a model."""
        loss = {"bpr": 10, "pmf": 0}[task]
        options = f"-f {loss} -k {factors} -s {threads} -t 100000 -l2 {REGULARIZATION} -r {LEARNING_RATE}"
        command = [self.program, *options.split(), self.folder / task, self.folder / "model"]
        marks = []
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                if re.match(r"\s*\d+\s", line):
                    marks.append(time.perf_counter())
                    if marks[-1] - marks[0] > seconds:
                        process.kill()
                        break
        return rate_from_marks(marks, self.steps)


class Implicit:
    def __init__(self, ratings):
        self.matrix = matrix(ratings)

    def rate(self, task, factors, threads, seconds):
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        self.model = BayesianPersonalizedRanking(
            factors, LEARNING_RATE, REGULARIZATION, iterations=100_000, num_threads=threads
        )
        marks = []

        def note(epoch, elapsed, *_):
            marks.append(elapsed)
            if sum(marks) > seconds:
                raise StopIteration

        try:
            self.model.fit(self.matrix, show_progress=False, callback=note)
        except StopIteration:
            return self.matrix.nnz * len(marks) / sum(marks)

    def seconds_per_list(self, users, k):
        rows = [self.matrix[user] for user in users]
        lists = (self.model.recommend(user, row, N=k) for user, row in zip(users, rows, strict=True))
        return timed(lambda: list(lists)) / len(users)


class Cornac:
    def __init__(self, ratings):
        from cornac.data import Dataset

        users, items = len(ratings.users), len(ratings.items)
        stars = ratings.scale.to_stars(ratings.values).astype(np.float64)
        triples = (ratings.user_indices().astype(np.int64), ratings.item_indices.astype(np.int64), stars)
        self.data = Dataset(users, items, {n: n for n in range(users)}, {n: n for n in range(items)}, triples)
        self.data.matrix  # noqa: B018 (built once, outside the timing)

    def rate(self, task, factors, threads, seconds):
        from cornac.models import BPR, MF

        def fit(epochs):
            # With a seed it would drop to one thread.
            kind = {"bpr": BPR, "pmf": MF}[task]
            model = kind(
                k=factors,
                max_iter=epochs,
                learning_rate=LEARNING_RATE,
                lambda_reg=REGULARIZATION,
                num_threads=threads,
            )
            return timed(lambda: model.fit(self.data))

        set_up = min(fit(0), fit(0))
        epochs, elapsed = 1, fit(1) - set_up
        while elapsed < 0.7 * seconds:
            epochs = int(epochs * min(30, seconds / max(elapsed, 1e-9))) + 1
            elapsed = fit(epochs) - set_up
        return self.data.num_ratings * epochs / elapsed


def faiss_seconds(users, items, k, threads):
    import faiss

    faiss.omp_set_num_threads(threads)
    index = faiss.IndexFlatIP(items.shape[1])
    index.add(items)
    return timed(lambda: index.search(users, k))


def product_seconds(users, items):
    """Every score and no selection, in tiles whose output buffer is reused."""
    rows, columns = 1024, 16384
    out = np.zeros(rows * columns, np.float32)

    def multiply():
        for first_user in range(0, len(users), rows):
            for first_item in range(0, len(items), columns):
                left, right = users[first_user : first_user + rows], items[first_item : first_item + columns]
                np.matmul(left, right.T, out=out[: len(left) * len(right)].reshape(len(left), len(right)))

    return timed(multiply)

"""A CSV file to `Ratings`, against pandas' `read_csv` and `factorize` and a SciPy matrix.

python benches/reading.py [--large 100000000]

The rows, grouped by user or shuffled, have Netflix's counts of users and items and a timestamp.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from common import in_new_process, markdown
from scipy.sparse import csr_matrix

import cofitor as cf
from cofitor import arrays
from cofitor.throughput import timed

USERS, ITEMS = 480_189, 17_770


def write(path, rows, text, shuffled):
    rng = np.random.default_rng(0)
    ids = [
        pa.array([f"{letter}{n * 7919:012X}" for n in range(count)] if text else np.arange(count))
        for letter, count in (("A", USERS), ("B", ITEMS))
    ]
    with path.open("wb") as stream:
        stream.write(b"user_id,item_id,rating,timestamp\n")
        for block in arrays.blocks(rows):
            # A step that shares no factor with the count of pairs visits each at most once.
            pairs = np.arange(block.start, block.stop) * 5_273_657_861 % (USERS * ITEMS)
            if not shuffled:
                places = np.arange(block.start, block.stop)
                pairs = places * 7919 % ITEMS * USERS + places * USERS // rows
            columns = [
                ids[0].take(pairs % USERS),
                ids[1].take(pairs // USERS),
                rng.integers(1, 6, len(pairs)),
                rng.integers(10**9, 17 * 10**8, len(pairs)),
            ]
            pa.csv.write_csv(
                pa.table(columns, names=list("uirt")),
                stream,
                pa.csv.WriteOptions(include_header=False, quoting_style="none"),
            )


def with_pandas(path):
    frame = pd.read_csv(path)
    return csr_matrix(
        (frame["rating"], (pd.factorize(frame["user_id"])[0], pd.factorize(frame["item_id"])[0]))
    )


def seconds_to_read(path):
    return timed(lambda: cf.read_ratings(path))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--large", type=int, help="also read this many rows, for time a row and memory")
    args = parser.parse_args()
    table = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        for kind, shuffled in product(("integer", "text"), (False, True)):
            write(path, args.rows, kind == "text", shuffled)
            rounds = np.array([(seconds_to_read(path), timed(lambda: with_pandas(path))) for _ in range(3)])
            ours, theirs = np.median(rounds, axis=0)
            table.append(
                [
                    kind,
                    "shuffled" if shuffled else "by user",
                    f"{ours:.2f} s",
                    f"{theirs:.2f} s",
                    f"{np.median(rounds[:, 1] / rounds[:, 0]):.2f}×",
                    "",
                ]
            )
            if args.large and shuffled:
                write(path, args.large, kind == "text", shuffled)
                seconds, peak = in_new_process(seconds_to_read, path)
                table[-1][-1] = (
                    f"{seconds:.1f} s, {seconds / args.large / (ours / args.rows):.2f}× a row, {peak:.2f} GB"
                )
    print(markdown(["Ids", "Rows", "cofitor", "pandas", "Ratio", "Large"], table))


if __name__ == "__main__":
    main()

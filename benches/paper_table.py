"""Test NDCG@5 of the paper's methods with default settings.

python benches/paper_table.py RATINGS [--copies 0 1 2]
"""

import argparse

import numpy as np
from common import copy_of, markdown

import cofitor as cf


def ndcg_of_methods(train, test, threads):
    def stages(model):
        return [stage["ndcg"] for stage in cf.evaluate(model, test, num_threads=threads).stages.values()]

    cofitor = cf.CoFiToR().fit(train, num_threads=threads)
    tor_e, tor = stages(cf.ToR().fit(train, num_threads=threads))
    e, e_s, e_s_p = stages(cofitor)
    return {
        "PMF": stages(cofitor.stage("PMF"))[0],
        "BPR": stages(cofitor.stage("BPR"))[0],
        "ToR-E": tor_e,
        "ToR": tor,
        "E alone": e,
        "E,S": e_s,
        "E,P": stages(cf.CoFiToR(score=None).fit(train, num_threads=threads))[-1],
        "CoFiToR": e_s_p,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ratings")
    parser.add_argument("--copies", type=int, nargs="+", default=[0])
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    results = {}
    for copy in args.copies:
        train, _, test = copy_of(args.ratings, copy)
        results[f"copy {copy}"] = ndcg_of_methods(train, test, args.threads)
    methods = list(results[f"copy {args.copies[0]}"])
    results["mean"] = {method: np.mean([row[method] for row in results.values()]) for method in methods}
    print(
        markdown(
            ["", *methods], [[name, *(f"{x:.4f}" for x in row.values())] for name, row in results.items()]
        )
    )


if __name__ == "__main__":
    main()

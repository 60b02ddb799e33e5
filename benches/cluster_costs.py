"""Projects an epoch of `WeightedBPR` on large clusters, from costs that are measured here.

unshare -rn sh -c 'ip link set lo up && python benches/cluster_costs.py'
"""

import cProfile
import pstats
import tempfile
from pathlib import Path

import numpy as np
from cluster import local_cluster, sharded, train_stage
from common import markdown

import cofitor as cf
from cofitor import _native, model_file

ITEMS, RATINGS_PER_USER, SHARD_RATINGS = 100_000, 100, 10_000_000
NODES, RATINGS = (8, 16, 32, 64), (10**9, 10**10)
CORES, BYTES_PER_SECOND = 16, 10e9 / 8
ROW_BYTES = 4 * _native.row_stride(cf.WeightedBPR().factors)


def round_seconds(folder):
    """What a round costs two real workers with next to no steps, and groups as large as on 64 nodes."""
    from cofitor.cluster.worker import StageJob

    with sharded(cf.datasets.synthetic(100, 4 * ITEMS // 128, 10_000), folder, 2) as (workspace, _):
        short, long = (
            train_stage(StageJob(workspace, 0, cf.WeightedBPR(epochs=epochs), 0, 0, False, 2, 1))[0]
            for epochs in (100, 1100)
        )
    return (long - short) / 1000 / 4


def step_seconds(workspace, nodes):
    """(what threads can share, the rest) for each step of one worker's turn, with no peers to wait for."""
    from cofitor.cluster.worker import StageJob, Worker

    class Alone(Worker):
        def _send(self, peer, key, items, rows):
            pass

        def _receive(self, key):
            return self.held[:0], self.tables.items[: 0 if "from" in key else 1]

    worker, rounds = Alone(), []
    totals, _ = worker.load(StageJob(workspace, 0, cf.WeightedBPR(), 0, 0, False, nodes, 1), 0, 1)
    worker.begin(totals, 1, [], None)
    for epoch in range(5):
        with cProfile.Profile() as profile:
            steps, _ = worker._turn(epoch, 0, 0.01, 0.01)
        stats = pstats.Stats(profile).get_stats_profile()
        shared = sum(one.tottime for name, one in stats.func_profiles.items() if "_native" in name)
        rounds.append([shared / steps, (stats.total_tt - shared) / steps])
    return np.median(rounds, axis=0)


def main():
    with local_cluster(), tempfile.TemporaryDirectory() as folder:
        from cofitor.cluster.deals import Dealer
        from cofitor.cluster.workspace import Workspace

        each_round, workspace = round_seconds(Path(folder)), Workspace(Path(folder))
        shard = cf.datasets.synthetic(SHARD_RATINGS // RATINGS_PER_USER, ITEMS, SHARD_RATINGS)
        model_file.save_shard(shard, workspace.shard(0))
        (workspace.folder / "cofitor-job.json").touch()
        rows = []
        for nodes in NODES:
            shared, rest = step_seconds(workspace, nodes)
            row = [nodes, f"{shared * 1e9:.0f} + {rest * 1e9:.1f}"]
            for ratings in RATINGS:
                deals = Dealer(np.arange(ITEMS), ITEMS, nodes, 0).deals_per_epoch(ratings, pairwise=True)
                compute = ratings / nodes * (shared / CORES + rest)
                moving = deals * (2 * nodes * each_round + ITEMS * ROW_BYTES / BYTES_PER_SECOND)
                row += [deals, f"{compute:.2f} + {moving:.2f} = {compute + moving:.1f}"]
            rows.append(row)
    print(f"A round costs {each_round * 1e3:.1f} ms.")
    columns = [f"{label}, {ratings:.0e}" for ratings in RATINGS for label in ("Deals", "Seconds")]
    print(markdown(["Nodes", "ns a step", *columns], rows))


if __name__ == "__main__":
    main()

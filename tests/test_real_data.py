"""Runs when COFITOR_DATA names a folder of the public rating sets, with their `fold` columns."""

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import cofitor as cf


def test_cofitor_reaches_the_reference_accuracy_on_movielens_100k(real_data):
    table, scores = pq.read_table(real_data / "ml-100k.parquet"), []
    for copy in range(3):
        train = table.filter(~pc.field("fold").isin([copy, copy + 1]))
        model = cf.CoFiToR().fit(train, deterministic=True)
        stages = cf.evaluate(model, table.filter(pc.field("fold") == copy)).stages
        scores.append([stage["ndcg"] for stage in stages.values()])
    # The authors' program, as the mean of the same copies.
    assert np.mean(scores, axis=0) == pytest.approx([0.205, 0.172, 0.199], abs=0.008)


@pytest.mark.parametrize(
    ("name", "options", "users"),
    [
        ("jester-1.parquet", (), 24_983),
        ("epinions.parquet", ("--duplicates", "mean"), 22_164),
        ("ml-latest-small.csv", (), 610),
    ],
)
def test_other_sets_train_and_recommend(real_data, cli, tmp_path, name, options, users):
    cli(
        "train",
        real_data / name,
        *options,
        "--model",
        "cofitor",
        "--epochs",
        2,
        "--factors",
        8,
        "-o",
        tmp_path / "m",
    )
    cli("recommend", tmp_path / "m", "-k", 1, "-o", tmp_path / "r.parquet")
    history = cf.load(tmp_path / "m").fitted.history
    finished = (history.offsets[1:] - history.offsets[:-1] == len(history.items)).sum()
    assert len(pq.read_table(tmp_path / "r.parquet")) == users - finished

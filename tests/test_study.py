"""Tuning, comparing, and the paper's study."""

import hashlib
import io
import json
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import count, product

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import quick_cofitor, triples
from scipy import stats

import cofitor as cf
from cofitor.datasets import grouplens
from cofitor.models.training import Training
from cofitor.study import paper, statistics, tables, timed_search, tuning

GRID = {"regularization": (0.003, 0.1), "epochs": (3, 20)}


@pytest.fixture(scope="module")
def parts(ratings):
    return ratings.split(0.6, 0.2, 0.2)


@pytest.fixture
def epochs_trained(monkeypatch):
    """(stage, epoch) for each epoch that is really run."""
    done, run = [], Training._run_slices

    def counted(self, count):
        done.extend((self.recipe.name, self.slices_done + n) for n in range(count))
        run(self, count)

    monkeypatch.setattr(Training, "_run_slices", counted)
    return done


def test_tune_finds_the_best_of_every_combination_and_trains_nothing_twice(parts, epochs_trained):
    train, valid, _ = parts
    best = cf.tune(quick_cofitor(score=None), train, valid, grid=GRID, deterministic=True)
    assert len(epochs_trained) == 2 * 2 * 20
    options = list(product(*GRID.values()))
    models = [
        cf.CoFiToR(cf.WeightedBPR(12, 0.08, *e), None, cf.BPR(12, 0.05, *p)).fit(train, deterministic=True)
        for e, p in product(options, options)
    ]
    winner = max(models, key=lambda model: cf.evaluate(model, valid)["ndcg"])
    assert repr(best) == repr(winner)
    assert best.recommend().equals(winner.recommend())


def test_tune_can_choose_list_lengths_and_refuses_a_misspelt_grid(parts):
    train, valid, _ = parts
    # The second stage only does harm, so it should be given no choice.
    assert cf.tune(
        cf.Cascade([cf.EASE(), cf.PMF(2, epochs=1)]), train, valid, grid={}, list_lengths=True
    ).keep == (1,)
    with pytest.raises(cf.InputError, match="did you mean 'epochs'"):
        cf.tune(cf.BPR(), train, valid, grid={"epoch": [1]})


def test_a_timed_search_returns_its_best_trial(parts, monkeypatch):
    import optuna

    studies, create = [], optuna.create_study
    monkeypatch.setattr(optuna, "create_study", lambda **how: studies.append(create(**how)) or studies[0])
    # Each look at the clock takes a second.
    monkeypatch.setattr(timed_search, "monotonic", count().__next__)
    best = cf.tune(cf.EASE(), *parts[:2], seconds=6)
    assert len(studies[0].trials) == 6
    assert best.regularization == studies[0].best_params["0.regularization"]
    assert cf.evaluate(best, parts[1])["ndcg"] == studies[0].best_value


def test_a_missing_extra_says_what_to_install(parts, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match="pip install optuna"):
        cf.tune(cf.EASE(), *parts[:2], seconds=1)


def test_compare_equals_separate_runs_and_shares_stages(ratings, epochs_trained):
    models = {
        "full": quick_cofitor(10),
        "short": quick_cofitor(10, score=None),
        "=popular_&<b>": cf.Popular(),
    }
    found = cf.compare(models, ratings, repeats=2, deterministic=True)
    assert len(epochs_trained) == 2 * 3 * 10
    splits = [ratings.split(0.6, 0.2, 0.2, random_state=seed) for seed in (0, 1)]
    alone = [
        cf.evaluate(models["short"].fit(train, random_state=seed, deterministic=True), test)["recall"]
        for seed, (train, _, test) in enumerate(splits)
    ]
    summary = found.summary("short", "recall")
    assert (summary["mean"], summary["sd"]) == pytest.approx((np.mean(alone), np.std(alone, ddof=1)))
    assert summary["low"] < summary["mean"] < summary["high"]
    assert r"=popular\_\&\textless{}b\textgreater{}" in found.to_latex()
    assert "=popular_&amp;&lt;b&gt;" in found._repr_html_()
    assert '"\'=popular_&<b>"' in found.to_csv()
    assert [bar.get_height() for bar in found.plot().axes[0].patches] == [
        found.summary(name)["mean"] for name in models
    ]


def test_another_librarys_lists_and_the_paired_test(parts):
    train, _, test = parts

    def theirs(train):
        lists = cf.EASE().fit(train).recommend(k=8).drop_columns("rank").to_pandas().iloc[::-1]
        rated = (
            train.to_arrow()
            .to_pandas()
            .head(50)
            .rename(columns={"rating": "score"})
            .assign(score=np.float32(99))
        )
        return pa.concat_tables([pa.table(lists).select(["user_id", "item_id", "score"]), pa.table(rated)])

    found = cf.compare(
        {"ours": cf.EASE(), "theirs": theirs, "popular": cf.Popular()}, (train, test), repeats=1
    )
    assert found.summary("theirs")["mean"] == pytest.approx(found.summary("ours")["mean"], abs=1e-9)
    ndcg = found.per_user.to_pandas().pivot(index="user_id", columns="model", values="ndcg")
    [test] = found.tests(pairs=[("ours", "popular")]).to_pylist()
    assert test["p"] == pytest.approx(2 * stats.norm.sf(stats.ttest_rel(ndcg.ours, ndcg.popular).statistic))


def test_repeating_a_split_adds_no_evidence_and_holm_adjusts():
    values = np.random.default_rng(0).normal(size=40)
    assert statistics.mean_and_error(np.tile(values, 3), np.tile(np.arange(40), 3)) == pytest.approx(
        (values.mean(), stats.sem(values))
    )
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert tables.markdown([["a|b", "<i>"]]).startswith(r"| a\|b | \<i\> |")


def test_the_study_resumes_and_writes_everything(cli, ratings, tmp_path, monkeypatch, epochs_trained):
    monkeypatch.setattr(tuning, "PAPER_GRID", GRID)
    monkeypatch.setitem(paper.PUBLISHED, (300, 200), ("Some set", (0.1, 0.2, 0.3, 0.4, 0.5678)))
    pyarrow.csv.write_csv(ratings.to_arrow(), tmp_path / "r.csv")
    command = ("reproduce", tmp_path / "r.csv", "--deterministic", "--with", "popular", "-o")
    whole = cli(*command, tmp_path / "whole")
    # Three copies of four distinct stages, at two regularisations.
    assert len(epochs_trained) == 3 * 4 * 2 * 20
    assert all(text in whole for text in ("CoFiToR(E,P)", "Popular", "BPR beats PMF", "0.5678"))

    epochs_trained.clear()
    run = Training._run_slices
    with monkeypatch.context() as patch:
        patch.setattr(
            Training,
            "_run_slices",
            lambda self, count: sys.exit(1) if len(epochs_trained) == 220 else run(self, count),
        )
        with pytest.raises(AssertionError):
            cli(*command, tmp_path / "broken")
    assert cli(*command, tmp_path / "broken") == whole
    assert len(epochs_trained) == 3 * 4 * 2 * 20
    for name in ("results.md", "results.tex", "results.csv", "stages.png"):
        assert (tmp_path / "broken" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert json.loads((tmp_path / "whole" / "settings.json").read_text())["seeds"] == [0, 1, 2]
    cli(*command, tmp_path / "whole", "--seed", 1, fails="other data or settings")


def test_learning_curves_can_be_plotted(parts):
    curve = (
        cf.WeightedBPR(8, 0.2, epochs=50)
        .fit(parts[0], valid=parts[1], deterministic=True)
        .curves["WeightedBPR"]
    )
    loss, ndcg = (axes.lines[0].get_ydata() for axes in curve.plot().axes)
    assert (len(loss), len(ndcg)) == (50, 25)
    assert loss[-1] < loss[0]
    assert ndcg[-1] > ndcg[0]


def test_movielens_is_downloaded_checked_and_cached(cli, tmp_path, monkeypatch, capsys):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::10::5::978300760\n")
    for size in ("1m", "10m"):
        (tmp_path / f"ml-{size}.zip").write_bytes(content.getvalue())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(grouplens, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setitem(grouplens.MD5, "1m", hashlib.md5(content.getvalue()).hexdigest())
        monkeypatch.setenv("COFITOR_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert triples(cf.datasets.movielens("1m")) == {(1, 10, 5)}
        assert "terms of use" in capsys.readouterr().err
        with pytest.raises(cf.FileError, match="does not match its checksum"):
            cf.datasets.movielens("10m")
        server.shutdown()
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["ml-1m.zip"]
    assert json.loads(cli("inspect", "ml-1m", "--json"))["ratings"] == 1

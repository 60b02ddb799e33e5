"""Settings, learning, scales, logs and progress."""

import copy
import pickle
import sys
import types

import numpy as np
import pyarrow as pa
import pytest
from helpers import from_rows, lists_of, quick_cofitor, triples

import cofitor as cf


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cf.BPR(epochs=-1), "epochs must be at least 0"),
        (lambda: cf.BPR(epochs=True), "epochs must be a whole number"),
        (lambda: cf.PMF(factors=0), "factors must be at least 1"),
        (lambda: cf.PMF(factors=10**9), "factors must be at most 4,096"),
        (lambda: cf.PMF(decay=1.1), "decay must be at most 1"),
        (lambda: cf.WeightedBPR(learning_rate=float("nan")), "learning_rate must be a finite number"),
        (lambda: cf.WeightedBPR(learning_rate=0), "learning_rate must be above 0"),
        (lambda: cf.WeightedBPR(regularization=-1), "regularization must be at least 0"),
        (lambda: cf.WeightedBPR(regularisation=0.1), "did you mean 'regularization'"),
        (lambda: cf.BPR(positives="bought"), "positives must be one of"),
        (lambda: cf.CoFiToR(examine=cf.BPR), "not the class BPR"),
        (lambda: cf.CoFiToR(examine=None), "examine must be a model"),
        (lambda: cf.CoFiToR(score=False), "score must be a model"),
        (lambda: cf.Cascade([]), "stages must be a list"),
        (lambda: cf.Cascade([cf.BPR(), cf.PMF()], keep=(3, 2)), "keep must hold 1"),
        (lambda: cf.CoFiToR(keep=(2, 3)), "must not rise"),
        (lambda: cf.BPR().fit("unread.csv", threads=2), "did you mean 'num_threads'"),
        (lambda: cf.BPR().fit("unread.csv", num_threads=0), "num_threads must be at least 1"),
        (lambda: cf.BPR().fit("unread.csv", random_state=-1), "random_state must be at least 0"),
    ],
)
def test_a_bad_setting_is_refused_before_any_work(make, message):
    with pytest.raises(cf.CofitorError, match=message) as caught:
        make()
    assert isinstance(caught.value, ValueError)


def test_the_presets_are_the_papers_methods():
    e, s, p = "WeightedBPR({}1000)", "PMF({}100, decay=0.9)", "BPR({}1000, positives='{}')"
    shared = "factors=100, learning_rate=0.01, regularization=0.01, epochs="
    e, s, p, examined = (
        e.format(shared),
        s.format(shared),
        p.format(shared, "purchased"),
        p.format(shared, "examined"),
    )
    assert repr(cf.CoFiToR()) == f"CoFiToR(examine={e}, score={s}, purchase={p}, keep=(3, 2))"
    assert repr(cf.CoFiToR(score=None)) == f"CoFiToR(examine={e}, score=None, purchase={p}, keep=(3,))"
    assert repr(cf.ToR()) == f"ToR(examine={examined}, score={s}, keep=(3,))"


@pytest.mark.parametrize("threads", [2, 16, 64])
def test_hogwild_finds_the_planted_tastes(threads):
    train, test = cf.datasets.synthetic(2000, 500, 80_000).split(0.8, 0.2)

    def ndcg(model, threads):
        return cf.evaluate(model.fit(train, num_threads=threads), test)["ndcg"]

    alone = ndcg(cf.WeightedBPR(16, 0.1, epochs=60), 1)
    assert alone > 2 * ndcg(cf.Popular(), 1)
    assert ndcg(cf.WeightedBPR(16, 0.1, epochs=60), threads) > 0.92 * alone


@pytest.mark.parametrize("model", [cf.PMF(8, learning_rate=5), cf.WeightedBPR(8, 300, epochs=200)], ids=repr)
def test_divergence_is_an_error_that_leaves_no_broken_model(model, ratings):
    cascade = cf.Cascade([cf.Popular(), model])
    with pytest.raises(
        cf.DivergenceError, match=rf"{type(model).__name__} diverged in epoch \d+ at learning rate \d"
    ):
        cascade.fit(ratings)
    with pytest.raises(cf.NotFittedError):
        cascade.recommend()


def test_a_failed_fit_keeps_the_earlier_model_and_stages_are_never_changed(ratings):
    stage = cf.BPR(4, epochs=2)
    model = cf.Cascade([stage]).fit(ratings)
    before = model.recommend()
    with pytest.raises(cf.InputError, match=r"no purchases.*4\.75.*scale= or purchase_threshold="):
        model.fit(from_rows([(1, 1, 3), (2, 2, 4)]))
    assert model.recommend().equals(before)
    assert "fitted" not in repr(stage)


def test_errors_survive_pickling():
    for kind in (
        value
        for value in map(cf.__getattr__, cf.__all__)
        if isinstance(value, type) and issubclass(value, Exception)
    ):
        for twin in (pickle.loads(pickle.dumps(kind("why"))), copy.deepcopy(kind("why"))):
            assert (type(twin), str(twin)) == (kind, "why")


@pytest.mark.parametrize(("low", "high"), [(1, 10), (0, 100), (-10, 10)])
def test_other_scales_train_as_stars_and_predict_on_their_own_scale(ratings, low, high):
    table = ratings.to_arrow()
    rescaled = cf.Ratings.from_arrays(
        table["user_id"], table["item_id"], low + (ratings.values - 1) * (high - low) / 4
    )
    assert (rescaled.scale.low, rescaled.scale.high) == (low, high)
    stars, other = (quick_cofitor().fit(one, deterministic=True) for one in (ratings, rescaled))
    assert lists_of(other.recommend(k=3)) == lists_of(stars.recommend(k=3))
    predicted = [model.stage("PMF").predict(table["user_id"], table["item_id"]) for model in (stars, other)]
    assert predicted[1] == pytest.approx(low + (predicted[0] - 1) * (high - low) / 4, abs=1e-3)
    assert (
        np.abs(predicted[0] - ratings.values).mean()
        < 0.85 * np.abs(ratings.values - ratings.values.mean()).mean()
    )


def test_half_stars_are_used_as_they_are_and_the_threshold_is_settable():
    rows = [(1, 1, 0.5), (1, 2, 4.5), (1, 3, 5), (1, 4, 4.7)]
    ratings = from_rows(rows)
    assert ratings.scale.to_stars(ratings.values) == pytest.approx(ratings.values, abs=1e-6)
    assert ratings.purchased().tolist() == [False, False, True, False]
    assert from_rows(rows, purchase_threshold=4.7).purchased().tolist() == [False, False, True, True]


RATED = [("ann", "x", 5), ("ann", "y", 1), ("bob", "x", 5), ("cy", "z", 3)]


def log(*pairs):
    return pa.table(list(zip(*pairs, strict=True)), names=["user", "item"])


def test_views_join_the_first_stage_only_and_are_hidden():
    model = cf.ToR(cf.BPR(2, epochs=3, positives="examined"), cf.PMF(2, epochs=3))
    model.fit(from_rows(RATED), examinations=log(("bob", "y"), ("bob", "y"), ("ann", "x"), ("dee", "w")))
    assert {name: curve.steps.tolist() for name, curve in model.curves.items()} == {
        "BPR": [6] * 3,
        "PMF": [4] * 3,
    }
    assert {user: set(items) for user, items in lists_of(model.recommend(["bob", "dee"])).items()} == {
        "bob": {"z", "w"},
        "dee": {"x", "y", "z"},
    }
    assert ("ann", "x", 5) in triples(model.fitted.history)


def test_real_purchases_replace_the_top_ratings_in_training_and_evaluation(tmp_path):
    cf.Popular().fit(from_rows(RATED), purchases=log(("ann", "y"), ("dee", "y"))).save(tmp_path / "m")
    model = cf.load(tmp_path / "m")
    assert [item for item, _ in model.recommend_one("cy")] == ["y", "x"]
    test = from_rows([("cy", "x", 5)])
    assert cf.evaluate(model, test, k=1, purchases=log(("cy", "y")))["ndcg"] == 1
    with pytest.warns(cf.CofitorWarning, match="give purchases="):
        assert cf.evaluate(model, test, k=1)["ndcg"] == 0


def test_progress_shows_a_rate_and_the_time_left_only_when_wanted(ratings, capsys):
    cf.BPR(2, epochs=3).fit(ratings).recommend()
    assert capsys.readouterr().err == ""
    cf.BPR(2, epochs=3).fit(ratings, progress=True).recommend(progress=True)
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("BPR: 100%", "<00:00", "steps/s", "Ranking: 100%", "users/s"))


def test_progress_shows_unasked_in_a_notebook(ratings, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    monkeypatch.setattr("cofitor.progress.DELAY", 0)
    cf.BPR(2, epochs=3).fit(ratings)
    assert "steps/s" in capsys.readouterr().err

"""`Blend`, `Auto`, stages of the user's own, and training by validation."""

from dataclasses import replace

import numpy as np
import pytest
import reference
from helpers import from_rows, lists_of, quick_cofitor, triples
from hypothesis import given
from hypothesis import strategies as st

import cofitor as cf
from cofitor import _native
from cofitor.cpu import BACKENDS, Cpu
from cofitor.models.blend_weights import _Softmax
from cofitor.ranking.ranker import best_of


@pytest.fixture(scope="module")
def parts():
    return cf.datasets.synthetic(1200, 300, 48_000).split(0.6, 0.2, 0.2)


@pytest.fixture(scope="module")
def auto(parts):
    return cf.Auto().fit(parts[0], valid=parts[1], deterministic=True)


class Knows(cf.Stage):
    """Adds `sign` to the score of each purchase in `ratings`, on top of noise."""

    def __init__(self, *ratings, sign=1):
        self.bought, self.sign = {row[:2] for part in ratings for row in triples(part) if row[2] == 5}, sign

    def learn(self, ratings):
        known = np.array(
            [
                [(user, item) in self.bought for item in ratings.items.as_list]
                for user in ratings.users.as_list
            ]
        )
        scores = self.sign * known + np.random.default_rng(0).normal(0, 0.5, known.shape)
        return lambda users, items: scores[users, items]


def ndcg(model, test):
    return cf.evaluate(model, test)["ndcg"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_blend_learns_to_use_a_stage_of_the_users_own(parts, sign):
    train, valid, test = parts
    blend = cf.Blend([cf.EASE(), Knows(valid, test, sign=sign)]).fit(train, valid=valid)
    assert ndcg(blend, test) > 1.3 * max(ndcg(blend.stage(0), test), ndcg(blend.stage("Knows"), test))
    assert blend.choices["stages"]["Knows"]["weight"] > 0.25


def test_a_stage_of_noise_gets_little_weight(parts):
    blend = cf.Blend([cf.EASE(), Knows()]).fit(parts[0], valid=parts[1])
    assert blend.choices["stages"]["Knows"]["weight"] < 0.15
    assert ndcg(blend, parts[2]) > 0.97 * ndcg(blend.stage(0), parts[2])


def test_a_blend_that_loses_to_a_stage_gives_way_to_it(parts, monkeypatch):
    from cofitor.models import blend, blend_weights

    monkeypatch.setattr(
        blend, "fit_weights", lambda *_: blend_weights.Solution(-blend_weights.only_stage(0, 2), 0)
    )
    model = cf.Blend([cf.Popular(), cf.EASE()], wide=300).fit(parts[0], valid=parts[1])
    assert ndcg(model, parts[2]) == pytest.approx(ndcg(model.stage("EASE"), parts[2]), abs=1e-3)
    assert model.choices["stages"]["EASE"]["weight"] == 1


def test_a_stages_bad_scores_are_refused(ratings):
    class Broken(cf.Stage):
        def learn(self, ratings):
            return lambda users, items: np.full(items.shape, np.nan)

    with pytest.raises(cf.InputError, match="Broken must give a finite score"):
        Broken().fit(ratings).recommend()


def test_the_blends_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 30, 8)).astype(np.float32)
    scores[:, :5, 6:] = np.nan
    traits, hits = rng.normal(size=(30, 3)).astype(np.float32), np.arange(8) < rng.integers(1, 4, (30, 1))
    problem = _Softmax(scores, traits, hits, Cpu.choose(1))
    weights = rng.normal(0, 0.2, 12)
    slopes = [
        (problem.evaluate(weights + step)[0] - problem.evaluate(weights - step)[0]) / 0.02
        for step in 0.01 * np.eye(12)
    ]
    assert problem.evaluate(weights)[1] == pytest.approx(slopes, abs=2e-3)


def test_auto_beats_the_cascade_and_each_of_its_stages(parts, auto):
    train, _, test = parts
    rivals = [auto.stage(at) for at in range(len(auto.choices["stages"]))] + [
        quick_cofitor(100).fit(train, deterministic=True)
    ]
    assert ndcg(auto, test) > max(ndcg(rival, test) for rival in rivals)


def test_auto_says_what_it_chose(parts, auto):
    choices, report = auto.choices, cf.evaluate(auto, parts[1])
    for name, stage in choices["stages"].items():
        assert stage["ndcg"] == pytest.approx(report.stages[name]["ndcg"])
        assert repr(stage["model"]) in repr(choices)
    assert sum(stage["weight"] for stage in choices["stages"].values()) == pytest.approx(1)
    bought = [row for row in triples(parts[1]) if row[2] == 5 and row[0] in parts[0].users.as_list]
    wide = lists_of(auto.stage(0).recommend(k=choices["wide"]))
    assert choices["recall"] == pytest.approx(np.mean([item in wide[user] for user, item, _ in bought]))


def test_validation_data_is_never_trained_on_and_held_out_data_is(parts, auto):
    first = auto.choices["stages"][auto.stage_names[0]]["model"]
    alone = first.fit(parts[0], deterministic=True)
    assert auto.stage(0).recommend().equals(alone.recommend())
    blend = cf.Blend([cf.EASE(), cf.Popular()]).fit(parts[0])
    assert blend.choices["users"] > 100
    assert blend.stage(0).recommend().equals(cf.EASE().fit(parts[0]).recommend())


def test_auto_copes_with_no_purchases(parts):
    train, _, test = parts
    model = cf.Auto().fit(replace(train, values=np.minimum(train.values, 4)), deterministic=True)
    assert model.choices["users"] > 100
    assert ndcg(model, test) > 1.5 * ndcg(cf.Popular().fit(train), test)


def test_validation_data_with_no_purchase_is_refused(ratings):
    with pytest.raises(cf.InputError, match="1 have no training rating"):
        cf.Auto().fit(ratings, valid=from_rows([(9999, 1, 5)]))


def test_early_stopping_keeps_the_best_epoch(parts, tmp_path):
    train, valid, _ = parts
    settings = {"factors": 64, "learning_rate": 0.5, "regularization": 0}
    for _ in ("fresh", "resumed"):
        model = cf.WeightedBPR(**settings, epochs=500, patience=6).fit(
            train, valid=valid, deterministic=True, checkpoint=tmp_path / "c"
        )
        curve = model.curves["WeightedBPR"]
        best = np.nanargmax(curve.ndcg) + 1
        assert len(curve.loss) == best + 6 < 500
        assert ndcg(model, valid) == curve.ndcg[best - 1]
    assert model.recommend().equals(
        cf.WeightedBPR(**settings, epochs=best).fit(train, deterministic=True).recommend()
    )
    with pytest.raises(cf.InputError, match="needs valid="):
        cf.BPR(patience=3).fit(train)


def test_auto_keeps_factors_that_tell_items_apart():
    """On these ratings the blend alone would choose a regularisation that leaves only popularity."""
    train, test = cf.datasets.synthetic(1000, 500, 60_000).split(0.8, 0.2)
    model = cf.Auto().fit(train, deterministic=True)
    report = cf.evaluate(model.stage("WeightedBPR"), test)
    assert report["ndcg"] > 1.5 * report.baseline["ndcg"]
    assert model.similar_items(1)[-1][1] < 0.9


@pytest.mark.parametrize("backend", BACKENDS)
@given(users=st.integers(1, 90), places=st.integers(1, 70), size=st.sampled_from([1e-6, 1, 1e6]))
def test_the_blend_matches_the_reference(backend, users, places, size):
    rng, cpu = np.random.default_rng([users, places]), Cpu(backend, 2)
    scores, wide = (rng.normal(size, size, (3, users, width)).astype(np.float32) for width in (places, 20))
    scores[:, ::2, -1] = wide[:, ::3, 15:] = np.nan
    traits, weights = (
        rng.normal(size=(users, 3)).astype(np.float32),
        rng.normal(size=(3, 6)).astype(np.float32),
    )
    weights[:, 0] /= size
    expected = np.concatenate(
        [
            np.stack(list(map(reference.blend_features, *rows, traits)), 1)
            for rows in zip(scores, wide, strict=True)
        ]
    )
    found = _native.blend_features((scores, wide, traits), cpu)
    units = np.tile([size, 1, 1, 1, 1, 1], 3)[:, None, None]
    np.testing.assert_allclose(found / units, expected / units, atol=1e-5)
    blended = _native.blend((scores, wide, traits), weights, cpu)
    np.testing.assert_allclose(blended, np.einsum("f,fup->up", weights.ravel(), expected), atol=1e-4)


@given(users=st.integers(0, 90), places=st.integers(0, 70), k=st.integers(1, 80))
def test_the_best_of_given_scores_keep_their_order_in_a_tie(users, places, k):
    rng = np.random.default_rng([users, places, k])
    items, scores = rng.integers(-1, 5, (users, places), np.int32), rng.integers(-2, 3, (users, places))
    found = best_of(items, scores.astype(np.float32), k, Cpu.choose(2))
    assert found.items.shape == (users, min(k, places))
    for row, own, best in zip(items, scores, found.items, strict=True):
        kept = row[reference.top_n(own, np.flatnonzero(row >= 0), k)].tolist()
        assert best.tolist() == kept + [-1] * (len(best) - len(kept))

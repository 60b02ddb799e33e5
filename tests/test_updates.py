"""Every back end applies the same steps as the reference, and so does the code that `fit` runs."""

from functools import partial

import numpy as np
import pytest
import reference
from helpers import FACTORS, random_parameters, to_parameters, to_tables, unpack
from hypothesis import given, settings
from hypothesis import strategies as st

import cofitor as cf
from cofitor import _native
from cofitor.cpu import BACKENDS, Cpu
from cofitor.models.run import Run


def assert_tables_match(tables, expected):
    # Whole rows, so the constant ones and the zero padding are checked too.
    for found, wanted in zip(tables[:2], to_tables(expected)[:2], strict=True):
        np.testing.assert_allclose(found, wanted, rtol=2e-4, atol=2e-5)
        assert (found[:, 2 + tables[2] :] == 0).all()


@st.composite
def step_lists(draw):
    # Few rows make nearly every step repeat one; many rows make few do so.
    users, items = draw(st.sampled_from([1, 3, 60])), draw(st.sampled_from([2, 5, 200]))
    rng, count = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(0, 70))
    item = rng.integers(0, items, count)
    values = rng.uniform(0.03, 1, count).astype(np.float32).view(np.int32)
    columns = [rng.integers(0, users, count), item, (item + rng.integers(1, items, count)) % items, values]
    return random_parameters(rng, users, items, draw(st.sampled_from(FACTORS))), np.column_stack(
        columns
    ).astype(np.int32)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("pairwise", [True, False])
@settings(max_examples=150)
@given(case=step_lists(), gamma=st.floats(0.005, 0.05), alpha=st.floats(0, 0.5))
def test_a_back_end_replays_steps_like_the_reference(backend, pairwise, case, gamma, alpha):
    expected, steps = case
    expected.user_bias *= not pairwise
    tables = to_tables(expected)
    loss = _native.apply_steps(
        steps, tables, pairwise=pairwise, learning_rate=gamma, regularization=alpha, backend=backend
    )
    assert loss == pytest.approx(
        reference.replay(expected, unpack(steps), pairwise, gamma, alpha), rel=2e-3, abs=1e-5
    )
    assert_tables_match(tables, expected)


def check_fit_against_reference(model, ratings, backend, seed, threads):
    start = model._training(ratings, Run(seed, Cpu(backend, 1), deterministic=True, progress=False))
    expected = to_parameters(start.live.users, start.live.items, model.factors)
    pairwise, losses = not isinstance(model, cf.PMF), []
    for epoch in range(model.epochs):
        steps = [
            step
            for index in range(start.trainer.slices_per_epoch)
            for step in unpack(start.trainer.steps(epoch, index))
        ]
        linear = pairwise and model.schedule == "linear"
        gamma = model.learning_rate * (1 - linear * epoch / model.epochs if pairwise else model.decay**epoch)
        losses.append(
            reference.replay(expected, steps, pairwise, gamma, model.regularization) / (len(steps) or np.nan)
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COFITOR_BACKEND", backend)
        fitted = model.fit(
            ratings, random_state=seed, num_threads=threads, deterministic=threads > 1
        ).fitted.ranker
    assert_tables_match((fitted.users, fitted.items, model.factors), expected)
    assert fitted.curve.loss == pytest.approx(losses, rel=2e-3, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [cf.WeightedBPR, cf.PMF, cf.BPR, partial(cf.BPR, schedule="linear")])
@settings(max_examples=12)
@given(factors=st.sampled_from(FACTORS), seed=st.integers(0, 2**32), users=st.integers(8, 20))
def test_fit_applies_its_draws_like_the_reference(backend, kind, factors, seed, users):
    ratings = cf.datasets.synthetic(users, 15, 7 * users, random_state=seed)
    check_fit_against_reference(kind(factors, 0.2, 0.03, epochs=4), ratings, backend, seed, threads=1)


@pytest.mark.parametrize("kind", [cf.WeightedBPR, cf.PMF])
@pytest.mark.parametrize("items", [100, 3000], ids=["packed", "in place"])
def test_fit_matches_the_reference_across_slices_shards_and_blocks(kind, items):
    ratings = cf.datasets.synthetic(1500, items, 36_000)
    check_fit_against_reference(kind(5, 0.05, epochs=1), ratings, BACKENDS[0], seed=1, threads=3)


def test_training_starts_from_the_documented_values(ratings):
    stars = np.full((len(ratings.users), len(ratings.items)), np.nan)
    stars[ratings.user_indices(), ratings.item_indices] = ratings.values

    def start(kind):
        ranker = kind(epochs=0).fit(ratings).fitted.ranker
        return to_parameters(ranker.users, ranker.items, 100), ranker.intercept

    for kind, positive in ((cf.WeightedBPR, stars > 0), (cf.BPR, stars == 5)):
        p, _ = start(kind)
        assert p.item_bias == pytest.approx(positive.mean(axis=0) - positive.mean(), abs=1e-6)
    p, mean = start(cf.PMF)
    assert mean == pytest.approx(np.nanmean(stars))
    assert p.user_bias == pytest.approx(np.nanmean(stars, axis=1) - mean, abs=1e-5)
    assert p.item_bias == pytest.approx(np.nanmean(stars, axis=0) - mean, abs=1e-5)
    for table in (p.U, p.V):
        assert np.quantile(table, [0, 0.25, 0.5, 1]) == pytest.approx([-0.005, -0.0025, 0, 0.005], abs=1.5e-4)


@pytest.mark.parametrize("step", [(2, 0, 1), (0, 3, 1), (0, 0, 3), (-1, 0, 1)])
@pytest.mark.parametrize("count", [1, 16])
def test_a_rust_panic_is_an_ordinary_exception(step, count):
    tables = to_tables(random_parameters(np.random.default_rng(0), 2, 3, 4))
    steps = np.array([[*step, 0]] * count, np.int32)
    with pytest.raises(RuntimeError, match="row that does not exist"):
        _native.apply_steps(
            steps, tables, pairwise=True, learning_rate=0.1, regularization=0, backend=BACKENDS[0]
        )

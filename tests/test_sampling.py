"""The steps that training draws are valid, and distributed as the method says."""

import numpy as np
import pytest
import reference
from helpers import from_rows, unpack
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cofitor as cf
from cofitor.cpu import Cpu
from cofitor.models.run import Run


def epochs_of(model, ratings, epochs=1, threads=1, seed=0):
    trainer = model._training(ratings, Run(seed, Cpu.choose(threads), False, False)).trainer
    slices = range(trainer.slices_per_epoch)
    return [np.concatenate([trainer.steps(epoch, index) for index in slices]) for epoch in range(epochs)]


def dense(ratings):
    stars = np.zeros((len(ratings.users), len(ratings.items)))
    stars[ratings.user_indices(), ratings.item_indices] = ratings.values
    return stars


@pytest.mark.parametrize(
    "model", [cf.WeightedBPR(2), cf.BPR(2), cf.BPR(2, positives="examined")], ids=["E", "P", "ToR"]
)
@given(
    users=st.integers(5, 30), items=st.integers(5, 30), density=st.floats(0.3, 1), seed=st.integers(0, 999)
)
def test_each_positive_is_drawn_once_with_a_true_negative(model, users, items, density, seed):
    ratings = cf.datasets.synthetic(users, items, int(users * items * density), seed)
    stars = dense(ratings)
    positive = stars == 5 if model.settings.get("positives") == "purchased" else stars > 0
    occurs = positive.any(axis=0)
    steps = unpack(epochs_of(model, ratings, seed=seed)[0])
    has_negative = (occurs & ~positive).any(axis=1)
    assert sorted((u, i) for u, i, _, _ in steps) == list(
        map(tuple, np.argwhere(positive & has_negative[:, None]).tolist())
    )
    for user, item, negative, weight in steps:
        assert occurs[negative]
        assert not positive[user, negative]
        weighted = isinstance(model, cf.WeightedBPR)
        assert weight == pytest.approx(reference.rating_weight(stars[user, item]) if weighted else 1)


@pytest.mark.parametrize("threads", [1, 2, 64])
def test_a_large_epoch_has_every_record_once(threads):
    ratings = cf.datasets.synthetic(4000, 900, 300_000)
    stars = dense(ratings)
    for model in (cf.PMF(2), cf.WeightedBPR(2)):
        [steps] = epochs_of(model, ratings, threads=threads)
        seen = np.zeros(stars.shape, int)
        np.add.at(seen, (steps[:, 0], steps[:, 1]), 1)
        # A step is skipped only for a user who has a whole block, and so most of the catalogue.
        sparse = (stars > 0).mean(axis=1) < 0.6
        assert (seen <= (stars > 0)).all()
        assert (seen == (stars > 0))[sparse].all()
        assert len(steps) > 0.98 * len(ratings)
        if isinstance(model, cf.PMF):
            assert len(steps) == len(ratings)
            assert steps[:, 3].view(np.float32) == pytest.approx(
                stars[steps[:, 0], steps[:, 1]] - ratings.values.mean(), abs=1e-5
            )
        else:
            assert (stars[steps[:, 0], steps[:, 2]] == 0).all()


def test_negatives_are_uniform_over_what_the_user_lacks():
    ratings = cf.datasets.synthetic(600, 120, 14_000)
    positive = dense(ratings) > 0
    steps = np.concatenate(epochs_of(cf.WeightedBPR(2), ratings, epochs=600))
    by_activity = np.argsort(positive.sum(axis=1))
    nearly_all = [user for user in by_activity if 60 < positive[user].sum() < 100][-1]
    for user in (by_activity[60], by_activity[300], by_activity[500], nearly_all):
        own = steps[steps[:, 0] == user]
        # One positive at a time, whose draws in different epochs are independent.
        for item in np.flatnonzero(positive[user])[[0, -1]]:
            counts = np.bincount(own[own[:, 1] == item, 2], minlength=120)
            assert counts.sum() > 590
            assert stats.chisquare(counts[~positive[user]]).pvalue > 1e-3


def test_the_order_of_users_changes_and_ignores_their_ids():
    ratings = cf.datasets.synthetic(3000, 400, 60_000)
    places = []
    for steps in epochs_of(cf.PMF(2), ratings, epochs=20):
        places.append(np.bincount(steps[:, 0], np.linspace(0, 1, len(steps))) / np.bincount(steps[:, 0]))
    assert abs(np.corrcoef(np.mean(places, axis=0), np.arange(3000))[0, 1]) < 0.25
    assert np.std(places, axis=0).min() > 0.1


def test_users_who_rated_everything_or_nearly_do_not_stall_training():
    rows = [(user, item, 5) for user, count in (("all", 5000), ("nearly", 4999)) for item in range(count)]
    model = cf.WeightedBPR(2, epochs=20).fit(from_rows(rows))
    assert 0 < model.curves["WeightedBPR"].steps.max() <= 4999
    assert model.recommend_one("all") == []
    assert [item for item, _ in model.recommend_one("nearly")] == [4999]


def test_popular_negatives_are_drawn_in_step_with_a_power_of_their_count():
    ratings = cf.datasets.synthetic(400, 40, 2000)
    positive = dense(ratings) > 0
    steps = np.concatenate(epochs_of(cf.WeightedBPR(2, negative_popularity=0.5), ratings, epochs=100))
    assert not positive[steps[:, 0], steps[:, 2]].any()
    chances = ~positive * np.sqrt(positive.sum(axis=0))
    expected = 100 * positive.sum(axis=1) @ (chances / np.maximum(chances.sum(axis=1, keepdims=True), 1))
    # Chances are rounded to whole tickets, about four an item.
    assert np.bincount(steps[:, 2]) == pytest.approx(expected, rel=0.2)
    assert np.corrcoef(np.bincount(steps[:, 2]), expected)[0, 1] > 0.8

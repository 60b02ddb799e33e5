import numpy as np
import pytest
import reference
from helpers import from_rows, lists_of
from hypothesis import given
from hypothesis import strategies as st

import cofitor as cf


def stars_of(ratings):
    stars = np.zeros((len(ratings.users), len(ratings.items)))
    stars[ratings.user_indices(), ratings.item_indices] = ratings.values
    return stars


def all_scores(model, ratings):
    users, items = np.meshgrid(ratings.users.as_list, ratings.items.as_list, indexing="ij")
    return model.predict(users.ravel(), items.ravel()).reshape(users.shape)


VIEWS = {
    "weighted": reference.rating_weight,
    "examined": lambda stars: 1.0 * (stars > 0),
    "purchased": lambda stars: 1.0 * (stars == 5),
    "deviation": lambda stars: (
        (stars > 0) * (stars - (stars.sum(1, keepdims=True) + 3) / ((stars > 0).sum(1, keepdims=True) + 1))
    ),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("popularity_ridge", "damping"), [(0, 0), (0.7, 0.5)])
def test_scores_equal_one_ridge_regression_for_each_item(ratings, view, popularity_ridge, damping):
    stars = stars_of(ratings)
    x = VIEWS[view](stars)
    counts = ((stars == 5) if view == "purchased" else (stars > 0)).sum(axis=1)
    weights = np.maximum(counts, 1.0) ** -damping
    weights *= counts.sum() / (weights @ counts)
    model = cf.EASE(20, view, popularity_ridge, damping).fit(ratings)
    assert all_scores(model, ratings) == pytest.approx(
        x @ reference.ease(x, weights, 20, popularity_ridge), abs=2e-4
    )


def test_pruning_keeps_each_items_largest_weights(ratings):
    x = reference.rating_weight(stars_of(ratings))
    full = reference.ease(x, np.ones(len(x)), 20, 0)
    kept = cf.EASE(20, neighbours=10).fit(ratings).fitted.ranker.weights
    assert np.diff(kept.offsets).max() == 10
    assert np.sort(np.abs(kept.values.reshape(-1, 10))) == pytest.approx(
        np.sort(np.abs(full))[:, -10:], abs=1e-5
    )


@given(
    seed=st.integers(0, 99),
    neighbours=st.sampled_from([1, 3, 99]),
    max_items=st.sampled_from([1, 9, 99]),
    k=st.sampled_from([2, 30]),
)
def test_top_n_equals_a_full_sort(seed, neighbours, max_items, k):
    ratings = cf.datasets.synthetic(15, 40, 90, seed)
    model = cf.EASE(1, "deviation", max_items=max_items, neighbours=neighbours).fit(ratings)
    lists = lists_of(model.recommend(k=k))
    for user, scores, stars in zip(
        ratings.users.as_list, all_scores(model, ratings), stars_of(ratings), strict=True
    ):
        assert lists[user] == [item + 1 for item in reference.top_n(scores, np.flatnonzero(stars == 0), k)]


def test_items_beyond_the_limit_are_recommended_and_inform_recommendations():
    rows = [(user, item, 5) for user in range(10) for item in ("hit", "smash")]
    rows += [(user, item, 5) for user in (20, 21) for item in ("rare", "rarer")] + [
        (22, "rare", 5),
        (23, "lone", 5),
    ]
    model = cf.EASE(1, max_items=2).fit(from_rows([*rows, (0, "odd", 5), (1, "odd", 5)]))
    assert [model.recommend_one(user, 1)[0][0] for user in (22, 2, 23)] == ["rarer", "odd", "hit"]

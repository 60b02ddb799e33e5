"""Requests by id: unknown ids, filters and limits."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import from_rows, lists_of

import cofitor as cf

ROWS = [("a", 1, 5), ("a", 2, 3), ("b", 1, 5), ("b", 3, 5), ("c", 2, 1), ("c", 4, 2), ("7", 2, 2)]


@pytest.fixture(scope="module")
def popular():
    return cf.Popular().fit(from_rows(ROWS))


def test_popular_counts_purchases_and_then_ratings(popular):
    assert [item for item, _ in popular.recommend_one("nobody", unknown="popular")] == [1, 3, 2, 4]
    assert cf.Popular("examined").fit(from_rows(ROWS)).recommend_one("b") == [(2, 3), (4, 1)]


def test_an_unknown_user_is_named(popular):
    for ask in (
        lambda: popular.recommend_one("zed"),
        lambda: popular.recommend(["a", "zed"]),
        lambda: popular.predict("zed", 1),
    ):
        with pytest.raises(KeyError, match=r"^unknown user 'zed'") as caught:
            ask()
        assert isinstance(caught.value, cf.CofitorError)
    with pytest.raises(cf.UnknownIdError, match="unknown item 99"):
        popular.predict("a", [1, 99])


def test_an_id_of_the_wrong_type_is_pointed_out(popular):
    for ask in (lambda: popular.recommend_one(7), lambda: popular.recommend([7], unknown="popular")):
        with pytest.raises(cf.UnknownIdError, match="unknown user 7, but '7' exists"):
            ask()
    # Passing over these would silently list an item that was denied.
    with pytest.raises(cf.UnknownIdError, match="unknown item '3', but 3 exists"):
        popular.recommend_one("a", exclude_items=["3"])


def test_the_fallback_is_flagged_and_obeys_the_filters(popular):
    table = popular.recommend(["new", "b"], k=2, exclude_items=[1], unknown="popular")
    assert lists_of(table) == {"new": [3, 2], "b": [2, 4]}
    assert table["fallback"].to_pylist() == [True, True, False, False]
    assert isinstance(popular.recommend_one("new", unknown="popular"), cf.Fallback)
    assert not isinstance(popular.recommend_one("b", unknown="popular"), cf.Fallback)


def test_filters_apply_before_the_first_cut(model):
    worst = [item for item, _ in model.stage(0).recommend_one(1, k=999)[-5:]]
    assert {item for item, _ in model.recommend_one(1, k=5, items=worst)} == set(worst)


def test_a_user_with_nothing_left_gets_no_rows_and_the_batch_goes_on(popular):
    assert lists_of(popular.recommend(["a", "b", "c"], items=[1, 2])) == {"b": [2], "c": [1]}
    assert popular.recommend([]).schema == popular.recommend(items=[]).schema == popular.recommend().schema


@pytest.mark.parametrize(
    "kind", [list, tuple, set, iter, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array]
)
def test_ids_come_in_any_collection(popular, kind):
    assert lists_of(popular.recommend(kind(["a"]), items=kind([3, 4]), exclude_items=kind([3]))) == {"a": [4]}
    assert popular.recommend_one(np.str_("a"), items=np.int32(4)) == popular.recommend_one(
        "a", exclude_items=3
    )


def test_a_user_with_no_purchases_keeps_the_order_before_the_purchase_stage(model, ratings):
    bought = np.bincount(ratings.user_indices(), ratings.purchased()) > 0
    user = ratings.users.as_list[np.argmin(bought)]
    without = cf.Cascade([model.examine, model.score]).fit(ratings, deterministic=True)
    assert model.recommend_one(user) == without.recommend_one(user)


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 2.5}, TypeError, "k must be a whole number"),
        ({"k": 10**12}, cf.LimitError, "k must be at most"),
        ({"unknown": "skip"}, ValueError, "unknown must be one of"),
        ({"exclude_item": [1]}, TypeError, "no option 'exclude_item'; did you mean 'exclude_items'"),
        ({"items": [1, None]}, ValueError, "missing value"),
        ({"items": [1, "a"]}, TypeError, "single type"),
        ({"items": [1.5]}, ValueError, "integers or text"),
    ],
)
def test_bad_requests(popular, request_, error, message):
    for ask in (popular.recommend, popular.recommend_one):
        with pytest.raises(error, match=message) as caught:
            ask("a", **request_)
        assert isinstance(caught.value, cf.CofitorError)


def test_memory_follows_the_output_and_an_absurd_table_is_refused():
    model = cf.Popular().fit(cf.datasets.synthetic(50_000, 50_000, 200_000))
    tracemalloc.start()
    assert len(model.recommend(k=2)) == 100_000
    with pytest.raises(cf.LimitError, match="use recommend_batches"):
        model.recommend(k=50_000)
    assert tracemalloc.get_traced_memory()[1] < 20e6
    tracemalloc.stop()

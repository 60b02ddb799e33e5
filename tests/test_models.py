"""The contract that every model keeps."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from helpers import from_rows, lists_of, quick_cofitor, rated_by
from hypothesis import given, settings
from hypothesis import strategies as st

import cofitor as cf

MODELS = {
    "WeightedBPR": cf.WeightedBPR(8, 0.1, epochs=40),
    "PMF": cf.PMF(8, epochs=10),
    "BPR": cf.BPR(8, 0.05, epochs=40),
    "Popular": cf.Popular(),
    "CoFiToR": quick_cofitor(),
    "CoFiToR(E,P)": quick_cofitor(score=None),
    "ToR": cf.ToR(cf.BPR(8, 0.05, epochs=20, positives="examined"), cf.PMF(8, epochs=10)),
    "EASE": cf.EASE(20, max_items=150, neighbours=40),
    "Blend": cf.Blend([cf.BPR(8, epochs=5), cf.EASE(), cf.PMF(4, epochs=3)], wide=20),
    "Auto": cf.Auto(),
    "nested": cf.Cascade([cf.Popular("examined"), quick_cofitor(5), cf.Popular()], keep=(7.5, 1)),
}


@pytest.fixture(scope="module")
def shop(ratings):
    table = ratings.to_arrow()
    users, items = (
        [f"{letter}{number}" for number in table[name].to_pylist()]
        for letter, name in (("u", "user_id"), ("0", "item_id"))
    )
    return cf.Ratings.from_arrays(users, items, table["rating"])


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, shop):
    return replace(MODELS[request.param]).fit(shop, deterministic=True)


@pytest.fixture(scope="module")
def rated(shop):
    return rated_by(shop)


ITEMS = st.none() | st.lists(st.integers(1, 220).map("0{}".format), max_size=40)


@settings(max_examples=25)
@given(
    numbers=st.lists(st.integers(1, 300), unique=True, max_size=6),
    k=st.sampled_from([1, 3, 10, 999]),
    allow=ITEMS,
    deny=ITEMS,
)
def test_any_list_obeys_the_contract(fitted, shop, rated, numbers, k, allow, deny):
    users = [f"u{number}" for number in numbers]
    table = fitted.recommend(users, k, allow, deny)
    assert table.column_names == ["user_id", "item_id", "rank", "score"]
    known = set(shop.items.as_list)
    for user in users:
        eligible = (known if allow is None else known & set(allow)) - set(deny or ()) - rated[user]
        rows = [row for row in table.to_pylist() if row["user_id"] == user]
        items, scores = [row["item_id"] for row in rows], [row["score"] for row in rows]
        assert len(set(items)) == len(items) == min(k, len(eligible))
        assert set(items) <= eligible
        assert [row["rank"] for row in rows] == list(range(1, len(rows) + 1))
        assert scores == sorted(scores, reverse=True)
        assert fitted.recommend_one(user, k, allow, deny) == list(zip(items, scores, strict=True))


def test_predict_gives_the_scores_of_the_lists(fitted):
    table = fitted.recommend(k=3)
    assert fitted.predict(table["user_id"], table["item_id"]).tolist() == table["score"].to_pylist()


def test_lists_do_not_depend_on_threads_or_batches(fitted, monkeypatch):
    whole = fitted.recommend(num_threads=1)
    monkeypatch.setattr("cofitor.recommending.PLACES_PER_BATCH", 700)
    batches = list(fitted.recommend_batches(num_threads=3))
    assert len(batches) > 1
    assert pa.Table.from_batches(batches).equals(whole)


def test_a_model_survives_saving_pickling_and_copying(fitted, tmp_path):
    expected = fitted.recommend()
    fitted.save(tmp_path / "m")
    mapped = cf.load(tmp_path / "m", mmap=True)
    for twin in (cf.load(tmp_path / "m"), mapped, pickle.loads(pickle.dumps(mapped)), copy.deepcopy(fitted)):
        assert repr(twin) == repr(fitted)
        assert twin.recommend().equals(expected)


def test_many_threads_can_share_a_model(fitted, shop):
    fresh, users = copy.deepcopy(fitted), shop.users.as_list
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fresh.recommend_one, users)) == list(map(fitted.recommend_one, users))


@pytest.mark.parametrize("name", MODELS)
def test_a_seed_fixes_the_model_on_one_thread_and_in_deterministic_mode(name):
    ratings = cf.datasets.synthetic(600, 250, 20_000)

    def lists(**run):
        return replace(MODELS[name]).fit(ratings, **run).recommend()

    expected = lists(num_threads=1)
    assert all(lists(num_threads=threads, deterministic=True).equals(expected) for threads in (2, 7))
    if name not in ("Popular", "EASE", "nested"):
        assert not lists(num_threads=1, random_state=1).equals(expected)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "rows",
    [
        [(1, 1, 5)],
        [(1, 1, 5), (1, 2, 3)],
        [(1, 1, 5), (2, 1, 2)],
        [(1, 1, 5), (2, 2, 5)],
        [(1, 1, 10), (2, 2, 10)],
    ],
    ids=["one row", "one user", "one item", "all equal", "all ten"],
)
def test_tiny_data_gives_a_sensible_model(name, rows):
    ratings = from_rows(rows)
    table = replace(MODELS[name]).fit(ratings).recommend()
    unrated = {user: set(ratings.items.as_list) - items for user, items in rated_by(ratings).items()}
    assert {user: set(lists_of(table)[user]) for user in unrated} == unrated
    assert np.isfinite(table["score"].to_numpy()).all()


@pytest.mark.parametrize("name", MODELS)
def test_use_before_fit_is_a_clear_error(name, ratings, tmp_path):
    model = replace(MODELS[name])
    for use in (
        model.recommend,
        lambda: model.recommend_one(1),
        lambda: model.predict(1, 1),
        lambda: model.save(tmp_path / "m"),
        lambda: cf.evaluate(model, ratings),
    ):
        with pytest.raises(cf.NotFittedError, match="call fit"):
            use()

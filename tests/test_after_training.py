"""Newcomers, updates, removals, similar items, explanations and vectors."""

import copy
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from helpers import from_rows, lists_of, quick_cofitor, rated_by, triples

import cofitor as cf

MODELS = {
    "CoFiToR": quick_cofitor(100),
    "Auto": cf.Auto(),
    "EASE": cf.EASE(30),
    "PMF": cf.PMF(8),
    "Popular": cf.Popular(),
}
PERSONAL = ("CoFiToR", "Auto", "EASE")


@pytest.fixture(scope="module")
def data():
    """(everyone's training ratings, the early users', the late users', the late users' test ratings)"""
    train, test = cf.datasets.synthetic(900, 250, 36_000).split(0.75, 0.25)
    late, late_test = (part.users.ids.to_numpy()[part.user_indices()] % 4 == 0 for part in (train, test))
    return train, train.filter(~late), train.filter(late), test.filter(late_test)


@pytest.fixture(scope="module")
def loaded(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        replace(model).fit(data[1], deterministic=True).save(folder / name)
    return lambda name: cf.load(folder / name, mmap=True)


def ndcg(model, test):
    return cf.evaluate(model, test)["ndcg"]


@pytest.mark.parametrize("name", PERSONAL)
def test_newcomers_do_nearly_as_well_as_after_a_refit(loaded, data, name):
    train, _, late, test = data
    refit = ndcg(replace(MODELS[name]).fit(train, deterministic=True), test)
    assert refit > 1.5 * ndcg(cf.Popular().fit(train), test)
    assert ndcg(cf.External(loaded(name).recommend_for_many(late, k=5)).fit(train), test) > 0.88 * refit
    assert ndcg(loaded(name).update(late, deterministic=True), test) > 0.88 * refit


@pytest.mark.parametrize("name", MODELS)
def test_a_newcomer_gets_one_list_alone_or_in_a_batch_and_changes_nothing(loaded, data, name):
    model, late = loaded(name), data[2]
    before, batch = model.recommend(), model.recommend_for_many(late, k=4, exclude_items=[1])
    for user in (4, 400):
        own = {item: rating for one, item, rating in triples(late) if one == user}
        found = model.recommend_for(own | {99_999: 5}, k=4, exclude_items=[1])
        assert found == model.recommend_for(dict(reversed(own.items())), k=4, exclude_items=[1])
        assert [item for item, _ in found] == lists_of(batch)[user]
        assert len(set(dict(found)) - set(own)) == 4
    assert model.recommend().equals(before)


@pytest.mark.parametrize("name", ["CoFiToR", "Auto"])
def test_one_star_and_five_star_newcomers_get_different_lists(loaded, name):
    model = loaded(name)
    items = [item for item, _ in model.similar_items(model.recommend_one(1)[0][0], 5)]
    low, high = (dict(model.recommend_for(dict.fromkeys(items, stars))) for stars in (1, 5))
    assert len(low.keys() & high.keys()) <= 7


def test_a_newcomer_with_nothing_usable_is_told(loaded):
    model = loaded("CoFiToR")
    for ratings, message in (
        ({99_999: 5}, "none of the 1 rated items"),
        ({1: 9}, "outside the model's scale"),
        ({"1": 5}, "but 1 exists"),
        ([1], "a mapping"),
    ):
        with pytest.raises(cf.CofitorError, match=message):
            model.recommend_for(ratings)
    with pytest.warns(cf.CofitorWarning, match="1 users rated no item"):
        assert list(lists_of(model.recommend_for_many(from_rows([("a", 1, 5), ("b", 99_999, 5)])))) == ["a"]


@pytest.mark.parametrize("name", MODELS)
def test_an_update_takes_new_users_new_items_and_changed_ratings(loaded, data, name, tmp_path):
    model = loaded(name)
    user, item, rating = min(triples(data[1]))
    rows = [(user, item, 1 + rating % 5), (0, 0, 5), (0, item, 4.5)]
    assert model.update(pa.table(list(zip(*rows, strict=True)), names=["user", "item", "rating"])) is model
    model.save(tmp_path / "m")
    model = cf.load(tmp_path / "m")
    assert triples(model.fitted.history) == triples(data[1]) - {(user, item, rating)} | set(rows)
    assert len(set(dict(model.recommend_one(0))) - {0, item}) == 10
    assert [one for one, _ in model.recommend_one(user, items=[0])] == [0]
    # Every index moved by one, so a wrong mapping would scramble everyone's lists.
    old, new = (lists_of(one.recommend()) for one in (loaded(name), model))
    assert np.mean([len(set(old[one]) & set(new[one])) for one in old]) > 7


def test_a_failed_update_leaves_the_model_as_it_was(loaded, monkeypatch):
    model = loaded("CoFiToR")
    before = model.recommend()
    for rows, message in (([(1, 1, 10)], "outside the model's scale"), ([("ann", 1, 5)], "ids are integers")):
        with pytest.raises(cf.InputError, match=message):
            model.update(from_rows(rows))
    monkeypatch.setattr(cf.BPR, "_update", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.update(from_rows([(0, 1, 5)]))
    assert model.recommend().equals(before)


def test_readers_see_the_old_model_or_the_new_and_no_update_is_lost(loaded):
    model, rows = loaded("CoFiToR"), from_rows([(0, 0, 5), (1, 0, 5)])
    old, new = model.recommend(), copy.copy(model).update(rows, deterministic=True).recommend()
    with ThreadPoolExecutor(4) as pool:
        updating = pool.submit(model.update, rows, deterministic=True)
        while not updating.done():
            assert (seen := model.recommend()).equals(old) or seen.equals(new)
        list(pool.map(model.update, [from_rows([(-user, 1, 5)]) for user in range(1, 5)]))
    assert model.fitted.history.users.as_list[:5] == [-4, -3, -2, -1, 0]


@pytest.mark.parametrize("name", MODELS)
def test_a_removed_user_leaves_no_id_rating_or_vector(name, ratings, tmp_path):
    rows = [(f"u{user}", item, rating) for user, item, rating in triples(ratings)]
    model = replace(MODELS[name]).fit(
        from_rows([*rows, ("private-person", 1, 5), ("private-person", 777, 4)]), deterministic=True
    )
    before = lists_of(model.recommend(exclude_items=[777]))
    model.remove_users(["private-person"]).save(tmp_path / "m")
    assert b"private-person" not in (tmp_path / "m").read_bytes()
    assert triples(cf.load(tmp_path / "m").fitted.history) == set(rows)
    assert np.mean([items[0] == before[user][0] for user, items in lists_of(model.recommend()).items()]) > 0.9
    with pytest.raises(cf.UnknownIdError):
        model.remove_users("private-person")


@pytest.mark.parametrize("name", MODELS)
def test_similar_items_are_the_nearest_by_cosine(loaded, data, name):
    model, early = loaded(name), data[1]
    if name in ("EASE", "Popular"):
        vectors = np.zeros((len(early.items), len(early.users)))
        vectors[early.item_indices, early.user_indices()] = 2**early.values - 1
    else:
        vectors = (model.stage("WeightedBPR") if name == "Auto" else model).vectors("items").matrix[:, 2:]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors @ vectors[6]
    best = np.argsort(-cosines)[1:6]
    found = model.similar_items(early.items.as_list[6], k=5)
    assert dict(found) == pytest.approx({early.items.as_list[at]: cosines[at] for at in best}, abs=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_faiss_gives_the_first_stages_order_from_the_vectors(loaded, data, name):
    model, rated = loaded(name), rated_by(data[1])
    users, items = model.vectors("users"), model.vectors("items")
    index = faiss.IndexFlatIP(items.matrix.shape[1])
    index.add(items.matrix)
    first = model.stage(0) if hasattr(model, "stage") else model
    for user, order in zip(
        users.ids.to_pylist()[:30], index.search(users.matrix[:30], len(items.ids))[1], strict=True
    ):
        unrated = [item for item in items.ids.take(order).to_pylist() if item not in rated[user]][:5]
        assert first.predict(user, unrated) == pytest.approx(
            [score for _, score in first.recommend_one(user, 5)], abs=1e-5
        )


@pytest.mark.parametrize("name", MODELS)
def test_rerank_and_exclusions_for_particular_users(loaded, name):
    model = loaded(name)
    top = model.recommend_one(1, k=4)
    shuffled = [item for item, _ in top][::-1]
    assert model.rerank(1, shuffled + shuffled[:1]) == top
    assert len(model.rerank(1, shuffled, k=2)) == 2
    for pairs in ({1: shuffled, 99_999: [1]}, pa.table({"user": [1] * 4, "item": shuffled})):
        table = model.recommend([1, 2], k=3, exclude_pairs=pairs)
        expected = model.recommend_one(1, 3, exclude_items=shuffled) + model.recommend_one(2, 3)
        assert list(zip(table["item_id"].to_pylist(), table["score"].to_pylist(), strict=True)) == expected


def test_a_mapping_of_exclusions_takes_ids_in_every_form(loaded):
    model = loaded("CoFiToR")
    best = {user: model.recommend_one(user, 1)[0][0] for user in (1, 2, 3, 5)}
    pairs = {1: best[1], 2: {best[2]}, 3: np.array([best[3]]), np.int64(5): iter([best[5]]), 6: []}
    pairs["guest"] = [best[1]]
    log = pa.table({"user": list(best), "item": list(best.values())})
    assert model.recommend(exclude_pairs=pairs) == model.recommend(exclude_pairs=log) != model.recommend()
    assert model.recommend(exclude_pairs={}) == model.recommend(exclude_pairs={1: []}) == model.recommend()


def test_explain_follows_an_item_through_the_cuts(loaded, data):
    model = loaded("CoFiToR")
    first = [item for item, _ in model.stage(0).recommend_one(1, k=16)]
    final = dict(model.recommend_one(1, k=5))
    found = [model.explain(1, item, k=5) for item in first]
    assert [one["stages"]["WeightedBPR"]["rank"] for one in found] == list(range(1, 17))
    assert sorted(str(one["cut_by"]) for one in found) == ["BPR"] * 5 + ["None"] * 5 + ["PMF"] * 5 + [
        "WeightedBPR"
    ]
    assert {one["item"]: one["stages"]["BPR"]["score"] for one in found if one["rank"]} == final
    assert "is cut by WeightedBPR" in repr(found[-1])
    assert "already rated" in repr(model.explain(1, min(rated_by(data[1])[1])))


def test_eases_reasons_add_up_to_the_score():
    model = cf.EASE(0.5).fit(
        from_rows([(1, "a", 5), (1, "b", 4), (2, "a", 5), (2, "c", 5), (3, "b", 5), (3, "c", 5)])
    )
    found = model.explain(1, "c")
    assert [(reason["item"], reason["rating"]) for reason in found["reasons"]] == [("a", 5), ("b", 4)]
    assert sum(reason["contribution"] for reason in found["reasons"]) == pytest.approx(
        model.predict(1, "c")[0], abs=1e-6
    )


@pytest.mark.parametrize("name", PERSONAL)
def test_the_top_reasons_are_ratings_whose_loss_costs_the_item(loaded, data, name):
    model, drops = loaded(name), []
    first = model.stage(0) if hasattr(model, "stage") else model
    for user in data[1].users.as_list[:40]:
        own = {item: rating for one, item, rating in triples(data[1].row(data[1].users.index(user)))}
        for item, _ in model.recommend_one(user, 1) if len(own) > 9 else ():
            reasons = [reason["item"] for reason in model.explain(user, item)["reasons"][:3]]
            others = [one for one in own if one not in reasons][:3]
            scores = [
                first.recommend_for({one: own[one] for one in own if one not in gone}, items=[item])[0][1]
                for gone in (reasons, others)
            ]
            drops.append(scores[0] < scores[1])
    assert np.mean(drops) > 0.85


def test_the_commands(cli, model, write, tmp_path):
    saved, item = tmp_path / "m", model.recommend_one(1)[0][0]
    model.save(saved)
    titles = (
        "--titles",
        write(
            "movieId,title,genres\n" + "".join(f'{n},"=Film, part {n}",A|B\n' for n in range(1, 201)),
            "movies.csv",
        ),
    )
    assert (
        f"=Film, part {item} (item {item})" in cli("recommend", saved, "--user", 1, *titles).splitlines()[1]
    )
    cli("recommend", saved, "-k", 1, *titles, "-o", tmp_path / "r.csv")
    assert pyarrow.csv.read_csv(tmp_path / "r.csv")["title"][0].as_py() == f"'=Film, part {item}"
    assert f"(item {model.similar_items(3)[0][0]})" in cli("similar", saved, 3, *titles).splitlines()[1]
    assert "is number 1 of 10" in cli("explain", saved, 1, item, *titles)
    assert json.loads(cli("explain", saved, 1, item, "--json")) == model.explain(1, item)
    cli("update", saved, write("0,3,2\n0,4,1\n"), "-o", saved)
    assert cli("recommend", saved, "--user", 0).startswith("User 0:")
    cli("update", saved, write("0,3,7\n"), "-o", saved, fails="line 1: the rating 7 is outside the scale")


def test_ids_that_look_like_a_slip_are_refused_unless_trusted(cli, write, tmp_path):
    rows = [(f"{user:04}", f"{item:03}", 5) for user in range(1, 9) for item in range(user, user + 6)]
    model = cf.Popular().fit(from_rows(rows))
    names = [("0001", f"Tea no. {number}", 4) for number in range(5)]
    for slip, cause in [
        (names, "none of the 5 rated items"),
        ([(item, user, 5) for user, item, _ in rows], "Check the item column"),
        ([(1, "002", 4)], "user 1 looks like '0001'"),
        ([("0001", 2, 4)], "item 2 looks like '002'"),
    ]:
        with pytest.raises(cf.InputError, match=cause):
            model.update(from_rows(slip))
    assert triples(model.fitted.history) == set(rows)
    for call in (
        lambda: model.recommend(items=[2, 3]),
        lambda: model.recommend_one(1),
        lambda: model.recommend_for({"001": 5, 2: 5}),
        lambda: model.recommend_for_many(from_rows([("new", 2, 5)])),
        lambda: from_rows(rows).with_logs(examinations={"user": ["0001", "0002"], "item": ["x", "2"]}),
    ):
        with pytest.raises(cf.CofitorError, match="leading zeros lost"):
            call()
    model.save(path := tmp_path / "model")
    today = write("".join(f"{user},{item},{rating}\n" for user, item, rating in names))
    cli("update", path, today, "-o", path, fails="give --trust-ids\n")
    cli("update", path, today, "-o", path, "--trust-ids")
    assert triples(cf.load(path).fitted.history) == {*rows, *names}
    # Padded ids beside it show that this file keeps its zeros.
    assert "7" in model.update(from_rows([("7", "002", 4), ("0002", "002", 4)])).fitted.history.users.as_list

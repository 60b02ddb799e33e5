import numpy as np
import pytest
from helpers import from_rows, triples

import cofitor as cf


@pytest.fixture(scope="module")
def timed(ratings):
    table = ratings.to_arrow()
    return cf.Ratings.from_arrays(
        *table.columns, timestamps=np.random.default_rng(0).integers(0, 3000, len(table))
    )


@pytest.mark.parametrize("by", ["random", "time", "user_time"])
def test_parts_have_their_shares_and_hold_each_row_once(timed, by):
    parts = timed.split(0.6, 0.2, 0.2, by=by)
    assert [len(part) / len(timed) for part in parts] == pytest.approx([0.6, 0.2, 0.2], abs=0.02)
    assert sum(map(len, parts)) == len(timed)
    assert set.union(*map(triples, parts)) == triples(timed)
    for part in parts:
        assert set(part.items.as_list) == {item for _, item, _ in triples(part)}
        assert part.scale == timed.scale


def test_a_random_split_follows_its_seed(ratings):
    first, again, other = (triples(ratings.split(0.5, 0.5, random_state=seed)[0]) for seed in (1, 1, 2))
    assert first == again != other


def test_time_splits_never_train_on_the_future(timed):
    early, late = timed.split(0.8, 0.2, by="time")
    assert early.timestamps.max() < late.timestamps.min()
    early, late = (
        part.to_arrow().to_pandas().groupby("user_id").timestamp
        for part in timed.split(0.8, 0.2, by="user_time")
    )
    assert early.ngroups == len(timed.users)
    assert (early.max()[late.min().index] <= late.min()).all()


@pytest.mark.parametrize(
    ("shares", "by", "message"),
    [
        ((0.8,), "random", "add up to 1"),
        ((0.8, 0.3), "random", "add up to 1"),
        ((80, 20), "random", "at most 1"),
        ((0.5, 0.5), "date", "by must be one of"),
        ((0.5, 0.5), "time", "no timestamps"),
        ((0.9, 0.1), "random", "part 2 .* would be empty"),
    ],
)
def test_bad_splits(shares, by, message):
    with pytest.raises(cf.InputError, match=message):
        from_rows([(1, 1, 5), (1, 2, 3)]).split(*shares, by=by)


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 7, 35), (3, 50, 50), (50, 3, 50), (400, 300, 20_000)])
def test_synthetic_ratings_have_exactly_the_shape_asked_for(shape):
    rows = triples(cf.datasets.synthetic(*shape))
    assert (
        len({row[0] for row in rows}),
        len({row[1] for row in rows}),
        len({row[:2] for row in rows}),
    ) == shape


def test_synthetic_ratings_are_skewed_and_seeded():
    ratings = cf.datasets.synthetic(2000, 2000, 60_000)
    for counts in (np.diff(ratings.offsets), np.bincount(ratings.item_indices)):
        assert np.sort(counts)[-200:].sum() > 0.33 * len(ratings)
    assert np.bincount(ratings.values.astype(int))[1:] / len(ratings) == pytest.approx(
        [0.06, 0.11, 0.27, 0.34, 0.22], abs=0.01
    )
    assert triples(ratings) == triples(cf.datasets.synthetic(2000, 2000, 60_000))


@pytest.mark.parametrize(
    ("times", "shown"),
    [
        ([45292.75, 45292.5], "45292.5 to 45292.75, as plain numbers"),
        ([20240201, 20240131], "20240131 to 20240201, as plain numbers"),
        ([881250949, 874724710], "1997-09-20 to 1997-12-04"),
    ],
)
def test_numbers_that_are_no_epoch_keep_their_order_and_are_not_shown_as_1970(times, shown):
    ratings = cf.read_ratings({"user": [1, 1], "item": [1, 2], "rating": [5, 3], "timestamp": times})
    assert ratings.summary()["times"].startswith(shown)
    assert ratings.split(0.5, 0.5, by="time")[0].to_arrow()["item_id"].to_pylist() == [2]

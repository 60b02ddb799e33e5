"""Bad or ambiguous input gives an error with the cause, the place and the way out."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import from_rows, triples

import cofitor as cf

HEAD = "user,item,rating\n1,1,5\n\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("user,item,rating\n", "has no rows"),
        (HEAD + ",2,3\n", "line 4: the user id is missing"),
        (HEAD + ",,\n2, ,3\n", "line 5: the item id is missing"),
        (HEAD + "2,2,\n", "line 4: the rating is empty"),
        (HEAD + "2,2,good\n", "line 4: the rating 'good' is not"),
        (HEAD + "2,2,NaN\n", "line 4: the rating 'NaN' is not"),
        (HEAD + "2,2,inf\n", "line 4: the rating 'inf' is not"),
        (HEAD + "2,2,1e99\n", "line 4: the rating '1e99' is not"),
        (HEAD + '2,2,"1,000"\n', "line 4: the rating '1,000' is not"),
        (HEAD + "2,2\n3,3,3\n", "line 4: expected 3 fields but found 2"),
        (HEAD + "2,2,4,5\n3,3,3\n", "line 4: expected 3 fields but found 4"),
        ("1,2\n3,3,3\n4,4,4\n", "line 1: expected 3 fields but found 2"),
        ("1,2,good\n3,3,3\n", "line 1: the rating 'good' is not"),
        ('user,item,rating,note\n1,1,5,"so\n2,2,4,ok\n3,3,3,fine\n', "line 2: a quote is not closed"),
        ('user,item,rating\n1,"a,5\n2,"b,4\n', "line 2: a quote is not closed"),
        ("wer,was,note\n1,1,5\n", "no column for the user; its columns are 'wer', 'was', 'note'"),
        ("user,movieId,product_id,rating\n1,1,1,5\n", "more than one column could be the item"),
        ("1~1~5\n", "fewer than the 3 columns"),
        ("1,1,881250949,5\n2,1,881250950,4\n", "look like times or ids"),
        ("10:\n1,5,2005-01-01\n11:\n1,x,2005-01-01\n", "line 4: the rating 'x'"),
        ('{"user":1,"item":1,"rating":5}\n\n{"user":2,"rating":5}\n', "line 3: the item id is missing"),
        ('{"user":1,"item":1,"rating":5}\n{"user":"a","item":1,"rating":5}\n', "line 2: 'user' is 'a'"),
        ('// exported\n{"user":1,"item":1,"rating":5}\n', "line 1: not a JSON object"),
        ('{"user":1,"item":1,"rating":5}\n{"user":1,\n', "line 2: not a JSON object"),
        ('{"user":1,"item":1,"rating":5}\n{"user":1,"item":2,"rating":NaN}\n', "line 2: NaN is not JSON"),
        ("1,1,5\n2,1,3\n3,1,4\nTotal,,12\n", "line 4: the item id is missing"),
        ("0,1,2\n5,5,5\n", "may be a header or a rating"),
        ("".join(f"{n},1,{n + 7},5\n" for n in range(12)), "the first column counts the rows"),
        ("1,1,7\n1,2,350\n1,3,1499\n", "no usual scale"),
        ("".join(f"1,{n},{n % 5 + 1 if n < 99 else n - 60}\n" for n in range(104)), "the rating 43, in 1 of"),
        (b"PK\x03\x04rest of a workbook", "save it as CSV"),
        (b"PAR1 and no more", "not a sound Parquet file"),
    ],
)
def test_a_fault_is_named_with_its_place(write, cli, content, message):
    path = write(content)
    with pytest.raises(cf.InputError, match=re.escape(message)) as caught:
        cf.read_ratings(path)
    assert str(path) in str(caught.value)
    cli("inspect", path, fails=message)


def test_a_missing_file_and_an_endless_line(write, cli, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot read .*nope\.csv") as caught:
        cf.read_ratings(tmp_path / "nope.csv")
    assert isinstance(caught.value, cf.CofitorError)
    cli("inspect", write(HEAD + "x" * 9_000_000), fails="has a line of more than")


def test_a_part_that_is_not_ratings_is_not_passed_over_in_silence(write, tmp_path):
    write(HEAD, "set/2023.csv"), write("usr,item,rating\n2,2,2\n", "set/2024.csv")
    with pytest.raises(cf.InputError, match=r"2024\.csv: found no column for the user"):
        cf.read_ratings(tmp_path / "set")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (([1, None], [1, 2], [5, 5]), r"row 1 \(from 0\): the user id is missing"),
        (([1, 2], np.array([1, np.nan]), [5, 5]), "row 1 .* the item id is missing"),
        ((pd.Categorical(["a", None]), [1, 2], [5, 5]), "row 1 .* the user id is missing"),
        (([1, 2], [1, 2], [5, np.nan]), "row 1 .* the rating is empty or NaN"),
        (([1, 2], [1, 2], [np.inf, 5]), "row 0 .* the rating inf"),
        (([1.5, 2], [1, 2], [5, 5]), "integers or text"),
        ((np.array([2.0**60, 1]), [1, 2], [5, 5]), "integers or text"),
        (([1, "a"], [1, 2], [5, 5]), "single type"),
        (([1, 2], [1], [5, 5]), "differ in length"),
        (([], [], []), "no rows"),
        ((np.ones((2, 2)), [1, 2], [5, 5]), "one column"),
    ],
)
def test_bad_arrays(columns, message):
    with pytest.raises(cf.InputError, match=message):
        cf.Ratings.from_arrays(*columns)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("before", [0, 20_000])
def test_other_encodings_are_never_guessed(write, cli, encoding, before):
    path = write(("user,item,rating\n" + "1,a,5\n" * before + "2,café,4\n").encode(encoding))
    with pytest.raises(cf.InputError, match="encoding="):
        cf.read_ratings(path)
    cli("inspect", path, fails="--encoding")
    assert (2, "café", 4) in triples(cf.read_ratings(path, encoding=encoding))


def test_equal_duplicates_collapse_and_the_latest_of_others_wins():
    ratings = from_rows([(1, 1, 4), (1, 1, 4), (1, 2, 5)])
    assert (triples(ratings), len(ratings), ratings.summary()["duplicates"]) == ({(1, 1, 4), (1, 2, 5)}, 2, 1)
    assert triples(from_rows([(1, 1, 2, 20), (1, 1, 5, 30), (1, 1, 1, 10), (1, 1, 3, 10)])) == {(1, 1, 5)}


@pytest.mark.parametrize("time", ["", ",7"], ids=["no times", "equal times"])
def test_other_duplicates_need_a_rule(write, cli, time):
    path = write("".join(f"{row}{time}\n" for row in ("1,9,3", "2,1,4", "2,1,1", "3,1,5", "3,1,4", "3,1,3")))
    with pytest.raises(
        cf.InputError, match=r'2 \(user, item\) pairs .* user 2 and item 1\. Give duplicates="last"'
    ):
        cf.read_ratings(path)
    cli("inspect", path, fails='--duplicates "mean"')
    assert triples(cf.read_ratings(path, duplicates="last")) == {(1, 9, 3), (2, 1, 1), (3, 1, 3)}
    assert triples(cf.read_ratings(path, duplicates="mean")) == {(1, 9, 3), (2, 1, 2.5), (3, 1, 4)}


def with_values(values):
    return "".join(f"1,{item},{value}\n" for item, value in enumerate(values))


@pytest.mark.parametrize(
    ("real", "code", "count", "scale"),
    [
        (range(1, 11), -1, 3, (1, 10)),
        (range(-10, 11), 99, 50, (-10, 10)),
        (range(1, 11), 0, 40, (1, 10)),
        (range(0, 101), -999, 1, (0, 100)),
        (range(1, 6), 9, 4, (1, 5)),
        ([1, 2, 3, 4, 5] * 50, 6, 1, (1, 5)),
    ],
)
def test_a_code_for_not_rated_is_named_and_then_counts_as_examined(write, cli, real, code, count, scale):
    path = write(with_values([*real, *[code] * count]))
    with pytest.raises(cf.InputError, match=f"unrated={code};"):
        cf.read_ratings(path)
    cli("inspect", path, fails=f"--unrated {code};")
    summary = json.loads(cli("inspect", path, "--unrated", code, "--json"))
    assert (summary["ratings"], summary["unrated"], tuple(summary["scale"])) == (len(real), count, scale)
    assert cf.Popular().fit(cf.read_ratings(path, unrated=code)).recommend_one(1) == []
    assert cf.read_ratings(path, scale=(-999, 100)).summary()["unrated"] == 0


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        ([3, 4, 5], (1, 5)),
        ([0.5, 4], (0.5, 5)),
        (range(6), (0, 5)),
        ([3, 7, 10], (1, 10)),
        (range(11), (0, 10)),
        (range(1, 8), (1, 7)),
        ([20, 40, 60, 80, 100], (0, 100)),
        ([-9.95, 0, 9.9], (-10, 10)),
        ([-1, 0, 1], (-1, 1)),
        ([0, 1], (0, 1)),
    ],
)
def test_scales_are_inferred(write, values, scale):
    assert cf.read_ratings(write(with_values(values))).summary()["scale"] == scale


def test_empty_ratings_by_option_and_ratings_outside_a_given_scale(write):
    path = write(with_values(["", "n/a", 5, 7]))
    assert triples(cf.read_ratings(path, unrated=["", "n/a"])) == {
        (1, 0, None),
        (1, 1, None),
        (1, 2, 5),
        (1, 3, 7),
    }
    with pytest.raises(cf.InputError, match="line 4: the rating 7 is outside the scale 1 to 5"):
        cf.read_ratings(path, unrated=["", "n/a"], scale=(1, 5))


MOMENTS = pd.to_datetime(["2023-12-25", "2024-01-02", "2024-02-01"])
SPELLINGS = [
    "%Y-%m-%d",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%d %H:%M:%S+00:00",
    "%Y-%m-%d %H:%M UTC",
]
SPELLINGS += [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y %H:%M",
    "%d-%m-%Y",
    "%Y/%m/%d",
    "%d-%b-%y",
    "%b %d, %Y",
    "%d %b %Y",
    "%m %d, %Y",
]
# Arrow's strptime lacks these on Windows.
SPELLINGS += ["%m/%d/%y %I:%M %p", "%B %d, %Y"] * (sys.platform != "win32")
SECONDS = [int(moment.timestamp()) for moment in MOMENTS]


def with_times(times):
    return "user;item;rating;date\n" + "".join(f"1;{item};5;{time}\n" for item, time in enumerate(times))


@pytest.mark.parametrize(
    "times",
    [
        *(list(MOMENTS.strftime(one)) for one in SPELLINGS),
        SECONDS,
        [f"{time}000" for time in SECONDS],
        [f"{time}.0" for time in SECONDS],
        [SECONDS[0], "2024-01-02T02:00:00+02:00", "1 Feb 2024"],
    ],
    ids=lambda times: str(times[-1]),
)
def test_times_in_any_spelling(write, times):
    assert cf.read_ratings(write(with_times(times))).to_arrow()["timestamp"].to_pylist() == list(MOMENTS)


@pytest.mark.parametrize(
    ("times", "why"),
    [
        (["01/02/2024", "02/01/2024"], "day and month cannot be told apart"),
        (["25/02/2024", "02/25/2024"], "day and month cannot be told apart"),
        (["2022-01-01", "20230105"], "written in different ways"),
        (["2022-01-01", "44931"], "written in different ways"),
        (["25122022", "13012023"], "end in a year"),
        (["2024-01-01", "soon"], "line 3, the timestamp 'soon' cannot be read"),
        (["1700000000", ""], "line 3, the timestamp is missing"),
    ],
)
def test_unclear_times_are_an_error_only_where_the_order_is_needed(write, cli, times, why):
    path = write(with_times(times))
    ratings = cf.read_ratings(path)
    assert len(ratings.split(0.5, 0.5)) == 2
    with pytest.raises(cf.InputError, match=why):
        ratings.split(0.5, 0.5, by="time")
    cli("evaluate", path, "--split", "time", fails=why)
    with pytest.raises(cf.InputError, match=why):
        cf.read_ratings(write(with_times(times).replace("1;1;5", "1;0;4")))


def test_a_date_format_settles_day_and_month(write):
    ratings = cf.read_ratings(write(with_times(["02/01/2024", "01/02/2024"])), date_format="%d/%m/%Y")
    assert ratings.to_arrow()["timestamp"].to_pylist() == list(MOMENTS[1:])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("103,1,4\n", "has none"),
        ("1,Some film,1995\n", "has none"),
        ("kunde,artikel,note\n1,2,3\n", "no column for the user"),
    ],
)
def test_a_folders_other_files_are_never_guessed_at(write, tmp_path, other, message):
    write("item,user,rating\n101,1,4\n", "set/ratings.csv"), write(other, "set/other.csv")
    for source in (tmp_path / "set", sorted((tmp_path / "set").iterdir())):
        with pytest.raises(cf.InputError, match=message):
            cf.read_ratings(source)


def test_a_header_by_option(write, cli):
    path = write("0,1,2\n5,6,3\n")
    assert triples(cf.read_ratings(path, header=False)) == {(0, 1, 2), (5, 6, 3)}
    assert triples(cf.read_ratings(path, header=True)) == {(5, 6, 3)}
    cli("inspect", path, fails="--header True or --header False")
    assert json.loads(cli("inspect", path, "--header", "True", "--json"))["ratings"] == 1


def test_ids_written_differently_do_not_pass_for_new_ones(write, ratings):
    with pytest.raises(cf.InputError, match=r"shares no item with the ratings: it has ids such as '50\.0'"):
        ratings.with_logs(purchases=write("1,50.0\n"))
    with pytest.warns(cf.CofitorWarning, match="no test item is in the training data"):
        cf.evaluate(cf.Popular().fit(ratings), write("1,50.0,5\n1,51.0,5\n"))


def test_a_short_row_in_another_encoding_is_one_clean_error(write):
    with pytest.raises(cf.InputError, match="encoding="):
        cf.read_ratings(write(b"1,a,5\n" * 20_000 + b"caf\xe9\n"))


def test_repeats_are_settled_alike_throughout_a_long_input():
    users, items = np.divmod(np.tile(np.arange(50_000), 3), 70)
    values, times = np.random.default_rng(0).integers(1, 6, (2, 3, 50_000))
    table = {"user": users, "item": items, "rating": values.ravel(), "timestamp": times.ravel()}
    latest = times == times.max(axis=0)
    last = values[2 - latest[::-1].argmax(axis=0), np.arange(50_000)]
    assert (cf.read_ratings(table, duplicates="last").values == last).all()
    assert np.allclose(cf.read_ratings(table, duplicates="mean").values, values.mean(axis=0))
    contested = (latest & (values != last)).any(axis=0).sum()
    with pytest.raises(cf.CofitorError, match=f"^{contested:,} .user, item. pairs"):
        cf.read_ratings(table)

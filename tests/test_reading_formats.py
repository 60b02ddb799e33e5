"""A file as people really save it gives the same ratings as a clean one."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import quick_cofitor, triples
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import cofitor as cf

CLEAN = "user,item,rating\n1,10,4.5\n2,10,3\n2,20,5\n"
EXPECTED = {(1, 10, 4.5), (2, 10, 3), (2, 20, 5)}
BARE = CLEAN.partition("\n")[2]
COLUMNS = {"user_id": [1, 2, 2], "item_id": [10, 10, 20], "rating": [4.5, 3, 5]}

TEXTS = {
    **{
        f"separator {mark!r}": CLEAN.replace(",", mark)
        for mark in (",", "\t", ";", "|", " ", "::", ", ", "   ", " | ")
    },
    **{f"no header, {mark!r}": BARE.replace(",", mark) for mark in (",", "\t", ";", "|", " ", "::")},
    "aligned": " user  item rating\n    1\t 10    4.5 \n    2    10      3\n    2    20      5\n",
    "BOM": "\ufeff" + CLEAN,
    "BOM, no header": "\ufeff" + BARE,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "quotes": '"user","item","rating"\n"1","10","4.5"\n"2","10","3"\n"2","20","5"\n',
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Ratings, as exported in May\n\n" + CLEAN,
    "padded title": "Ratings export,,\n,,\n" + CLEAN,
    "joined files": CLEAN + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comment, no header": "# three ratings\n" + BARE,
    "reordered and extra": "note,Stars,MOVIE ID,Customer_Id\n"
    'a|b|c,4.5,10,1\n"x,\ny",3,10,2\n5" disk,5,20,2\n',
    "index column": ",userId,movieId,rating\n0,1,10,4.5\n1,2,10,3\n2,2,20,5\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the rows only": "user,item,rating\n" + BARE.replace("\n", ",\n"),
    "decimal commas": "user;item;rating\n1;10;4,5\n2;10;3,0\n2;20;5,0\n",
    "decimal commas, no header": "1;10;4,5\n2;10;3,0\n2;20;5,0\n",
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "typed header": "user_id:token\titem_id:token\trating:float\n" + BARE.replace(",", "\t"),
    "Netflix blocks": "10:\n1,4.5,2005-09-06\n2,3,2005-05-13\n20:\n2,5,2004-01-30\n",
    "Netflix blocks, CRLF": "10:\r\n1,4.5,2005-09-06\r\n\r\n2,3,2005-05-13\r\n20:\r\n2,5,2004-01-30",
    "JSON Lines": "\n".join(
        json.dumps({"overall": r, "x": [{}], "reviewerID": u, "asin": i}) for u, i, r in EXPECTED
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it(write, cli, name):
    path = write(TEXTS[name])
    assert triples(cf.read_ratings(path)) == EXPECTED
    assert json.loads(cli("inspect", path, "--json"))["histogram"] == {"3": 1, "4.5": 1, "5": 1}


@pytest.mark.parametrize("user", ["userId", "user_id", "User-ID", "customer_id", "reviewerID"])
@pytest.mark.parametrize(
    ("item", "rating"),
    [("movieId", "rating"), ("asin", "overall"), ("ISBN", "stars"), ("product_id", "score")],
)
def test_usual_column_names(write, user, item, rating):
    assert triples(cf.read_ratings(write(f"{rating},{user},{item}\n4,1,2\n"))) == {(1, 2, 4)}


def test_columns_and_separators_by_option(write):
    path = write("wer~note~was\n1~4~2\n")
    assert triples(cf.read_ratings(path, separator="~", user="wer", item="WAS", rating=1)) == {(1, 2, 4)}
    assert triples(cf.read_ratings(write("2,1,4\n"), user=1)) == {(1, 2, 4)}


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(write, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert triples(cf.read_ratings(write(packed, f"r.csv.{suffix}"))) == EXPECTED
    with pytest.raises(cf.InputError, match="cannot unpack"):
        cf.read_ratings(write(packed[:-9], f"cut.csv.{suffix}"))


@pytest.mark.parametrize(
    "files",
    [
        {
            "ml/ratings.csv": CLEAN,
            "ml/movies.csv": "movieId,title\n1,A\n",
            "ml/tags.csv": "userId,movieId,tag\n1,1,a\n",
            "ml/README.txt": "Hi",
        },
        {"ml/ratings.dat": BARE.replace(",", "::"), "ml/users.dat": "1::F::1::10::48067\n"},
        {"ml/u.data": BARE.replace(",", "\t"), "ml/u1.base": "9\t9\t1\n", "__MACOSX/ml/._u.data": "\0"},
        {
            "a/part-0.csv": CLEAN[:-7],
            "b/part-1.csv": "rating,item,user\n5,20,2\n",
            "b/part-2.csv": CLEAN[:17],
            "_SUCCESS": "",
        },
        {
            "ratings.csv": CLEAN[:-7],
            "more.csv": CLEAN,
            "recs.csv": "user_id,item_id,rank,score\n1,20,1,0.5\n",
        },
        {"ratings.dat": "1::10::4.5\n", "ratings2.dat": "2::10::3\n2::20::5\n"},
        {
            "mv_0000010.txt": "10:\n1,4.5,2005-09-06\n2,3,2005-05-13\n",
            "mv_0000020.txt": "20:\n2,5,2004-01-30\n",
        },
    ],
    ids=["latest", "1M", "100K", "parts", "one more part", "two .dat", "Netflix"],
)
def test_archives_and_folders(write, tmp_path, files):
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
            write(text, f"set/{name}")
    assert (
        triples(cf.read_ratings(tmp_path / "set.zip"))
        == triples(cf.read_ratings(tmp_path / "set"))
        == EXPECTED
    )


def test_a_list_of_parts_in_several_formats(write, tmp_path):
    pq.write_table(pa.table(COLUMNS).slice(0, 2), tmp_path / "a.parquet")
    assert triples(cf.read_ratings([tmp_path / "a.parquet", str(write("2,20,5\n"))])) == EXPECTED


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pl.DataFrame,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).assign(other=[1, "a", None]).set_index(["user_id", "item_id"]),
        lambda columns: pd.DataFrame(columns).astype("category"),
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(np.column_stack(list(columns.values()))),
        lambda columns: sparse.csr_array((columns["rating"], (columns["user_id"], columns["item_id"]))),
    ],
)
def test_frames_and_matrices(make):
    assert triples(cf.read_ratings(make(COLUMNS))) == EXPECTED


def test_text_and_categorical_columns_keep_only_the_ids_in_use():
    columns = {"user": ["a", "b"], "item": ["007", "7"], "rating": ["4", "5"]}
    unused = pd.DataFrame(columns).astype({"user": pd.CategoricalDtype(["z", "b", "a"])})
    for frame in (pl.DataFrame(columns), pl.DataFrame(columns).cast(pl.Categorical), unused):
        ratings = cf.read_ratings(frame)
        assert (triples(ratings), ratings.users.as_list) == ({("a", "007", 4), ("b", "7", 5)}, ["a", "b"])


@pytest.mark.parametrize(
    "arrange",
    [np.asfortranarray, np.ascontiguousarray, lambda block: block.astype(">f8"), lambda block: block[::-1]],
)
def test_arrays_in_any_layout_are_accepted_and_left_alone(arrange):
    block = arrange(np.column_stack(list(COLUMNS.values())))
    before = block.copy()
    block.flags.writeable = False
    ratings = cf.Ratings.from_arrays(*block.T)
    quick_cofitor(2).fit(ratings)
    assert triples(ratings) == EXPECTED
    assert (block == before).all()


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7"],
        ["NA", "null", "nan"],
        ["1e5", "100000"],
        ["日本", "Ünï"],
        ["+1", "1"],
        ["0x10", "16"],
        ["1.0", "1"],
        [2**53 + 1, 2**53, -3],
        [str(2**64), "1"],
    ],
)
def test_ids_are_kept_apart_and_come_back_exactly(write, ids):
    ratings = cf.read_ratings(write("user,item,rating\n" + "".join(f"{one},{one},5\n" for one in ids)))
    assert triples(ratings) == {(one, one, 5) for one in ids}
    assert set(cf.Popular().fit(ratings).recommend()["item_id"].to_pylist()) == set(ids)


def test_unsigned_ids_past_the_signed_range():
    assert cf.Ratings.from_arrays([2**64 - 1, 1], [1, 2], [5, 5]).users.as_list == [1, 2**64 - 1]


def test_order_and_format_leave_no_trace_in_the_model(ratings, write):
    shuffled = ratings.to_arrow().take(np.random.default_rng(0).permutation(len(ratings)))
    as_text = shuffled.cast(pa.schema(dict.fromkeys(shuffled.column_names, pa.string())))
    sources = (ratings, shuffled, as_text, write(shuffled.to_pandas().to_csv(sep="\t")))
    scores = [
        quick_cofitor(3).fit(source, deterministic=True).recommend()["score"].to_pylist()
        for source in sources
    ]
    assert scores[1:] == scores[:1] * 3


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("cofitor.reading.delimited.BATCH_BYTES", 1 << 12)
    monkeypatch.setattr("cofitor.reading.files.BLOCK_BYTES", 1 << 10)
    for module in ("delimited", "values"):
        monkeypatch.setattr(f"cofitor.reading.{module}.ENCODE_ROWS", 20)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("last", "item"),
    [
        ('"9";"007";"5";"1700000000";""', "007"),
        ('"9";"a\\"";"5";"1700000000";""', 'a"'),
        ('"9";"a""b";"5";"2024-01-30";"x"', 'a"b'),
    ],
    ids=["a text id", "a backslash escape", "another kind of time"],
)
def test_what_only_the_end_of_a_long_file_shows(write, last, item):
    rows = "".join(f'"u{n}";"{n}";"3";"{10**9 + n}";"line one\nline two\nline three"\n' for n in range(3000))
    ratings = cf.read_ratings(write(f"user;item;rating;time;note\n{rows}{last}\n"))
    assert triples(ratings) == {(f"u{n}", str(n), 3) for n in range(3000)} | {("9", item, 5)}
    assert ratings.timestamps is not None


ID = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Zl", "Zp"], exclude_characters="\ufeff")
    | st.sampled_from(',;|: "\\'),
    min_size=1,
    max_size=6,
)
IDS = st.sampled_from([st.integers(-5, 2**62), ID.map(lambda text: f"i{text}d")])


@st.composite
def tables(draw):
    pairs = draw(st.lists(st.tuples(draw(IDS), draw(IDS)), min_size=1, max_size=12, unique=True))
    return [(user, item, draw(st.integers(1, 10)) / 2) for user, item in pairs]


@settings(max_examples=300)
@given(
    rows=tables(),
    separator=st.sampled_from([",", "\t", ";", "|", " ", "::"]),
    order=st.permutations(range(4)),
    header=st.booleans(),
    quote_all=st.booleans(),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    decimal=st.sampled_from(".,"),
    opening=st.sampled_from(["", "\ufeff", "Monthly export\n"]),
)
def test_any_table_in_any_dialect_reads_back_equal(
    tmp_path_factory, rows, separator, order, header, quote_all, ending, decimal, opening
):
    def line(cells):
        # Quoting every cell that holds any separator leaves a headerless file only one reading.
        quoted = (
            '"' + cell.replace('"', '""') + '"' if quote_all or set(cell) & set(',;|: "') else cell
            for cell in cells
        )
        return separator.join(quoted) + ending

    lines = [["User", "Item", "Rating", "Note"]] * header
    lines += [[str(user), str(item), str(rating).replace(".", decimal), "n"] for user, item, rating in rows]
    path = tmp_path_factory.getbasetemp() / "dialect.txt"
    path.write_bytes(
        (
            opening + "".join(line([cells[at] for at in (order if header else range(3))]) for cells in lines)
        ).encode()
    )
    assert triples(cf.read_ratings(path)) == set(rows)


@given(rows=tables())
def test_any_table_reads_back_equal_from_json_lines_parquet_and_the_csv_module(tmp_path_factory, rows):
    path, records = (
        tmp_path_factory.getbasetemp() / "table",
        [dict(zip(COLUMNS, row, strict=True)) for row in rows],
    )
    text, binary = io.StringIO(), io.BytesIO()
    csv.writer(text).writerows([COLUMNS, *rows])
    pq.write_table(pa.Table.from_pylist(records), binary)
    for content in (
        "\n".join(map(json.dumps, records)).encode(),
        text.getvalue().encode(),
        binary.getvalue(),
    ):
        path.write_bytes(content)
        assert triples(cf.read_ratings(path)) == set(rows)

import csv
import io
import json

import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import pytest
from helpers import from_rows, lists_of, rated_by

import cofitor as cf

QUICK = ("--model", "cofitor", "--epochs", 5, "--factors", 8)


@pytest.fixture
def file(ratings, tmp_path):
    pyarrow.csv.write_csv(ratings.to_arrow(), tmp_path / "ratings.csv")
    return tmp_path / "ratings.csv"


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "m.cofitor")
    return tmp_path / "m.cofitor"


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("r.csv", pyarrow.csv.read_csv),
        ("r.parquet", pyarrow.parquet.read_table),
        ("r.jsonl", pyarrow.json.read_json),
    ],
)
def test_ratings_go_in_and_each_users_list_comes_out(cli, file, ratings, tmp_path, name, read):
    cli("train", file, *QUICK, "-o", tmp_path / "m", "--checkpoint", tmp_path / "progress")
    cli("recommend", tmp_path / "m", "-k", 4, "-o", tmp_path / name)
    written, expected = read(tmp_path / name), cf.load(tmp_path / "m").recommend(k=4)
    assert written.cast(expected.schema).equals(expected)
    for user, rated in rated_by(ratings).items():
        assert len(
            set(lists_of(written.filter(pyarrow.compute.field("user_id") == user))[user]) - rated
        ) == min(4, 200 - len(rated))
    assert not (tmp_path / "progress").exists()


def test_options_reach_the_model(cli, file, ratings, tmp_path):
    cli(
        "train",
        file,
        "--model",
        "tor",
        "--epochs",
        2,
        "--factors",
        3,
        "--seed",
        4,
        "--deterministic",
        "-o",
        tmp_path / "m",
    )
    expected = cf.ToR(cf.BPR(3, epochs=2, positives="examined"), cf.PMF(3, epochs=2)).fit(
        ratings, random_state=4, num_threads=1
    )
    assert cf.load(tmp_path / "m").recommend().equals(expected.recommend())


def test_logs_of_views_and_purchases(cli, write, tmp_path):
    logs = (
        "--examinations",
        write("visitor_id,sku\n1,b\n", "views.csv"),
        "--purchases",
        write("2,c\n3,c\n", "sales.csv"),
    )
    cli("train", write("1,a,5\n2,a,5\n2,d,5\n"), *logs, "--model", "popular", "-o", tmp_path / "m")
    assert [item for item, _ in cf.load(tmp_path / "m").recommend_one(1)] == ["c", "d"]


def test_item_files_and_chosen_users(cli, saved, model, write, tmp_path):
    first, second, third = (item for item, _ in model.recommend_one(7, k=3))
    allow = write(f'\ufeffitem_id\r\n"{first}"\r\n\r\n{second},\r\n {third}\r\n99999\r\n', "allow.csv")
    cli(
        "recommend",
        saved,
        "--user",
        7,
        "--items",
        allow,
        "--exclude-items",
        write(f"{second}\n", "deny"),
        "-o",
        tmp_path / "r.csv",
    )
    assert lists_of(pyarrow.csv.read_csv(tmp_path / "r.csv")) == {7: [first, third]}
    cli(
        "recommend",
        saved,
        "--exclude-items",
        write("a\nb\n", "deny"),
        fails="names none of the model's items",
    )


def test_newcomers_get_what_the_api_gives_them(cli, saved, model, write, tmp_path):
    people = write("Who;Item;Rating\nann;1;5\nann;2;1\nbob;3;4,5\n", "people.csv")
    allowed = write("\n".join(map(str, range(1, 50))), "items.txt")
    printed = cli("recommend-for", saved, people, "--user", "Who", "-k", 3, "--items", allowed)
    found = lists_of(pyarrow.csv.read_csv(io.BytesIO(printed.encode())))
    for name, ratings in {"ann": {1: 5, 2: 1}, "bob": {3: 4.5}}.items():
        assert found[name] == [item for item, _ in model.recommend_for(ratings, 3, range(1, 50))]
    cli("recommend-for", saved, people, "--user", "Who", "-o", people, fails="overwrite")


def test_ids_that_look_like_formulas_stay_text(cli, tmp_path):
    ids = ["=1+1", "+1", "-x", "@a", "'=b", "'c", 'say "hi", <b>', "007"]
    cf.Popular().fit(from_rows([("u", "own", 5)] + [("=v", one, 5) for one in ids])).save(tmp_path / "m")
    rows = list(csv.DictReader(io.StringIO(cli("recommend", tmp_path / "m"))))
    assert {row["item_id"] for row in rows} == {
        "own",
        "'=1+1",
        "'+1",
        "'-x",
        "'@a",
        "''=b",
        "'c",
        'say "hi", <b>',
        "007",
    }
    assert {row["user_id"] for row in rows} == {"u", "'=v"}
    cli("recommend", tmp_path / "m", "-o", tmp_path / "r.jsonl")
    assert {json.loads(line)["item_id"] for line in (tmp_path / "r.jsonl").read_text().splitlines()} == {
        "own",
        *ids,
    }


def test_mistakes_are_short_errors_and_destroy_nothing(cli, file, saved, tmp_path):
    before = file.read_bytes(), saved.read_bytes()
    cli("train", file, "-o", file, fails="would overwrite")
    cli("train", tmp_path, "-o", file, fails="would overwrite")
    cli("train", tmp_path / "other.csv", "-o", file, fails="exists and is not a model")
    cli("train", file, "-o", tmp_path / "nowhere" / "m", fails="there is no folder")
    cli("train", tmp_path / "nope.csv", "-o", saved, fails="cannot read")
    cli("train", file, "--model", "bpr", "--epochs", -1, "-o", saved, fails="epochs must be at least 0")
    cli("train", file, "--model", "pmf", "--learning-rate", 9, "-o", saved, fails="PMF diverged")
    cli("train", file, "--model", "popular", "--factors", 9, "-o", saved, fails="--factors does not apply")
    cli("train", saved, "-o", tmp_path / "m2", fails="is a model, not ratings")
    cli("recommend", file, fails="not written by cofitor")
    cli("recommend", saved, "-o", tmp_path / "r.xlsx", fails="end its name in .csv")
    cli("recommend", saved, "-k", 1, "-o", lists := tmp_path / "lists.csv")
    earlier, hint = lists.read_bytes(), 'not in the training data; recommend with --unknown "popular"'
    cli("recommend", saved, "--user", 99999, "-o", lists, fails=f"unknown user 99999: {hint}")
    assert lists.read_bytes() == earlier
    assert (file.read_bytes(), saved.read_bytes()) == before


@pytest.mark.parametrize("name", ["old.csv", "old.parquet", "old.jsonl"])
def test_ratings_are_never_replaced_by_lists_or_a_model(cli, saved, model, ratings, tmp_path, name):
    path, frame = tmp_path / name, ratings.to_arrow().to_pandas()
    {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".jsonl": frame.to_json}[path.suffix](path)
    before = path.read_bytes()
    cli("recommend", saved, "-o", path, fails="not a file of lists")
    with pytest.raises(cf.InputError, match="not a model"):
        model.save(path)
    assert path.read_bytes() == before
    path.unlink()
    cli("recommend", saved, "-o", path, "-k", 9)
    size = path.stat().st_size
    cli("recommend", saved, "-o", path, "-k", 1)
    assert path.stat().st_size < size


def test_inspect_says_how_the_file_was_understood(cli, write):
    shown = " ".join(cli("inspect", write("userId;movieId;stars\n1;1;10\n1;1;10\n2;1;7\n2;2;3\n")).split())
    for fact in (
        "separator semicolon",
        "item column 'movieId'",
        "ratings 3",
        "duplicates merged 1",
        "scale 1 to 10",
        "purchases 1 (ratings of 9.4375 or more)",
        "users with no purchase 1",
        "7 ###",
    ):
        assert fact in shown


def test_evaluate_prints_what_the_api_gives(cli, file, ratings):
    train, test = ratings.split(0.8, 0.2)
    expected = cf.evaluate(cf.Popular().fit(train), test, k=3)
    assert json.loads(cli("evaluate", file, "--model", "popular", "-k", 3, "--json"))["metrics"] == dict(
        expected
    )
    assert "after PMF" in cli("evaluate", file, *QUICK)


def test_the_demo_beats_the_baseline(cli):
    lines = [line.split() for line in cli("demo").splitlines()]
    ndcg = next(line for line in lines if "ndcg" in line).index("ndcg") - 2
    baseline, final = (
        next(line[len(label) :] for line in lines if line[: len(label)] == label)
        for label in (["most", "purchased"], ["after", "BPR"])
    )
    assert float(final[ndcg]) > 2 * float(baseline[ndcg])


def test_bench_reports_each_stage_and_thread_count(cli, monkeypatch):
    monkeypatch.setenv("COFITOR_BACKEND", "")
    monkeypatch.setattr("cofitor.throughput.STEPS_BEFORE_RANKING", 1000)
    options = (
        "--shape",
        "50,40,500",
        "--factors",
        4,
        "--threads",
        1,
        "--threads",
        2,
        "--repeats",
        1,
        "--seconds",
        0.01,
    )
    found = json.loads(cli("bench", *options, "--backend", "portable", "--json"))
    assert (found["backend"], [row["threads"] for row in found["results"]]) == ("portable", [1, 2])
    assert list(found["results"][1]["steps_per_second"]) == ["WeightedBPR", "PMF", "BPR"]
    assert "users ranked/s" in cli("bench", *options)
    cli("bench", "--backend", "mmx", fails="must be one of")

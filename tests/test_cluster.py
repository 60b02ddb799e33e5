"""Work on a real Ray cluster of several nodes. `tests/local_cluster.py` says how to run these."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from helpers import quick_cofitor, triples
from local_cluster import local_cluster, worker_processes

import cofitor as cf
from cofitor.cluster.workspace import Workspace
from cofitor.study import tuning

pytestmark = [
    pytest.mark.ray,
    # Ray uses its own deprecated settings, and leaves its log files to the garbage collector.
    pytest.mark.filterwarnings("ignore::DeprecationWarning:ray"),
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"),
]
EXACT = {"deterministic": True, "ray": "auto"}
LONG = cf.WeightedBPR(12, 0.02, epochs=1200)


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with local_cluster() as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_parts(table, folder="parts", count=3):
    Path(folder).mkdir()
    shuffled = table.take(np.random.default_rng(0).permutation(len(table)))
    for at, rows in enumerate(np.array_split(np.arange(len(table)), count)):
        pq.write_table(shuffled.take(rows), f"{folder}/{at}.parquet", row_group_size=2000)
    return folder


@pytest.mark.parametrize("workers", [2, 3])
def test_a_fit_across_workers_is_an_ordinary_model_as_good_as_a_local_one(workers):
    train, test = cf.datasets.synthetic(4000, 500, 200_000).split(0.7, 0.3)
    parts = write_parts(train.to_arrow())
    model = cf.cluster.fit(quick_cofitor(), parts, "model", workers=workers, **EXACT)
    local_fits = [quick_cofitor().fit(train, random_state=seed, deterministic=True) for seed in range(4)]
    assert sorted(path.name for path in Path().iterdir()) == ["model", "parts"]
    assert triples(model.fitted.history) == triples(train)
    assert cf.load("model").recommend().equals(model.recommend())
    for name, curve in local_fits[0].curves.items():
        assert model.curves[name].steps.sum() == pytest.approx(curve.steps.sum(), rel=0.001)
        assert model.curves[name].loss[-1] == pytest.approx(curve.loss[-1], rel=0.03)
    # Seeds differ by a standard deviation of 0.005.
    usual = np.mean([cf.evaluate(local, test)["ndcg"] for local in local_fits])
    assert cf.evaluate(model, test)["ndcg"] == pytest.approx(usual, abs=0.015)
    assert len(model.update(test).recommend_for({1: 5})) == 10


def test_shards_read_as_one_file_would(cli):
    """Text ids, another scale, unrated rows, and repeated pairs in different files."""
    rng = np.random.default_rng(1)
    users, items = (
        pc.binary_join_element_wise("0", pa.array(rng.integers(count, size=3000)).cast(pa.string()), "")
        for count in (100, 30)
    )
    columns = {"who": users, "item": items, "rating": rng.integers(11, size=3000), "time": range(3000)}
    parts = write_parts(pa.table(columns))
    reading = ["--user", "who", "--unrated", 0]
    cli("train", parts, "-o", "model", "--ray", "auto", "--model", "pmf", "--epochs", 0, *reading)
    local = cf.PMF(epochs=0).fit(cf.read_ratings(parts, user="who", unrated=0))
    model = cf.load("model")
    assert model.fitted.history.to_arrow().equals(local.fitted.history.to_arrow())
    assert model.fitted.history.scale == local.fitted.history.scale
    assert model.predict(users, items) == pytest.approx(local.predict(users, items), abs=0.01)


@pytest.fixture(scope="module")
def unbroken(cluster, ratings, tmp_path_factory):
    """(the ratings' folder, the lists of a fit that nothing interrupted)."""
    folder = tmp_path_factory.mktemp("unbroken")
    parts = write_parts(ratings.to_arrow(), folder / "parts")
    return parts, cf.cluster.fit(LONG, parts, folder / "model", **EXACT).recommend()


def fit_with_accident(parts, accident):
    """Cause the accident after the second checkpoint. Returns the model and each checkpoint's place."""
    workspace, places = Workspace(Path("model.progress")), [0]
    with ThreadPoolExecutor() as pool:
        fit = pool.submit(cf.cluster.fit, LONG, parts, "model", **EXACT)
        while not wait([fit], 0.02).done:
            if (position := workspace.position(0)) and position["slices"] != places[-1]:
                places.append(position["slices"])
                if len(places) == 3:
                    accident()
    assert places[2] < LONG.epochs
    return fit.result(), places


def test_a_killed_worker_costs_only_the_work_since_the_checkpoint(unbroken):
    model, places = fit_with_accident(unbroken[0], lambda: worker_processes()[0].kill())
    assert places == sorted(places)
    assert model.recommend().equals(unbroken[1])


def test_the_other_nodes_finish_the_work_of_a_lost_one(cluster, unbroken):
    model, places = fit_with_accident(
        unbroken[0], lambda: cluster.remove_node(min(cluster.worker_nodes, key=id))
    )
    cluster.add_worker_node(1)
    assert places == sorted(places)
    assert model.recommend().equals(unbroken[1])


def test_a_failed_call_resumes_but_not_with_other_settings(unbroken, monkeypatch):
    def full_disk(*_):
        raise cf.FileError("no space")

    with monkeypatch.context() as patch:
        patch.setattr("cofitor.model_file.save", full_disk)
        with pytest.raises(cf.FileError):
            cf.cluster.fit(cf.BPR(4, epochs=3), unbroken[0], "model", **EXACT)
    with pytest.raises(cf.ModelFileError, match="other settings"):
        cf.cluster.fit(cf.BPR(4, epochs=4), unbroken[0], "model", **EXACT)
    monkeypatch.setattr("cofitor.cluster.fitting.start_stage", None)
    assert len(cf.cluster.fit(cf.BPR(4, epochs=3), unbroken[0], "model", **EXACT).curves["BPR"].steps) == 3


def test_a_workers_error_arrives_as_itself(ratings):
    parts = write_parts(ratings.to_arrow())
    with pytest.raises(cf.DivergenceError, match="lower learning_rate"):
        cf.cluster.fit(cf.PMF(learning_rate=50), parts, "model")
    with pytest.raises(cf.InputError, match="its columns are"):
        cf.cluster.fit(cf.PMF(), parts, "model", user="nobody")
    with pytest.raises(cf.InputError, match="no purchases"):
        cf.cluster.fit(cf.BPR(), parts, "model", scale=(0, 100))
    assert [path.name for path in Path().iterdir()] == ["parts"]


def test_mistakes_are_refused_before_any_work(ratings, write):
    parts, notes = write_parts(ratings.to_arrow()), write("mine", "notes/notes.txt")
    with pytest.raises(cf.InputError, match="holds other files"):
        cf.cluster.fit(cf.PMF(), parts, "model", checkpoint="notes")
    assert notes.read_text() == "mine"
    with pytest.raises(cf.InputError, match="deleted at the end"):
        cf.cluster.fit(cf.PMF(), parts, "model", checkpoint=".")
    with pytest.raises(cf.InputError, match="Parquet"):
        cf.cluster.fit(cf.PMF(), write("1,2,3\n"), "model")
    with pytest.raises(cf.InputError, match="not Auto"):
        cf.cluster.fit(cf.Auto(), parts, "model")
    with pytest.raises(cf.ClusterError, match="HOST:PORT"):
        cf.cluster.fit(cf.PMF(), parts, "model", ray="nowhere")


def test_lists_equal_the_local_ones(model, cli):
    model.save("model")
    cli("recommend", "model", "-k", 7, "-o", "everyone", "--ray", "auto")
    assert len(list(Path("everyone").iterdir())) > 1
    assert pq.read_table("everyone").equals(model.recommend(k=7))
    request = {"items": range(1, 90), "exclude_items": [2], "exclude_pairs": {5: [1]}, "unknown": "popular"}
    cf.cluster.recommend("model", "some", [5, 99_999, 3], **request)
    assert pq.read_table("some").equals(model.recommend([5, 99_999, 3], **request))
    with pytest.raises(cf.FileError, match="not an empty folder"):
        cf.cluster.recommend("model", "some")


def test_a_deterministic_study_equals_the_local_one(ratings, monkeypatch):
    monkeypatch.setattr(tuning, "PAPER_GRID", {"regularization": (0.01, 0.1), "epochs": (3, 9)})
    models = {
        "cascade": quick_cofitor(),
        "EASE": cf.EASE(),
        "theirs": lambda train: cf.Popular().fit(train).recommend(),
    }
    here, there = (
        cf.compare(models, ratings, 2, tune=True, deterministic=True, ray=ray) for ray in (None, "auto")
    )
    assert there.per_user.equals(here.per_user)
    assert there.settings == here.settings
    train, valid = ratings.split(0.8, 0.2)
    here, there = (
        cf.tune(quick_cofitor(), train, valid, deterministic=True, ray=ray) for ray in (None, "auto")
    )
    assert there.recommend().equals(here.recommend())
    searched = cf.tune(cf.EASE(), train, valid, seconds=0.01, ray="auto")
    assert searched.recommend().equals(searched.with_settings().fit(train).recommend())


def test_the_manuals_examples_run(ratings):
    pyarrow.csv.write_csv(ratings.to_arrow(), "ratings.csv")
    write_parts(ratings.to_arrow())
    page, names = (Path(__file__).parent.parent / "docs/cluster.md").read_text(encoding="utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        # The paper's thousand epochs would take minutes.
        exec(example.replace("cf.CoFiToR()", "quick()"), names := names | {"quick": quick_cofitor})
    assert pq.read_table("recs").equals(names["model"].recommend())


def test_the_papers_study_equals_the_local_one(ratings, cli, monkeypatch):
    monkeypatch.setattr(tuning, "PAPER_GRID", {"regularization": (0.01,), "epochs": (3, 9)})
    parts = write_parts(ratings.to_arrow())
    here = cli("reproduce", parts, "-o", "here", "--deterministic")
    assert cli("reproduce", parts, "-o", "there", "--deterministic", "--ray", "auto") == here

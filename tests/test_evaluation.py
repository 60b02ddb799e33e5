from collections import Counter

import numpy as np
import pytest
import reference
from helpers import from_rows, lists_of, quick_cofitor, triples

import cofitor as cf


@pytest.fixture(scope="module")
def held_out(ratings):
    train, test = ratings.split(0.7, 0.3)
    relevant = {}
    for user, item, rating in triples(test):
        if rating == 5 and user in train.users.as_list:
            relevant.setdefault(user, set()).add(item)
    return quick_cofitor().fit(train, deterministic=True), test, relevant


def mean_metrics(lists, relevant, k):
    rows = [reference.metrics(lists[user], items, k) for user, items in relevant.items()]
    return {name: np.mean([row[name] for row in rows]) for name in rows[0]}


@pytest.mark.parametrize("k", [1, 5, 500])
def test_the_five_metrics_equal_the_reference(held_out, k):
    model, test, relevant = held_out
    report, expected = cf.evaluate(model, test, k), mean_metrics(lists_of(model.recommend(k=k)), relevant, k)
    assert {name: report[name] for name in expected} == pytest.approx(expected)
    assert report.judged == len(relevant)


@pytest.mark.parametrize("k", [5, 10])
def test_metrics_equal_those_of_trec_eval(held_out, k):
    pytrec_eval = pytest.importorskip("pytrec_eval", reason="it has no wheel for Linux on Arm")
    model, test, relevant = held_out
    truth = {str(user): {str(item): 1 for item in items} for user, items in relevant.items()}
    run = {
        str(user): {str(item): -float(rank) for rank, item in enumerate(items)}
        for user, items in lists_of(model.recommend(k=k)).items()
    }
    names = {"ndcg": f"ndcg_cut_{k}", "precision": f"P_{k}", "recall": f"recall_{k}", "mrr": "recip_rank"}
    theirs = pytrec_eval.RelevanceEvaluator(truth, {"ndcg_cut", "P", "recall", "recip_rank"}).evaluate(run)
    report = cf.evaluate(model, test, k)
    assert report["ndcg"] > 0.1
    for ours, name in names.items():
        assert report[ours] == pytest.approx(np.mean([user[name] for user in theirs.values()]))


def test_each_stage_is_scored_on_the_top_k_of_its_own_list(held_out):
    model, test, relevant = held_out
    first, second = (lists_of(model.stage(0).recommend(k=15)), {})
    for user, items in first.items():
        second[user] = [
            items[at] for at in np.argsort(-model.stage("PMF").predict(user, items), kind="stable")
        ]
    stages = cf.evaluate(model, test).stages
    assert list(stages) == ["WeightedBPR", "PMF", "BPR"]
    assert stages["WeightedBPR"]["ndcg"] == pytest.approx(mean_metrics(first, relevant, 5)["ndcg"])
    assert stages["PMF"]["ndcg"] == pytest.approx(mean_metrics(second, relevant, 5)["ndcg"])


TRAIN = [(1, 10, 5), (2, 10, 5), (2, 20, 5), (3, 30, 2)]


def test_the_report_says_who_was_left_out_and_why():
    test = from_rows([(1, 20, 5), (1, 99, 5), (2, 30, 4), (3, 10, 1), (4, 10, 5)])
    report = cf.evaluate(cf.Popular().fit(from_rows(TRAIN)), test, k=1)
    assert (report.judged, report.left_out) == (1, {"no training rating": 1, "no test purchase": 2})
    assert (report["precision"], report["recall"]) == (1, 0.5)
    assert "Judged 1 test users; left out 1 with no training rating, 2 with no test purchase" in repr(report)


def test_ids_match_when_only_one_file_had_ids_that_are_not_numbers(write):
    model = cf.Popular().fit(write("1,007,5\n2,007,5\n2,7,5\n", "train.csv"))
    assert cf.evaluate(model, write("1,7,5\n", "test.csv"), k=1)["ndcg"] == 1


def test_a_purchase_is_what_it_was_in_training():
    model = cf.Popular().fit(from_rows([(user, item, 2 * rating) for user, item, rating in TRAIN]))
    # On its own, this test set would look like five stars.
    with pytest.raises(cf.InputError, match=r"no user can be judged.* 9\.4375 or more"):
        cf.evaluate(model, from_rows([(1, 20, 5)]))


def test_test_pairs_that_were_trained_on_give_a_warning():
    with pytest.warns(cf.CofitorWarning, match="1 of 2 test pairs were also trained on") as caught:
        cf.evaluate(cf.Popular().fit(from_rows(TRAIN)), from_rows([(1, 10, 5), (1, 20, 5)]))
    assert caught[0].filename == __file__


def test_several_lengths_and_the_figures_beyond_the_papers(held_out):
    model, test, relevant = held_out
    report, history = cf.evaluate(model, test, k=[5, 10]), model.fitted.history
    assert report["ndcg@10"] == cf.evaluate(model, test, k=10)["ndcg"] != report["ndcg"]
    listed = model.recommend(list(relevant), k=5)["item_id"].to_pylist()
    raters = Counter(item for _, item, _ in triples(history))
    assert report["coverage"] == len(set(listed)) / len(history.items)
    assert report["popularity"] == pytest.approx(
        np.mean([raters[item] for item in listed]) / len(history.users)
    )
    wide = lists_of(model.stage(0).recommend(k=15))
    held = [item in wide[user] for user, items in relevant.items() for item in items]
    assert report.stages["WeightedBPR"]["held"] == pytest.approx(np.mean(held))
    assert report.baseline == dict(cf.evaluate(cf.Popular().fit(history), test))
    groups = report.by_activity.values()
    assert len(groups) == 4
    assert sum(group["ndcg"] * group["users"] for group in groups) / report.judged == pytest.approx(
        report["ndcg"]
    )

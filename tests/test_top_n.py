"""Top-N and re-ranking give what a full sort gives, on every back end."""

import numpy as np
import pytest
import reference
from helpers import FACTORS, random_parameters, to_tables
from hypothesis import given, settings
from hypothesis import strategies as st

from cofitor import arrays
from cofitor.cpu import BACKENDS, Cpu
from cofitor.ranking.chain import Chain
from cofitor.ranking.factors import Factors
from cofitor.ranking.item_weights import ItemWeights
from cofitor.ranking.ranker import NO_ITEM, Eligible, Lists


def whole_numbers(rng, users, items, factors):
    """Every sum is exact in float32, and ties abound."""
    shapes = [(users, factors), (items, factors), (users,), (items,)]
    return reference.Parameters(*(rng.integers(-2, 3, shape) for shape in shapes)).copy()


def near_twins(rng, users, items, factors):
    """Items differ by much less than a byte's step, and users barely differ from the mean."""
    p = random_parameters(rng, users, items, factors)
    p.V[:], p.U[:], p.item_bias[:] = p.V[0] + p.V * 1e-3, p.U[0] + p.U * 1e-6, p.item_bias * 1e-7
    return p


def aligned(rng, users, items, factors):
    """All rows point one way, where Cauchy–Schwarz is tight and the 16-bit sums are largest."""
    p, direction = random_parameters(rng, users, items, factors), rng.choice([-1, 1], factors)
    p.U[:], p.V[:] = rng.normal(size=(users, 1)) * direction, rng.normal(size=(items, 1)) * direction
    return p


def wild_sizes(rng, users, items, factors):
    p = random_parameters(rng, users, items, factors)
    for array in p.arrays():
        array *= (
            10.0 ** rng.integers(-25, 8)
            * 10.0 ** rng.integers(-3, 3, array.shape)
            * (rng.random(array.shape) < 0.8)
        )
    return p


@st.composite
def requests(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    users, items = (
        draw(st.sampled_from([1, 3, 4, 9, 70])),
        draw(st.sampled_from([1, 33, 129, 159, 160, 161, 700])),
    )
    hidden = rng.random((users, items)) < rng.choice([0, 0.1, 0.9, 1], (users, 1))
    allowed, denied = (
        rng.integers(0, items, int(items * draw(st.sampled_from([0, 0.05, 1])))).astype(np.int32)
        if draw(st.booleans())
        else None
        for _ in range(2)
    )
    eligible = Eligible(
        (arrays.offsets_of(hidden.sum(axis=1)), np.nonzero(hidden)[1].astype(np.int32)),
        allowed,
        denied,
        items,
    )
    open_items = set(range(items) if allowed is None else allowed.tolist()) - set(
        () if denied is None else denied.tolist()
    )
    return rng, users, items, eligible, [[item for item in open_items if not row[item]] for row in hidden]


def listed(lists):
    return [[item for item in row if item != NO_ITEM] for row in lists.items.tolist()]


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=80)
@given(
    request=requests(),
    factors=st.sampled_from([0, *FACTORS]),
    k=st.sampled_from([1, 5, 40]),
    threads=st.integers(1, 3),
)
def test_top_n_equals_a_full_sort_with_ties(backend, request, factors, k, threads):
    rng, users, items, eligible, choices = request
    p = whole_numbers(rng, users, items, factors)
    lists = Factors(*to_tables(p)).top(np.arange(users, dtype=np.int32), eligible, k, Cpu(backend, threads))
    expected = [reference.top_n(scores, own, k) for scores, own in zip(p.scores(), choices, strict=True)]
    assert listed(lists) == expected
    for found, scores, own in zip(lists.scores, p.scores(), expected, strict=True):
        assert found[: len(own)].tolist() == scores[own].tolist()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("make", [random_parameters, near_twins, aligned, wild_sizes])
@settings(max_examples=30)
@given(request=requests(), factors=st.sampled_from([*FACTORS, 256, 4096]), k=st.sampled_from([1, 5]))
def test_the_bounds_never_drop_an_item_that_belongs(backend, make, request, factors, k):
    rng, users, items, eligible, choices = request
    users, choices, cpu = min(users, 9), choices[:9], Cpu(backend, 1)
    p = make(rng, users, items, factors)
    ranker, everyone = Factors(*to_tables(p)), np.arange(users, dtype=np.int32)
    every_item = Lists(
        np.tile(np.arange(items, dtype=np.int32), (users, 1)), np.zeros((users, items), np.float32)
    )
    in_full, scores = ranker.rerank(everyone, every_item, items, cpu), np.empty((users, items))
    np.put_along_axis(scores, in_full.items, in_full.scores, axis=1)
    size = reference.Parameters(*map(np.abs, p.arrays())).scores()
    assert (np.abs(scores - p.scores()) <= 1e-5 * size + 1e-36).all()
    assert listed(ranker.top(everyone, eligible, k, cpu)) == [
        reference.top_n(*one, k) for one in zip(scores, choices, strict=True)
    ]


@pytest.mark.parametrize("backend", BACKENDS)
@given(request=requests(), k=st.integers(1, 6))
def test_a_chain_equals_the_reference_cascade(backend, request, k):
    rng, users, items, eligible, choices = request
    stages, buys = (
        [whole_numbers(rng, users, items, factors) for factors in (17, 2, 5)],
        rng.random(users) < 0.6,
    )
    rankers = [
        Factors(*to_tables(p), trained=trained) for p, trained in zip(stages, (None, None, buys), strict=True)
    ]
    trace = Chain(tuple(rankers), (3, 2)).trace(
        np.arange(users, dtype=np.int32), eligible, k, Cpu(backend, 2)
    )
    every_score = [p.scores() for p in stages]
    for user, own in enumerate(choices):
        scores = [every_score[0][user], every_score[1][user], every_score[2][user] if buys[user] else None]
        expected = reference.cascade(scores, own, [3 * k, 2 * k, k])
        assert [listed(lists)[user] for lists in trace] == expected
        assert (
            trace[-1].scores[user, : len(expected[-1])].tolist()
            == scores[2 if buys[user] else 1][expected[-1]].tolist()
        )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("k", [1, 20, 700])
@pytest.mark.parametrize("filtered", [False, True])
def test_item_weights_rank_as_a_full_sort_however_few_items_a_user_reaches(backend, k, filtered):
    rng, users, items, cpu = np.random.default_rng(k), 40, 601, Cpu(backend, 2)
    # From users who reach no item to users who reach them all. Sums are exact, and ties abound.
    rated = rng.random((users, items)) < rng.permutation(np.geomspace(1e-4, 1, users))[:, None]
    weights = rng.integers(-2, 3, (items, items)) * (rng.random((items, items)) < 0.01)
    prior = (rng.integers(0, 4, items) / 8).astype(np.float32)

    def sparse(dense):
        rows, columns = np.array(np.nonzero(dense), np.int32, order="C")
        values = dense[rows, columns].astype(np.float32)
        return arrays.Sparse.from_entries(rows, columns, values, len(dense), cpu)

    ranker, everyone = ItemWeights.of(sparse(rated), sparse(weights), prior), np.arange(users, dtype=np.int32)
    catalogue, scores = np.arange(items, dtype=np.int32), rated @ weights + prior
    allowed, denied = (catalogue[::2].copy(), catalogue[::7].copy()) if filtered else (None, None)
    closed = rated | (filtered & ((catalogue % 2 == 1) | (catalogue % 7 == 0)))
    lists = ranker.top(everyone, Eligible(sparse(rated)[:2], allowed, denied, items), k, cpu)
    for user, (found, found_scores) in enumerate(zip(*lists, strict=True)):
        expected = [item for item in np.argsort(-scores[user], kind="stable") if not closed[user, item]][:k]
        assert found.tolist() == expected + [NO_ITEM] * (len(found) - len(expected))
        assert found_scores[: len(expected)].tolist() == scores[user, expected].tolist()
    assert (ranker.score(everyone, np.tile(catalogue, (users, 1)), cpu) == scores).all()

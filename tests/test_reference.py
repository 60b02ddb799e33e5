"""The reference's updates are the gradients of its objectives."""

import numpy as np
import pytest
import reference
from helpers import random_parameters
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("step", "objective", "where"),
    [
        (reference.bpr_step, reference.bpr_objective, (1, 0, 2)),
        (reference.pmf_step, reference.pmf_objective, (1, 2)),
    ],
)
@given(seed=st.integers(0, 2**32), value=st.floats(0.03, 2), alpha=st.floats(0, 0.5))
def test_a_step_goes_down_the_finite_difference_gradient(step, objective, where, seed, value, alpha):
    start = random_parameters(np.random.default_rng(seed), users=2, items=3, factors=4)
    moved, gamma = start.copy(), 0.1
    step(moved, *where, value, gamma, alpha)
    for which, array in enumerate(start.arrays()):
        for index in np.ndindex(array.shape):
            above, below = start.copy(), start.copy()
            above.arrays()[which][index] += 1e-6
            below.arrays()[which][index] -= 1e-6
            slope = (objective(above, *where, value, alpha) - objective(below, *where, value, alpha)) / 2e-6
            assert moved.arrays()[which][index] - array[index] == pytest.approx(-gamma * slope, abs=1e-7)


def test_metrics_of_a_worked_example():
    found = reference.metrics(["a", "b", "c", "d", "e"], {"b", "e", "z"}, 5)
    ndcg = (0.630930 + 0.386853) / (1 + 0.630930 + 0.5)
    expected = {
        "precision": 0.4,
        "recall": 2 / 3,
        "f1": 0.5,
        "ndcg": ndcg,
        "one_call": 1,
        "map": 0.3,
        "mrr": 0.5,
    }
    assert found == pytest.approx(expected, abs=1e-6)

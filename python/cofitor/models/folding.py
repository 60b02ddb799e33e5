"""The factors of users who are new to an SGD stage or have new ratings, and what each rating gave them."""

import numpy as np

from cofitor import _native, arrays
from cofitor.arrays import Doubles, Floats, Indices, Sparse
from cofitor.cpu import Cpu
from cofitor.errors import DivergenceError
from cofitor.models.loop import LARGEST_VALUE, Recipe
from cofitor.ranking.factors import Factors

# (learning rate, least steps, least epochs). A pairwise stage's users are trained to near their optimum,
# and a pointwise stage's are stopped about as early as its decaying rate stops them.
PAIRWISE = (0.25, 400, 8)
POINTWISE = (0.02, 0, 10)
STEPS_PER_CALL = 1e6
NEGATIVES_IN_MEAN = 1000


def fit_users(
    users: Floats, records: Sparse, fitted: Factors, negatives: Indices | None, recipe: Recipe, cpu: Cpu
) -> None:
    """Train `users` in place on their `records`, against the fixed items of `fitted`."""
    rate, steps, epochs = POINTWISE if negatives is None else PAIRWISE
    work = np.maximum(steps, epochs * (records.offsets[1:] - records.offsets[:-1]))
    many = work.sum() > STEPS_PER_CALL
    for rows, _ in (
        arrays.row_blocks(arrays.offsets_of(work), int(STEPS_PER_CALL * cpu.threads))
        if many
        else [(slice(0, len(users)), None)]
    ):
        _native.fold_in(
            records._replace(offsets=records.offsets[rows.start : rows.stop + 1]),
            users[rows],
            fitted.items,
            fitted.factors,
            negatives,
            learning_rate=min(rate, 0.5 / (recipe.regularization + 1e-9)),
            regularization=recipe.regularization,
            least_steps=steps,
            least_epochs=epochs,
            cpu=cpu.for_work(float(work.sum()) * 5e-8),
        )
    if not np.abs(users).max() < LARGEST_VALUE:
        raise DivergenceError(f"{recipe.name} diverged while fitting new ratings; its factors are too large")


def shares_of_score(
    own: Sparse, fitted: Factors, user: int, item: int, negatives: Indices | None, recipe: Recipe
) -> Doubles:
    """Where SGD comes to rest, α·n·U_u is the sum of the user's n gradients. This splits U_u·V_i by them."""
    row, rated = fitted.users[user].astype(np.float64), fitted.items[own.items].astype(np.float64)
    if negatives is None:
        pulls = (own.values - rated @ row)[:, None] * rated
    else:
        negatives = negatives[~np.isin(negatives, own.items)]
        others = fitted.items[negatives[:: 1 + len(negatives) // NEGATIVES_IN_MEAN]].astype(np.float64)
        margins = (rated @ row)[:, None] - others @ row
        g = own.values[:, None] * np.exp(-np.logaddexp(0, margins)) / max(len(others), 1)
        pulls = g.sum(axis=1, keepdims=True) * rated - g @ others
    factors = slice(_native.BIAS_COLUMNS, None)
    shares: Doubles = (
        pulls[:, factors]
        @ fitted.items[item, factors]
        / (max(recipe.regularization, 1e-3) * max(len(rated), 1))
    )
    return shares * fitted.slope

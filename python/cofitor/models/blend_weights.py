"""Fits a blend's weights to validation purchases, by a softmax over each user's wide list."""

from dataclasses import dataclass

import numpy as np

from cofitor import _native, arrays
from cofitor.arrays import Doubles, Flags, Floats
from cofitor.cpu import Cpu
from cofitor.ranking.blended import MAIN_FEATURE, opinions

# The pull towards the first stage's order is worth this many users.
PRIOR_USERS = 10
USERS_PER_BLOCK = 200
USERS_IN_CURVATURE = 600
MOST_ITERATIONS = 30


def only_stage(stage: int, stages: int) -> Floats:
    """Weights that give one stage's order."""
    weights = np.zeros((stages, _native.BLEND_FEATURES), np.float32)
    weights[stage, MAIN_FEATURE] = 1
    return weights


@dataclass(frozen=True)
class Solution:
    weights: Floats
    loss: float


def fit_weights(scores: Floats, traits: Floats, hits: Flags, cpu: Cpu) -> Solution:
    """`scores` is by (stage, user, place), with NaN in unused places."""
    useful = hits.any(axis=1)
    if not useful.any():
        return Solution(only_stage(0, len(scores)), 0.0)
    problem = _Softmax(scores[:, useful], traits[useful], hits[useful], cpu)
    weights = problem.prior
    loss, gradient, chances = problem.evaluate(weights)
    for _ in range(MOST_ITERATIONS):
        step = np.linalg.solve(problem.curvature(chances), gradient)
        while (trial := problem.evaluate(weights - step))[0] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        weights, gain = weights - step, loss - trial[0]
        loss, gradient, chances = trial
        if gain < 1e-4:
            break
    return Solution((weights / problem.spread).reshape(len(scores), -1).astype(np.float32), loss)


class _Softmax:
    """Sums go through `einsum`, which unlike BLAS stays on this thread and adds in a fixed order."""

    def __init__(self, scores: Floats, traits: Floats, hits: Flags, cpu: Cpu) -> None:
        self.unused = np.isnan(scores[0])
        self.x = _native.blend_features(opinions(scores, scores, traits), cpu)
        squares = np.zeros(len(self.x))
        for block in arrays.blocks(len(hits), USERS_PER_BLOCK):
            x, unused = self.x[:, block], self.unused[block]
            x[:, unused] = 0
            x -= x.sum(axis=2, keepdims=True) / (~unused).sum(axis=1, keepdims=True, dtype=np.float32)
            squares += np.square(x).sum(axis=(1, 2))
        self.spread = np.sqrt(squares / hits.size)
        self.spread[self.spread < 1e-12] = 1
        self.x /= self.spread.astype(np.float32)[:, None, None]
        # Between counting users and counting purchases, as NDCG is.
        self.targets = (hits / np.sqrt(hits.sum(axis=1, keepdims=True))).astype(np.float32)
        self.targets /= self.targets.sum()
        self.mass = self.targets.sum(axis=1, keepdims=True)
        self.prior: Doubles = only_stage(0, len(scores)).ravel().astype(np.float64) * self.spread
        self.pull = PRIOR_USERS / len(hits)

    def evaluate(self, weights: Doubles) -> tuple[float, Doubles, Floats]:
        """The loss, its gradient, and the chance of each place."""
        logits = np.einsum("f,fup->up", weights.astype(np.float32), self.x)
        logits[self.unused] = -1e30
        logits -= logits.max(axis=1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        chances, away = np.exp(logits), weights - self.prior
        loss = self.pull / 2 * (away**2).sum() - (self.targets * logits).sum(dtype=np.float64)
        errors = chances * self.mass - self.targets
        gradient = self.pull * away + np.einsum("up,fup->fu", errors, self.x).sum(axis=1, dtype=np.float64)
        return float(loss), gradient, chances

    def curvature(self, chances: Floats) -> Doubles:
        """From a sample of users, which is enough to point Newton's steps."""
        some = slice(None, None, 1 + len(chances) // USERS_IN_CURVATURE)
        x, chances, mass = self.x[:, some], chances[some], self.mass[some]
        x = (x - np.einsum("fup,up->fu", x, chances)[:, :, None]) * np.sqrt(chances * mass / mass.sum())
        x = x.reshape(len(x), -1)
        curvature: Doubles = np.einsum("fn,gn->fg", x, x) + self.pull * np.eye(len(x))
        return curvature

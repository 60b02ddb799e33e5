"""The method in plain NumPy, one step at a time. It imports nothing from the package."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Parameters:
    U: np.ndarray
    V: np.ndarray
    user_bias: np.ndarray
    item_bias: np.ndarray

    def arrays(self):
        return [self.U, self.V, self.user_bias, self.item_bias]

    def copy(self):
        return Parameters(*(array.astype(np.float64) for array in self.arrays()))

    def scores(self):
        return self.U @ self.V.T + self.user_bias[:, None] + self.item_bias


def margin(p, u, i, j):
    return p.U[u] @ (p.V[i] - p.V[j]) + p.item_bias[i] - p.item_bias[j]


def bpr_loss(p, u, i, j, weight):
    return weight * np.logaddexp(0, -margin(p, u, i, j))


def bpr_objective(p, u, i, j, weight, alpha):
    touched = np.r_[p.U[u], p.V[i], p.V[j], p.item_bias[i], p.item_bias[j]]
    return bpr_loss(p, u, i, j, weight) + alpha / 2 * touched @ touched


def bpr_step(p, u, i, j, weight, gamma, alpha):
    g = weight * np.exp(-np.logaddexp(0, margin(p, u, i, j)))
    user, liked, other = p.U[u].copy(), p.V[i].copy(), p.V[j].copy()
    p.U[u] += gamma * (g * (liked - other) - alpha * user)
    p.V[i] += gamma * (g * user - alpha * liked)
    p.V[j] += gamma * (-g * user - alpha * other)
    p.item_bias[i] += gamma * (g - alpha * p.item_bias[i])
    p.item_bias[j] += gamma * (-g - alpha * p.item_bias[j])


def error(p, u, i, target):
    """`target` is the rating less the mean rating."""
    return target - (p.user_bias[u] + p.item_bias[i] + p.U[u] @ p.V[i])


def pmf_objective(p, u, i, target, alpha):
    touched = np.r_[p.U[u], p.V[i], p.user_bias[u], p.item_bias[i]]
    return error(p, u, i, target) ** 2 / 2 + alpha / 2 * touched @ touched


def pmf_step(p, u, i, target, gamma, alpha):
    e = error(p, u, i, target)
    user, item = p.U[u].copy(), p.V[i].copy()
    p.U[u] += gamma * (e * item - alpha * user)
    p.V[i] += gamma * (e * user - alpha * item)
    p.user_bias[u] += gamma * (e - alpha * p.user_bias[u])
    p.item_bias[i] += gamma * (e - alpha * p.item_bias[i])


def replay(p, steps, pairwise, gamma, alpha):
    """Apply (user, item, negative, value) steps, and return their summed loss."""
    loss = 0.0
    for u, i, j, value in steps:
        if pairwise:
            loss += bpr_loss(p, u, i, j, value)
            bpr_step(p, u, i, j, value, gamma, alpha)
        else:
            loss += error(p, u, i, value) ** 2
            pmf_step(p, u, i, value, gamma, alpha)
    return loss


def rating_weight(rating):
    return (2.0**rating - 1) / 2**5


def top_n(scores, eligible, n):
    """By falling score, and then by rising index."""
    return sorted(eligible, key=lambda item: (-scores[item], item))[:n]


def cascade(stage_scores, eligible, lengths):
    """One user's list after each stage. A stage whose scores are None keeps the order it is given."""
    lists = [top_n(stage_scores[0], eligible, lengths[0])]
    for scores, length in zip(stage_scores[1:], lengths[1:], strict=True):
        ranked = lists[-1] if scores is None else sorted(lists[-1], key=lambda item, s=scores: -s[item])
        lists.append(ranked[:length])
    return lists


def metrics(ranked, relevant, k):
    ranks = [rank for rank, item in enumerate(ranked[:k], 1) if item in relevant]
    precision, recall = len(ranks) / k, len(ranks) / len(relevant)
    ideal = sum(1 / np.log2(rank + 1) for rank in range(1, min(k, len(relevant)) + 1))
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / (precision + recall) if ranks else 0.0,
        "ndcg": sum(1 / np.log2(rank + 1) for rank in ranks) / ideal,
        "map": sum(hit / rank for hit, rank in enumerate(ranks, 1)) / min(k, len(relevant)),
        "mrr": 1 / ranks[0] if ranks else 0.0,
        "one_call": float(bool(ranks)),
    }


def ease(x, user_weights, ridge, popularity_ridge):
    """Column j holds the ridge regression of item j on all the other items."""
    gram = x.T @ (user_weights[:, None] * x)
    penalised = gram + np.diag(ridge + popularity_ridge * np.diag(gram))
    weights = np.zeros_like(gram)
    for j in range(len(gram)):
        others = np.arange(len(gram)) != j
        weights[others, j] = np.linalg.solve(penalised[others][:, others], gram[others, j])
    return weights


def blend_features(scores, wide, traits):
    """One stage's six features of one user's scores, relative to the scores of their wide list."""
    wide = wide[~np.isnan(wide)].astype(float)
    size = np.sqrt(np.mean(wide**2)) + 1e-15
    centred = scores - wide.mean()
    standard = centred / (wide.std() + 1e-4 * size)
    relative, personal = (np.sign(x) * np.log1p(np.abs(x)) for x in (3 * scores / size, standard))
    return np.array([centred, standard, relative, *(trait * personal for trait in traits)])

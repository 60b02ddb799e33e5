"""The ways in which a model can read ratings, each as a sparse matrix of users by items."""

from collections.abc import Callable

import numpy as np

from cofitor import arrays
from cofitor.arrays import Floats, Sparse
from cofitor.ratings import Ratings

# A view with no rating says nothing about liking, so it weighs as the middle of the scale.
VIEW_STARS = 3


def examined(ratings: Ratings) -> Sparse:
    """1 for every pair."""
    return Sparse(ratings.offsets, ratings.item_indices, np.ones(len(ratings), np.float32))


def purchased(ratings: Ratings) -> Sparse:
    """1 for every purchase."""
    bought = ratings.purchased()
    items = arrays.take(ratings.item_indices, bought)
    offsets = arrays.offsets_of(arrays.row_sums(ratings.offsets, bought))
    return Sparse(offsets, items, np.ones(len(items), np.float32))


def weighted(ratings: Ratings) -> Sparse:
    """(2^stars − 1) / 32 for every pair."""
    weights = np.empty(len(ratings), np.float32)
    for block in arrays.blocks(len(ratings)):
        stars = ratings.scale.to_stars(ratings.values[block])
        weights[block] = (np.exp2(np.where(np.isnan(stars), np.float32(VIEW_STARS), stars)) - 1) / 32
    return Sparse(ratings.offsets, ratings.item_indices, weights)


def scored(ratings: Ratings, centre: float) -> Sparse:
    """How many stars each rating lies above `centre`, which is on the ratings' own scale."""
    stars: Floats = ratings.values - np.float32(centre)
    stars /= np.float32(ratings.scale.per_star)
    return Sparse(ratings.offsets, ratings.item_indices, stars).select(~np.isnan(stars))


def deviation(ratings: Ratings) -> Sparse:
    """How many stars each rating lies above its user's mean, with the scale's middle as one more rating."""
    stars = scored(ratings, ratings.scale.from_stars(VIEW_STARS))
    lengths = np.diff(stars.offsets)
    means = (arrays.row_sums(stars.offsets, stars.values) / (lengths + 1)).astype(np.float32)
    return stars._replace(values=stars.values - np.repeat(means, lengths))


VIEWS: dict[str, Callable[[Ratings], Sparse]] = {
    view.__name__: view for view in (weighted, examined, purchased, deviation)
}

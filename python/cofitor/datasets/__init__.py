"""Ratings to try the library on."""

from cofitor.datasets.generated import synthetic
from cofitor.datasets.grouplens import movielens

__all__ = ["movielens", "synthetic"]

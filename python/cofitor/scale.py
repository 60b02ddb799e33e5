"""Rating scales, and their map onto the 1–5 stars that training uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cofitor import checks
from cofitor.arrays import Doubles, Flags, Floats, blocks
from cofitor.errors import InputError, OptionError

PURCHASE_STARS = 4.75
STAR_SCALES = ((1.0, 5.0), (0.5, 5.0))
# A sample need not reach both ends of its scale, so a usual scale that fits is preferred.
USUAL_SCALES = ((0.0, 5.0), (1.0, 10.0), (0.0, 10.0), (0.0, 100.0), (-10.0, 10.0))


@dataclass(frozen=True)
class Scale:
    """The lowest and highest possible rating, and the lowest that counts as a purchase."""

    low: float
    high: float
    purchase_threshold: float

    @classmethod
    def of(cls, bounds: Any, purchase_threshold: float | None = None) -> "Scale":
        low, high = checked_bounds(bounds)
        if purchase_threshold is None:
            return cls(low, high, default_threshold(low, high))
        return cls(low, high, checks.number("purchase_threshold", purchase_threshold, low, high))

    @property
    def allowed(self) -> tuple[float, float]:
        """The range of later ratings. Whole stars and half stars are one scale."""
        return STAR_SCALES[-1] if (self.low, self.high) in STAR_SCALES else (self.low, self.high)

    @property
    def per_star(self) -> float:
        return 1.0 if (self.low, self.high) in STAR_SCALES else (self.high - self.low) / 4

    def to_stars(self, ratings: Floats) -> Floats:
        return (ratings - np.float32(self.high)) / np.float32(self.per_star) + np.float32(5)

    def from_stars(self, stars: float) -> float:
        return self.high + (stars - 5) * self.per_star

    def is_purchase(self, ratings: Floats) -> Flags:
        return ratings >= np.float32(self.purchase_threshold)

    def is_outside(self, ratings: Floats) -> Flags:
        return (ratings < np.float32(self.low)) | (ratings > np.float32(self.high))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def default_threshold(low: float, high: float) -> float:
    return Scale(low, high, high).from_stars(PURCHASE_STARS)


def checked_bounds(bounds: Any) -> tuple[float, float]:
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise OptionError(f"scale must be (lowest, highest), not {bounds!r}")
    low, high = (checks.number("scale", bound, -1e30, 1e30) for bound in bounds)
    if np.float32(low) >= np.float32(high):
        raise InputError(f"scale must be (lowest, highest) with the lowest first, not {bounds!r}")
    return low, high


def histogram(values: Floats) -> tuple[Floats, Doubles]:
    """The distinct ratings in rising order, and their counts."""
    return joined_histogram([np.unique(values[block], return_counts=True) for block in blocks(len(values))])


def joined_histogram(parts: Sequence[tuple[Floats, Any]]) -> tuple[Floats, Doubles]:
    levels, places = np.unique(np.concatenate([levels for levels, _ in parts]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([counts for _, counts in parts]))
    return levels[~np.isnan(levels)], counts[~np.isnan(levels)].astype(np.float64)


def infer_bounds(levels: Floats, counts: Doubles) -> tuple[float, float]:
    if not len(levels):
        return STAR_SCALES[0]
    least, most = (float(str(level)) for level in levels[[0, -1]])
    if least > 1e6:
        raise InputError(
            f"ratings such as {least:.0f} look like times or ids; name the right column with rating=, "
            "or confirm them with scale=(lowest, highest)"
        )
    if (code := suspected_code(levels, counts)) is not None:
        rest = np.delete(levels, code)
        raise InputError(
            f"the rating {levels[code]:g}, in {counts[code]:,.0f} of {counts.sum():,.0f} rows, stands apart "
            f'from the others ({rest[0]:g} to {rest[-1]:g}). If it means "not rated", give '
            f"unrated={levels[code]:g}; if it is a real rating, give scale=({least:g}, {most:g})"
        )
    for low, high in STAR_SCALES + USUAL_SCALES:
        if (
            low <= least
            and most <= high
            and ((low, high) in STAR_SCALES or most >= default_threshold(low, high))
        ):
            return low, high
    if most - least > 100:
        raise InputError(
            f"the ratings run from {least:g} to {most:g}, which is no usual scale. Name another column "
            f"with rating=, or confirm them with scale=({least:g}, {most:g})"
        )
    # Equal ratings count as the best there is.
    return (least, most) if least < most else (most - max(abs(most), 1), most)


def suspected_code(levels: Floats, counts: Doubles) -> int | None:
    """The place of a lowest or highest rating that is likelier a code or a slip than an opinion."""
    if len(levels) < 3:
        return None
    last = len(levels) - 1
    stars = (levels >= 0.5) & (levels <= 5)
    if not stars.all() and counts[stars].sum() >= 0.99 * counts.sum():
        return last if levels[last] > 5 else 0
    if stars.all():
        return None
    if any(
        levels[last] > 2 * top and counts[np.abs(levels) <= top].sum() >= 0.9 * counts.sum()
        for top in (5, 10)
    ):
        return last
    if (
        last > 2
        and levels[last] - levels[last - 1] >= levels[last - 1] - levels[0]
        and levels[last] not in (10, 100)
    ):
        return last
    far_below = last > 2 and levels[1] - levels[0] >= levels[last] - levels[1]
    only_negative = levels[0] <= -1 and levels[1] >= 0 and levels[last] > -levels[0]
    # People seldom give the lowest mark, so a heap of zeros is something else.
    heap = counts[0] > 2 * counts[1] + 5 if levels[last] <= 10 else counts[0] > 0.25 * counts.sum() + 5
    return 0 if far_below or only_negative or (levels[0] == 0 and heap) else None

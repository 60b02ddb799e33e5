"""A description of a set of ratings, for checking that it was read as meant."""

from typing import Any

import numpy as np

from cofitor import arrays
from cofitor.ratings import Ratings
from cofitor.scale import histogram

MOST_BARS = 12
BAR_WIDTH = 30
# Smaller numbers are a spreadsheet's days, dates such as 20240131 or counts, and no seconds since 1970.
LEAST_EPOCH_SECONDS = 3e7


class Summary(dict[str, Any]):
    """Facts about a set of ratings, as a dict that prints as a short report.

    Keys:
        source: How the data was read, such as its columns.
        ratings, unrated, users, items, duplicates, purchases, users_without_purchase: Counts.
        times: The first and last, or why there are none, as text.
        scale: The lowest and highest possible rating.
        purchase_threshold: `None` if purchases come from a log.
        histogram: The count for each rating, or range of ratings.
    """

    def __repr__(self) -> str:
        threshold = self["purchase_threshold"]
        meaning = "from the purchase log" if threshold is None else f"ratings of {threshold:g} or more"
        facts = self["source"] | {
            "ratings": f"{self['ratings']:,}",
            "views with no rating": f"{self['unrated']:,}",
            "users": f"{self['users']:,}",
            "items": f"{self['items']:,}",
            "duplicates merged": f"{self['duplicates']:,}",
            "times": self["times"],
            "scale": "{:g} to {:g}".format(*self["scale"]),
            "purchases": f"{self['purchases']:,} ({meaning})",
            "users with no purchase": f"{self['users_without_purchase']:,}",
        }
        lines = [f"{name:<24}{value}" for name, value in facts.items()]
        tallest = max(self["histogram"].values(), default=1)
        for label, count in self["histogram"].items():
            lines.append(f"{label:>22}  {'#' * round(BAR_WIDTH * count / tallest):<{BAR_WIDTH}} {count:,}")
        return "\n".join(lines)


def _times(ratings: Ratings) -> str:
    if ratings.timestamps is None:
        return f"none: {ratings.origin.why_no_timestamps}"
    ends = np.array([ratings.timestamps.min(), ratings.timestamps.max()])
    first, last = ends / 1e6
    if first >= 0 and last < LEAST_EPOCH_SECONDS:
        return f"{first:.12g} to {last:.12g}, as plain numbers that give the order"
    return " to ".join(np.datetime_as_string(ends.astype("datetime64[us]"), "D"))


def summarize(ratings: Ratings) -> Summary:
    levels, counts = histogram(ratings.values)
    if len(levels) <= MOST_BARS:
        labels = [f"{level:g}" for level in levels]
    else:
        bounds = (ratings.scale.low, ratings.scale.high)
        counts, edges = np.histogram(levels.astype(np.float64).clip(*bounds), 10, bounds, weights=counts)
        labels = [f"{edges[bar]:g} to {edges[bar + 1]:g}" for bar in range(len(counts))]
    purchases = arrays.row_sums(ratings.offsets, ratings.purchased())
    return Summary(
        source=dict(ratings.origin.details),
        ratings=int(counts.sum()),
        unrated=len(ratings) - int(counts.sum()),
        users=len(ratings.users),
        items=len(ratings.items),
        duplicates=ratings.origin.duplicates,
        times=_times(ratings),
        scale=(ratings.scale.low, ratings.scale.high),
        purchase_threshold=ratings.scale.purchase_threshold if ratings.logged_purchases is None else None,
        purchases=int(purchases.sum()),
        users_without_purchase=int((purchases == 0).sum()),
        histogram={label: int(count) for label, count in zip(labels, counts, strict=True)},
    )

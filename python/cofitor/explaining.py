"""Why an item is, or is not, in a user's list."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cofitor.arrays import Doubles
from cofitor.cpu import Cpu
from cofitor.ids import Id
from cofitor.ranking.ranker import NO_ITEM, Lists
from cofitor.ratings import Ratings
from cofitor.recommending import Fitted

MOST_REASONS = 5


class Explanation(dict[str, Any]):
    """An item's way through the stages, as a dict that prints as a short report.

    Keys:
        user, item, k: What was asked.
        rank: The item's place in the final list, from 1, or `None`.
        already_rated: Whether the user has rated or seen it, so that it is never listed.
        cut_by: The name of the stage that dropped it, or `None`.
        stages: By name: the item's `score`, its `rank` among the `of` items that the stage was given, and
            how many the stage `keeps`.
        reasons: The user's ratings that add most to the item's score in the first stage that learns from
            them, each with `item`, `rating` and `contribution`. They describe the model, not what would
            happen after training without them.
    """

    def describe(self, titles: Mapping[Any, str] | Callable[[Id], str | None] | None = None) -> str:
        """The report as text. `titles` is a mapping or a function from item ids to titles."""

        def name(item: Id) -> str:
            return (titles(item) if callable(titles) else (titles or {}).get(item)) or f"item {item!r}"

        if self["already_rated"]:
            verdict = "is never listed, since they have already rated or seen it"
        else:
            verdict = (
                f"is cut by {self['cut_by']}"
                if self["cut_by"]
                else f"is number {self['rank']} of {self['k']}"
            )
        lines = [f"For user {self['user']!r}, {name(self['item'])} {verdict}."]
        for stage, facts in self["stages"].items():
            place = (
                f"rank {facts['rank']:,} of {facts['of']:,}, keeps {facts['keeps']:,}"
                if facts["rank"]
                else "not reached"
            )
            lines.append(f"  {stage:<12} score {facts['score']:8.3f}   {place}")
        lines += ["Their ratings that count most for it:"] * bool(self["reasons"])
        for reason in self["reasons"]:
            rating = "viewed" if reason["rating"] is None else f"rated {reason['rating']:g}"
            lines.append(f"  {reason['contribution']:+8.3f}  {name(reason['item'])}, {rating}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.describe()


def explain(
    fitted: Fitted,
    names: Sequence[str],
    influences: Callable[[Ratings, int, int], Doubles | None],
    user: Id,
    item: Id,
    k: int,
) -> Explanation:
    history, cpu = fitted.history, Cpu.choose(1)
    row, column = history.users.index(user), history.items.index(item)
    users, own = np.array([row], np.int32), history.row(row)
    eligible, ranker = fitted.eligible(), fitted.ranker
    trace = ranker.trace(users, eligible, k, cpu)
    stages, cut_by = {}, None
    for at, (name, part, kept) in enumerate(zip(names, ranker.parts, trace, strict=True)):
        # The stage's order of all that it was given, before its cut.
        ordered = (
            part.rerank(users, trace[at - 1], eligible.most, cpu)
            if at
            else part.top(users, eligible, eligible.most, cpu)
        )
        rank = _rank(ordered, column)
        score = (
            ordered.scores[0, rank - 1]
            if rank
            else part.score(users, np.array([[column]], np.int32), cpu)[0, 0]
        )
        stages[name] = {"score": float(score), "rank": rank, "of": _length(ordered), "keeps": _length(kept)}
        cut_by = name if rank and not _rank(kept, column) else cut_by

    found = influences(own, row, column)
    found = np.zeros(0) if found is None else found
    reasons = [
        {
            "item": history.items.as_list[own.item_indices[at]],
            "rating": None if np.isnan(own.values[at]) else float(str(own.values[at])),
            "contribution": float(found[at]),
        }
        for at in np.argsort(-found, kind="stable")[:MOST_REASONS]
        if found[at] > 0
    ]
    facts = {
        "user": history.users.as_list[row],
        "item": history.items.as_list[column],
        "k": k,
        "rank": _rank(trace[-1], column),
    }
    return Explanation(
        facts, already_rated=column in own.item_indices, cut_by=cut_by, stages=stages, reasons=reasons
    )


def _rank(lists: Lists, item: int) -> int | None:
    places = np.flatnonzero(lists.items[0] == item)
    return int(places[0]) + 1 if len(places) else None


def _length(lists: Lists) -> int:
    return int(np.count_nonzero(lists.items != NO_ITEM))

"""Ratings that reach a model after its fit: newcomers, updates and removals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cofitor import arrays, checks
from cofitor.arrays import Flags, Floats, Indices
from cofitor.cpu import Cpu
from cofitor.errors import InputError, UnknownIdError
from cofitor.ids import Ids
from cofitor.merging import merge, with_logs
from cofitor.ratings import Ratings
from cofitor.reading import read_ratings

# So many items with no known one among them are likelier a wrong column than a day's ratings.
MANY_ITEMS = 5


@dataclass(frozen=True)
class Change:
    """A model's next history, and how it relates to the present one."""

    ratings: Ratings
    # Each user's and item's index until now, or -1 for a new one.
    users: Indices
    items: Indices
    touched: Flags  # the users whose ratings are new or changed
    added: int  # how many such ratings there are

    @classmethod
    def between(cls, old: Ratings, new: Ratings, touched: Indices, added: int) -> "Change":
        flags = np.zeros(len(new.users), bool)
        flags[touched] = True
        return cls(
            new.as_history(), old.users.match(new.users.ids), old.items.match(new.items.ids), flags, added
        )


def addition(history: Ratings, data: Any, logs: tuple[Any, Any], trust_ids: bool, cpu: Cpu) -> Change:
    added = with_logs(on_scale_of(history, data, cpu), *logs, cpu.threads)
    if not trust_ids and (slip := _slip_in_ids(history, added)):
        raise InputError(f"{slip}. If the ids really are new, give trust_ids=True")
    if added.logged_purchases is not None and history.logged_purchases is None:
        raise InputError(
            "this model takes top ratings for purchases; to use a purchase log, fit it again with one"
        )
    merged = merge([history, added], cpu)
    for old, new in ((history.users, merged.users), (history.items, merged.items)):
        if old.ids.type != new.ids.type:
            odd = new.ids.filter(old.match(new.ids) < 0)[-1].as_py()
            raise InputError(
                f"this model's {old.kind} ids are integers, but the new id {odd!r} is not; "
                "correct it, or fit again with text ids"
            )
    return Change.between(history, merged, merged.users.match(added.users.ids), len(added))


def _slip_in_ids(history: Ratings, added: Ratings) -> str | None:
    """Wrong ids would be taken for new ones, and could not be told from them afterwards."""
    if slip := history.users.lost_zeros(added.users) or history.items.lost_zeros(added.items):
        return slip
    if len(added.items) < MANY_ITEMS or history.items.match(added.items.ids).max() >= 0:
        return None
    return (
        f"none of the {len(added.items):,} rated items is in the model: they have ids such as "
        f"{added.items.ids[0].as_py()!r}, and it has {history.items.ids[0].as_py()!r}. Check the item column"
    )


def removal(history: Ratings, users: Ids) -> Change:
    stays = np.ones(len(history.users), bool)
    stays[history.users.indices(users)] = False
    if not stays.any():
        raise InputError("that would remove every user; delete the model instead")
    return Change.between(
        history, history.filter(np.repeat(stays, np.diff(history.offsets))), np.zeros(0, np.int32), 0
    )


def on_scale_of(history: Ratings, data: Any, cpu: Cpu) -> Ratings:
    """A few new ratings cannot show their scale, so they are taken to be on the model's."""
    scale = history.scale
    ratings = (
        data
        if isinstance(data, Ratings)
        else read_ratings(data, scale=scale.allowed, num_threads=cpu.threads)
    )
    _check_range(history, ratings.values)
    return replace(ratings, scale=scale)


def _check_range(history: Ratings, values: Floats) -> None:
    low, high = map(np.float32, history.scale.allowed)
    if (outside := (values < low) | (values > high)).any():
        raise InputError(f"the rating {values[outside][0]:g} is outside the model's scale, {history.scale}")


def newcomer(history: Ratings, ratings: Mapping[Any, float]) -> Ratings:
    """One person's ratings in the model's item indices. The user's id is a placeholder."""
    checks.instance("ratings", ratings, Mapping, "a mapping of item ids to ratings")  # type: ignore[type-abstract]
    values = np.array(
        [checks.number("a rating", value, -1e30, 1e30) for value in ratings.values()], np.float32
    )
    _check_range(history, values)
    items = np.array([history.items.find(item) for item in ratings], np.int32)
    order = np.argsort(items)[np.count_nonzero(items < 0) :]
    if not len(order):
        raise UnknownIdError(
            f"none of the {len(items):,} rated items is in the model, so there is nothing to go on"
        )
    return Ratings(
        history.users.placeholder,
        history.items,
        np.array([0, len(order)]),
        items[order],
        values[order],
        history.scale,
    )


def newcomers(history: Ratings, data: Any, cpu: Cpu) -> tuple[Ratings, Flags]:
    """Many people's ratings in the model's item indices, and who among them rated a known item."""
    given = on_scale_of(history, data, cpu)
    if slip := history.items.lost_zeros(given.items):
        raise UnknownIdError(slip)
    items = history.items.match(given.items.ids)[given.item_indices]
    if not (known := items >= 0).any():
        raise UnknownIdError("none of the rated items is in the model, so there is nothing to go on")
    offsets, order = arrays.grouped(given.user_indices()[known], items[known], len(given.users), cpu)
    purchased = None if given.logged_purchases is None else given.logged_purchases[known][order]
    ratings = Ratings(
        given.users,
        history.items,
        offsets,
        items[known][order],
        given.values[known][order],
        history.scale,
        None,
        purchased,
    )
    return ratings, np.diff(offsets) > 0

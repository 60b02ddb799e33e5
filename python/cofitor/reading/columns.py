"""Finds the user, item, rating and timestamp among a table's columns."""

import re
from collections.abc import Mapping, Sequence

from cofitor.errors import InputError


def _with_id(*nouns: str) -> set[str]:
    return {noun + "id" for noun in nouns}


_USERS = (
    "user",
    "customer",
    "cust",
    "reviewer",
    "member",
    "visitor",
    "client",
    "reader",
    "account",
    "profile",
)
_ITEMS: tuple[str, ...] = (
    "item",
    "movie",
    "product",
    "book",
    "anime",
    "film",
    "business",
    "article",
    "song",
    "track",
    "game",
)
_ITEMS += ("joke", "recipe", "video", "app", "beer", "hotel", "restaurant", "place")

# For each role, names from the most to the least telling, in lower case and letters only.
USUAL_NAMES = {
    "user": (_with_id("user"), _with_id(*_USERS) | {"uid"}, {*_USERS, "users", "username", "reviewername"}),
    "item": (
        _with_id("item"),
        _with_id(*_ITEMS) | {"asin", "isbn", "sku", "iid"},
        {*_ITEMS, "items", "parentasin"},
    ),
    "rating": (
        {"rating", "ratings"},
        {"stars", "overall", "starrating", "bookrating", "userrating", "reviewscore", "myscore"},
        {"score", "rate"},
    ),
    "title": ({"title", "movietitle", "booktitle", "producttitle"}, {"name", "itemname", "productname"}),
    "timestamp": (
        {"timestamp", "unixreviewtime", "unixtime", "ts"},
        {"datetime", "ratedat", "createdat", "reviewtime", "reviewdate", "ratingdate"},
        {"date"},
        {"time"},
    ),
}


class ColumnError(InputError):
    """A table lacks a column that it needs."""

    # Whether it is plainly about users or items, and not their ratings.
    other_table = False


def _plain(name: str) -> str:
    # RecBole writes a type after the name.
    return re.sub(r":(token|float)$|[\W_]", "", name.strip().lower())


def _matches(role: str, names: Sequence[str], wanted: str | int | None) -> list[int]:
    if isinstance(wanted, str) and wanted in names:
        return [place for place, name in enumerate(names) if name == wanted]
    for usual in ({_plain(wanted)},) if isinstance(wanted, str) else USUAL_NAMES[role]:
        if found := [place for place, name in enumerate(names) if _plain(name) in usual]:
            # Beside a rank, a score is a recommender's output and no one's rating.
            return [] if wanted is None and "score" in usual and "rank" in map(_plain, names) else found
    return []


def named_roles(names: Sequence[str], wanted: Mapping[str, str | int | None]) -> int:
    """How many roles have a column here by name."""
    return sum(bool(_matches(role, names, column)) for role, column in wanted.items())


def choose_columns(
    source: str, names: Sequence[str], wanted: Mapping[str, str | int | None], header: bool = True
) -> dict[str, int]:
    """The position of each role's column. Without a header, the roles take the columns in order."""
    listing = ", ".join(map(repr, names[:30])) + ", ..." * (len(names) > 30)
    listing = f"its columns are {listing}" if header else f"it has no header, and its first row is {listing}"
    chosen: dict[str, int] = {}
    for role, column in wanted.items():
        if column is not None:
            found = (
                _matches(role, names, column) if isinstance(column, str) else [column] * (column < len(names))
            )
            if len(found) != 1 or found[0] in chosen.values():
                raise ColumnError(
                    f"{source}: {role}={column!r} does not name one column of its own; {listing}"
                )
            chosen[role] = found[0]
    for role in wanted:
        if role in chosen:
            continue
        found = _matches(role, names, None) if header else list(range(len(names)))
        found = [place for place in found if place not in chosen.values()][: None if header else 1]
        if len(found) == 1:
            chosen[role] = found[0]
        elif role != "timestamp":
            problem = "more than one column could be" if found else "found no column for"
            error = ColumnError(f"{source}: {problem} the {role}; {listing}. Name it with {role}=")
            about = [bool(_matches(one, names, None)) for one in ("user", "item", "rating")]
            error.other_table = header and not found and any(about[:2]) and not about[2]
            raise error
    return {role: chosen[role] for role in wanted if role in chosen}


def describe(chosen: Mapping[str, int], names: Sequence[str] | None) -> dict[str, str]:
    return {f"{role} column": repr(names[at]) if names else f"position {at}" for role, at in chosen.items()}

"""The map between users' own ids and dense indices."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cofitor import arrays
from cofitor.arrays import Indices
from cofitor.errors import InputError, LimitError, OptionError, UnknownIdError

Id: TypeAlias = int | str
# One id, or a list, set, NumPy array, pandas or Polars series, or Arrow array of them.
Ids: TypeAlias = Id | Iterable[Any]

MAX_IDS = 2**31 - 1


def to_arrow(values: Any, what: str) -> pa.ChunkedArray:
    """Any column that Python users hold, as Arrow."""
    try:
        if isinstance(values, pa.ChunkedArray):
            return values
        if isinstance(values, str | Integral):
            values = [values]
        elif hasattr(values, "__arrow_c_stream__"):
            return pa.chunked_array(values)
        elif isinstance(values, np.ndarray):
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
        elif not hasattr(values, "__array__"):
            values = list(values)
        try:
            column = pa.array(values)
        except OverflowError:
            column = pa.array(values, pa.uint64())
        return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise OptionError(
            f"{what} must be one column of a single type, such as all text or all 64-bit integers ({error})"
        ) from None


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_ids(values: pa.Array, what: str) -> pa.Array:
    """The values as int64, as uint64 where they need it, or as text."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary.cast(as_ids(values.dictionary, what).type).take(values.indices)
    if is_text(values.type) or pa.types.is_null(values.type):
        return values.cast(pa.string())
    # Arrow refuses a cast that changes a value, but a large float may have lost its digits before.
    exact = not pa.types.is_floating(values.type) or (
        (pc.max(pc.abs(values)).as_py() or 0) < 2 ** (np.finfo(values.type.to_pandas_dtype()).nmant + 1)
    )
    if exact and any(
        test(values.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    ):
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return values.cast(kind)
    raise InputError(f"{what} must be integers or text, and these {values.type} values are not; convert them")


def integers_if_unchanged(text: pa.Array, kind: pa.DataType | None = None) -> pa.Array:
    """Text becomes integers only if every value converts back as it was, so `007` stays apart from `7`."""
    with suppress(pa.ArrowInvalid):
        # A cast that fails is slow, so a few values go first.
        text[:64].cast(kind or pa.int64())
        numbers = text.cast(kind or pa.int64())
        if not len(text):
            return numbers
        # Only a sign or a leading zero can be lost.
        offsets, utf8 = text_buffers(text)
        doubtful = np.flatnonzero(utf8.take(offsets[:-1]) <= ord("0"))
        if numbers.take(doubtful).cast(pa.string()).equals(text.take(doubtful)):
            return numbers
    return text


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Distinct ids in a fixed order; an id's place is its index."""

    kind: str
    ids: pa.Array

    @classmethod
    def of(cls, kind: str, distinct: pa.Array) -> tuple["Vocabulary", Indices]:
        """The vocabulary of some distinct ids, and the index of each."""
        if len(distinct) > MAX_IDS:
            raise LimitError(f"there are {len(distinct):,} {kind}s; the limit is {MAX_IDS:,}")
        # Shorter text first, so that ids give the same model whether they come as 10 or as "10".
        keys = {"length": pc.binary_length(distinct)} if is_text(distinct.type) else {}
        table = pa.table(keys | {"id": distinct})
        order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names]).to_numpy()
        indices = np.empty(len(order), np.int32)
        indices[order] = np.arange(len(order))
        return cls(kind, distinct.take(order)), indices

    @classmethod
    def joining(cls, kind: str, pieces: Sequence[pa.Array]) -> tuple["Vocabulary", Indices]:
        """The vocabulary of all the pieces' ids, and the index of each of those in turn."""
        encoded = pc.dictionary_encode(pa.chunked_array(same_type(*pieces)))
        vocabulary, index_of_code = cls.of(kind, encoded.chunks[-1].dictionary)
        return vocabulary, index_of_code[
            np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        ]

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Vocabulary, (self.kind, self.ids)

    @cached_property
    def as_list(self) -> list[Id]:
        ids: list[Id] = self.ids.to_numpy(zero_copy_only=False).tolist()
        return ids

    @cached_property
    def _index_of(self) -> dict[Id, int]:
        return dict(zip(self.as_list, range(len(self)), strict=True))

    @cached_property
    def placeholder(self) -> "Vocabulary":
        """One id, to stand for someone who has none."""
        return Vocabulary(self.kind, self.ids[:1])

    @cached_property
    def _padded(self) -> tuple[pa.Array, pa.Array]:
        """The ids that are numbers with leading zeros, and the same as a spreadsheet would leave them."""
        text = self.ids if is_text(self.ids.type) else pa.array([], pa.string())
        padded = text.filter(pc.starts_with(text, "0"))
        padded = padded.filter(pc.match_substring_regex(padded, r"^0\d+$"))
        return padded, pc.replace_substring_regex(padded, r"^0+(\d)", r"\1")

    def lost_zeros(self, other: "Vocabulary") -> str | None:
        """Says so, if the other's ids look like these with their leading zeros dropped."""
        padded, bare = self._padded
        if not len(padded) or len(other._padded[0]):
            return None
        new = other.ids.filter(self.match(other.ids) < 0)
        twins = pc.index_in(new.cast(pa.string()), bare).fill_null(-1).to_numpy()
        if twins.max(initial=-1) < 0:
            return None
        first = int(np.argmax(twins >= 0))
        return (
            f"the {self.kind} {new[first].as_py()!r} looks like {padded[twins[first]].as_py()!r} with its "
            "leading zeros lost; keep such ids as text"
        )

    def find(self, wanted: object) -> int:
        """The index of one id, or -1. An id that exists only as the other type is an error."""
        if not isinstance(wanted, (int, str, np.integer)) or isinstance(wanted, bool):
            raise OptionError(f"a {self.kind} id is an integer or text, not {wanted!r}")
        index = self._index_of.get(wanted, -1)  # type: ignore[arg-type]
        if index < 0 and isinstance(wanted, str) != is_text(self.ids.type):
            self.find_all([wanted])
        return index

    def index(self, wanted: object) -> int:
        index = self.find(wanted)
        if index < 0:
            raise self.unknown(wanted)
        return index

    def find_all(self, wanted: Ids) -> Indices:
        """The index of each id, or -1, with the same rule as `find`."""
        if isinstance(wanted, list | tuple | set) and len(wanted) * 50 < len(self):
            # Arrow would hash the whole vocabulary for these few.
            kinds = (str,) if is_text(self.ids.type) else (int, np.int64, np.int32)
            if all(type(one) in kinds for one in wanted):
                return np.array([self._index_of.get(one, -1) for one in wanted], np.int32)
        ids = self.as_ids(wanted)
        indices = self.match(ids)
        if is_text(ids.type) == is_text(self.ids.type):
            return indices
        if slip := self.lost_zeros(Vocabulary(self.kind, ids)):
            raise UnknownIdError(slip)
        if (indices >= 0).any():
            first = int(np.argmax(indices >= 0))
            raise UnknownIdError(
                f"unknown {self.kind} {ids[first].as_py()!r}, but {self.as_list[indices[first]]!r} exists: "
                f"this model's {self.kind} ids are {'text' if is_text(self.ids.type) else 'integers'}"
            )
        return indices

    def indices(self, wanted: Ids) -> Indices:
        wanted = wanted if isinstance(wanted, list) else self.as_ids(wanted)
        indices = self.find_all(wanted)
        if (missing := np.flatnonzero(indices < 0)).size:
            raise self.unknown(self.as_ids(wanted)[missing[0]].as_py(), len(missing) - 1)
        return indices

    def match(self, ids: pa.Array) -> Indices:
        """The index of each id of another data set, or -1. There, 7 and "7" are the same id."""
        if ids is self.ids:
            return np.arange(len(self), dtype=np.int32)
        ids, own = same_type(ids, self.ids)
        indices: Indices = pc.index_in(ids, own).fill_null(-1).to_numpy()
        return indices

    def from_text(self, typed: Iterable[str]) -> pa.Array:
        """Ids as they were typed on a command line, in this vocabulary's type."""
        text = self.as_ids(list(typed))
        if is_text(self.ids.type):
            return text
        for one in text:
            if is_text(integers_if_unchanged(pa.array([one]), self.ids.type).type):
                raise UnknownIdError(f"unknown {self.kind} {one.as_py()!r}: this model's ids are integers")
        return text.cast(self.ids.type)

    def subset(self, indices: Indices) -> "Vocabulary":
        return self if len(indices) == len(self) else Vocabulary(self.kind, self.ids.take(indices))

    def narrowed(self, indices: Indices) -> tuple["Vocabulary", Indices]:
        """Only the ids that `indices` stand for, and their indices there."""
        used = arrays.tally(indices, len(self)) > 0
        if used.all():
            return self, indices
        renumbered = arrays.take(np.cumsum(used, dtype=np.int32) - 1, indices)
        return self.subset(np.flatnonzero(used).astype(np.int32)), renumbered

    def union(self, other: "Vocabulary") -> "Vocabulary":
        """This vocabulary with the other's ids, which take its type if they can."""
        new = other.ids.filter(self.match(other.ids) < 0)
        if not len(new):
            return self
        new = integers_if_unchanged(new) if is_text(new.type) else new
        return Vocabulary.of(self.kind, pa.concat_arrays(same_type(self.ids, new)))[0]

    def unknown(self, wanted: object, others: int = 0) -> UnknownIdError:
        more = f" and {others:,} more" if others else ""
        hint = '; recommend with unknown="popular" lists popular items instead' * (self.kind == "user")
        return UnknownIdError(f"unknown {self.kind} {wanted!r}{more}: not in the training data{hint}")

    def as_ids(self, wanted: Ids) -> pa.Array:
        if wanted is self.ids:
            return wanted
        what = f"{self.kind} ids"
        ids = as_ids(to_arrow(wanted, what).combine_chunks(), what)
        if ids.null_count:
            raise InputError(f"the {what} hold a missing value at position {pc.index(ids.is_null(), True)}")
        return ids


def text_buffers(text: pa.Array) -> tuple[Indices, NDArray[np.uint8]]:
    """The offsets and the UTF-8 bytes behind an array of strings."""
    offsets = np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)
    return offsets, np.frombuffer(text.buffers()[2], np.uint8, offsets[-1])


def same_type(*columns: pa.Array) -> list[pa.Array]:
    mixed = len({column.type for column in columns}) > 1
    return [column.cast(pa.string()) if mixed else column for column in columns]

"""Turns a table's id and rating columns into NumPy arrays, and names the row of any bad value."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cofitor import arrays, checks
from cofitor.arrays import Doubles, Flags, Floats, Indices
from cofitor.errors import InputError
from cofitor.ids import Vocabulary, as_ids, is_text
from cofitor.reading.part import Parts

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
LARGEST_RATING = 1e30
ENCODE_ROWS = 1 << 23


def encode_text(chunks: list[pa.Array], also_numbers: bool = False) -> list[pa.Array]:
    """Turn long runs of chunks into codes. Hashing each chunk on its own would take several times as long."""
    result = []
    for kind, run in groupby(chunks, key=lambda chunk: chunk.type):
        alike = list(run)
        if not (is_text(kind) or (also_numbers and pa.types.is_integer(kind))):
            result += alike
            continue
        whole = pa.chunked_array(list(map(_without_views, alike)))
        for rows in arrays.blocks(len(whole), 2 * ENCODE_ROWS):
            coded = pc.dictionary_encode(whole[rows], null_encoding="encode").chunks
            codes = pa.concat_arrays([chunk.indices for chunk in coded])
            result.append(pa.DictionaryArray.from_arrays(codes, coded[-1].dictionary, safe=False))
    return result


def coded_chunks(
    parts: Parts, role: str, encode: bool
) -> Iterator[tuple[slice, pa.Array, NDArray[Any] | slice]]:
    """Use up a column as (rows, values, codes), where the rows hold `values[codes]`.

    Text, and with `encode` anything else, comes as its distinct values, so that each is handled once.
    """
    chunks, start = encode_text(parts.pop_chunks(role), also_numbers=encode)[::-1], 0
    while chunks:
        chunk = chunks.pop()
        rows, start = slice(start, start + len(chunk)), start + len(chunk)
        if pa.types.is_nested(chunk.type):
            raise InputError(f"{parts.name}: the {role} column holds {chunk.type} values, not single ones")
        if pa.types.is_dictionary(chunk.type) and chunk.null_count:
            chunk = _without_views(chunk.dictionary).take(chunk.indices)
        if not pa.types.is_dictionary(chunk.type) and (encode or is_text(chunk.type)):
            chunk = pc.dictionary_encode(_without_views(chunk), null_encoding="encode")
        if pa.types.is_dictionary(chunk.type):
            yield rows, _without_views(chunk.dictionary), chunk.indices.to_numpy()
        else:
            yield rows, chunk, slice(None)


def _without_views(values: pa.Array) -> pa.Array:
    kind = values.type
    return values.cast(pa.large_string()) if kind in (pa.string_view(), pa.null()) else values


def read_ids(parts: Parts, role: str) -> tuple[Vocabulary, Indices]:
    largest = _largest_if_small(
        [chunk for part in parts for chunk in part.columns[role] if len(chunk)], parts.length
    )
    return _read_any_ids(parts, role) if largest is None else _read_small_integers(parts, role, largest)


def _largest_if_small(chunks: list[pa.Array], rows: int) -> int | None:
    if not all(pa.types.is_signed_integer(chunk.type) and not chunk.null_count for chunk in chunks):
        return None
    ends: list[int] = [end.as_py() for chunk in chunks for end in pc.min_max(chunk).values()]
    return max(ends) if min(ends) >= 0 and max(ends) < rows + 100_000 else None


def _read_small_integers(parts: Parts, role: str, largest: int) -> tuple[Vocabulary, Indices]:
    """A table with a place for each id needs no hashing."""
    chunks, present = [chunk.to_numpy() for chunk in parts.pop_chunks(role)], np.zeros(largest + 1, bool)
    for chunk in chunks:
        present[chunk] = True
    vocabulary, _ = Vocabulary.of(role, pa.array(np.flatnonzero(present), pa.int64()))
    index_of, indices, end = (
        np.cumsum(present, dtype=np.int32) - 1,
        np.empty(parts.length, np.int32),
        parts.length,
    )
    while chunks:
        chunk = chunks.pop()
        indices[end - len(chunk) : end] = arrays.take(index_of, chunk)
        end -= len(chunk)
    return vocabulary, indices


def _read_any_ids(parts: Parts, role: str) -> tuple[Vocabulary, Indices]:
    indices, pieces, known = np.empty(parts.length, np.int32), [], 0
    spans = []
    for rows, values, codes in coded_chunks(parts, role, encode=True):
        missing = values.is_null(nan_is_null=True)
        missing = _flags(pc.or_kleene(missing, pc.equal(values, "")) if is_text(values.type) else missing)
        if missing.any() and missing[codes].any():
            raise InputError(
                f"{parts.place(rows.start + int(missing[codes].argmax()))}: the {role} id is missing"
            )
        indices[rows] = codes  # type: ignore[assignment]
        # A categorical column, or one whose blank rows are gone, lists values that no row has.
        used = np.zeros(len(values), bool)
        used[codes] = True
        pieces.append(as_ids(values.filter(used), f"{parts.name}: the {role} ids"))
        spans.append((rows, used, known))
        known += len(pieces[-1])
    vocabulary, index_of_value = Vocabulary.joining(role, pieces)
    for rows, used, first in spans:
        indices[rows] = arrays.take(index_of_value[first + np.cumsum(used) - 1], indices[rows])
    return vocabulary, indices


def read_values(parts: Parts, unrated: Any) -> Floats:
    """The ratings, with NaN where they are among the `unrated` codes."""
    words, numbers = _unrated_codes(unrated)
    ratings = np.empty(parts.length, np.float32)
    for rows, values, codes in coded_chunks(parts, "rating", encode=False):
        if is_text(values.type):
            values = pc.utf8_trim_whitespace(values).fill_null("")
            parsed, skipped = _parse_numbers(values), _flags(pc.is_in(values, pa.array(words, values.type)))
        elif any(
            test(values.type)
            for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
        ):
            parsed = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            skipped = np.isnan(parsed) & ("" in words)
        else:
            raise InputError(
                f"{parts.name}: the ratings are {values.type} values, not numbers; name a column with rating="
            )
        with np.errstate(over="ignore"):
            parsed = parsed.astype(np.float32)
        skipped |= np.isin(parsed, numbers)
        bad = ~(skipped | (np.abs(parsed) <= LARGEST_RATING))
        if bad.any() and bad[codes].any():
            row = int(bad[codes].argmax())
            raise _bad_rating(
                parts.place(rows.start + row), values[np.arange(len(values))[codes][row]].as_py()
            )
        # Adding zero turns −0 into 0.
        ratings[rows] = np.where(skipped, np.float32("nan"), parsed + np.float32(0))[codes]
    return ratings


def _parse_numbers(text: pa.Array) -> Doubles:
    """NaN for what is no number. A comma is a decimal comma, unless it could mark thousands."""
    text = pc.replace_substring(text, "−", "-")
    thousands = pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2},\d{3}$")
    text = pc.replace_substring(text, ",", ".")
    sound = pc.and_not(pc.match_substring_regex(text, NUMBER), thousands)
    numbers: Doubles = pc.if_else(sound, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers


def _unrated_codes(unrated: Any) -> tuple[list[str], Floats]:
    codes = [] if unrated is None else list(unrated) if isinstance(unrated, list | tuple | set) else [unrated]
    codes = ["" if code != code else code for code in codes]
    words = [code.strip() for code in codes if isinstance(code, str)]
    numbers = [
        checks.number("unrated", code, -LARGEST_RATING, LARGEST_RATING)
        for code in codes
        if not isinstance(code, str)
    ]
    spelt = _parse_numbers(pa.array(words, pa.string())).clip(-LARGEST_RATING, LARGEST_RATING)
    return words, np.r_[numbers, spelt].astype(np.float32)


def _bad_rating(place: str, value: object) -> InputError:
    empty = value in (None, "") or value != value
    problem = "the rating is empty or NaN" if empty else f"the rating {value!r} is not a plain, finite number"
    code = '""' if empty else f'"{value}"'
    hint = f', or give unrated={code} if it means "not rated"' if empty or isinstance(value, str) else ""
    return InputError(f"{place}: {problem}; correct it{hint}")


def _flags(mask: pa.Array) -> Flags:
    flags: Flags = mask.to_numpy(zero_copy_only=False)
    return flags

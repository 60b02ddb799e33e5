"""A file of JSON and raw arrays, under one checksum. docs/model-format.md describes it."""

import json
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cofitor import _native, arrays
from cofitor.errors import InputError, ModelFileError, file_errors
from cofitor.writing import replacing

MAGIC = b"\x89COFITOR"
FORMAT_VERSION = 1
# Magic, format version, CRC-32 of everything after this prefix, file length, JSON length.
PREFIX = struct.Struct("<8sIIQQ")
ALIGNMENT = 64
DTYPES = {"|b1", "|u1", "<i4", "<i8", "<u8", "<f4", "<f8"}
BYTES_PER_CALL = 1 << 24


def checksum(parts: list[NDArray[Any]]) -> int:
    crc = 0
    for part in map(_as_bytes, parts):
        for block in arrays.blocks(len(part), BYTES_PER_CALL):
            crc = _native.crc32(part[block], crc)
    return crc


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def write(path: Path, content: dict[str, Any]) -> None:
    """Write a tree of JSON values and NumPy arrays."""
    parts: list[NDArray[Any]] = []
    size = 0
    # An array that several stages share is written once.
    entries: dict[int, dict[str, Any]] = {}

    def describe(array: NDArray[Any]) -> dict[str, Any]:
        nonlocal size
        if id(array) in entries:
            return entries[id(array)]
        entries[id(array)] = entry = {"$array": array.dtype.str, "shape": array.shape, "offset": size}
        parts.extend((array, np.zeros(-array.nbytes % ALIGNMENT, np.uint8)))
        size += array.nbytes + parts[-1].nbytes
        return entry

    text = json.dumps(content, default=describe, allow_nan=False).encode()
    text += b" " * (-(PREFIX.size + len(text)) % ALIGNMENT)
    parts.insert(0, np.frombuffer(text, np.uint8))
    with replacing(path) as stream:
        stream.write(
            PREFIX.pack(MAGIC, FORMAT_VERSION, checksum(parts), PREFIX.size + len(text) + size, len(text))
        )
        for part in map(_as_bytes, parts):
            for block in arrays.blocks(len(part), BYTES_PER_CALL):
                stream.write(part[block].data)


@contextmanager
def reading(path: Path, kind: str, mapped: bool = False) -> Iterator[dict[str, Any]]:
    """Yield the tree, with read-only arrays. A fault in using it is reported as damage to the file."""
    with file_errors("read", path), path.open("rb") as stream:
        size = path.stat().st_size
        crc, text_size = _check_prefix(path, stream.read(PREFIX.size), size)
        if mapped:
            data = np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        else:
            memory = np.empty(size + ALIGNMENT, np.uint8)
            data = memory[-memory.ctypes.data % ALIGNMENT :][:size]
            stream.seek(0)
            stream.readinto(data.data)
            data.flags.writeable = False
    if checksum([data[PREFIX.size :]]) != crc or (PREFIX.size + text_size) % ALIGNMENT:
        raise ModelFileError(f"{path} is damaged: its checksum does not match. Restore it, or train again")
    payload = data[PREFIX.size + text_size :]

    def restore(entry: dict[str, Any]) -> Any:
        if "$array" not in entry:
            return entry
        if entry["$array"] not in DTYPES or entry["offset"] % ALIGNMENT or entry["offset"] < 0:
            raise ValueError("an array is of an unknown type or out of place")
        return np.ndarray(entry["shape"], entry["$array"], payload, entry["offset"])

    try:
        content = json.loads(data[PREFIX.size :][:text_size].tobytes(), object_hook=restore)
        if content["kind"] != kind:
            raise ModelFileError(f"{path} is a {content['kind']}, not a {kind}")
        yield content
    except ModelFileError:
        raise
    except (
        InputError,
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelFileError(f"{path} is not a sound {kind} ({type(error).__name__}: {error})") from None


def _check_prefix(path: Path, prefix: bytes, size: int) -> tuple[int, int]:
    if not prefix.startswith(MAGIC) or len(prefix) < PREFIX.size:
        hint = "; it looks like a pickle, which is never loaded" * prefix.startswith(b"\x80")
        raise ModelFileError(f"{path} was not written by cofitor, or has lost its start{hint}")
    _, version, crc, length, text_size = PREFIX.unpack(prefix)
    if version != FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has format version {version}, and this cofitor reads {FORMAT_VERSION}; upgrade cofitor"
        )
    if length != size:
        raise ModelFileError(
            f"{path} is truncated or damaged: it has {size:,} bytes and should have {length:,}"
        )
    return crc, text_size

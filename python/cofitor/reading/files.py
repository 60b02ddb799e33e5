"""Finds the files behind a path, and opens them."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from cofitor.errors import InputError, LimitError, file_errors

MAX_LINE = 1 << 22
BLOCK_BYTES = 3 << 20
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# MovieLens keeps these beside headerless files that would pass for more ratings.
MOVIELENS_RATINGS = {"u.data", "ratings.dat"}


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None = None  # of the zip archive at `path`
    content: bytes | None = None  # of a pipe, which can be read only once

    @property
    def name(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}/{self.member}"

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _read_errors(self.name), ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(
                self.path.open("rb") if self.content is None else io.BytesIO(self.content)
            )
            if self.member is not None:
                stream = stack.enter_context(stack.enter_context(zipfile.ZipFile(stream)).open(self.member))
            if decompress := DECOMPRESSORS.get(PurePath(self.name).suffix.lower()):
                stream = stack.enter_context(decompress(stream))
            yield stream

    def blocks(self, encoding: str, size: int | None = None) -> Iterator[bytes]:
        """The text as UTF-8 with no byte order mark, in blocks of whole lines."""
        with self.open() as raw, self.decoding(encoding):
            plain = codecs.lookup(encoding).name == "utf-8"
            stream = raw if plain else pa.transcoding_input_stream(pa.PythonFile(raw, "r"), encoding, "utf-8")
            rest = stream.read(3).removeprefix(b"\xef\xbb\xbf")
            while more := stream.read(size or BLOCK_BYTES):
                # A final CR may be the first half of a CRLF.
                end = more.rfind(b"\n") + 1 or more.rfind(b"\r", 0, -1) + 1
                if end:
                    yield b"".join((rest, memoryview(more)[:end]))
                rest = more[end:] if end else rest + more
                if len(rest) >= MAX_LINE:
                    raise LimitError(
                        f"{self.name} has a line of more than {MAX_LINE:,} bytes, which is the limit"
                    )
            if rest:
                yield rest + b"\n"

    @contextmanager
    def decoding(self, encoding: str) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.wrong_encoding(encoding) from None

    def wrong_encoding(self, encoding: str) -> InputError:
        return InputError(
            f'{self.name} is not {encoding} text; give its encoding, such as encoding="cp1252", '
            'encoding="latin-1" or encoding="utf-16"'
        )


@contextmanager
def _read_errors(name: object) -> Iterator[None]:
    try:
        with file_errors("read", name):
            yield
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(f"cannot unpack {name}: {error}") from None


def find_files(path: Path) -> list[File]:
    """The file itself, or the data files in a folder or zip archive."""
    with _read_errors(path):
        if path.is_dir():
            inside = {one.relative_to(path).as_posix(): File(one) for one in path.rglob("*") if one.is_file()}
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(path) as archive:
                if any(entry.flag_bits & 1 for entry in archive.infolist()):
                    raise InputError(f"{path} has a password; unpack it first")
                inside = {name: File(path, name) for name in archive.namelist() if not name.endswith("/")}
        else:
            return [File(path, content=None if path.is_file() else path.read_bytes())]
    names = [name for name in sorted(inside) if _holds_data(PurePosixPath(name))]
    if any(PurePosixPath(name).name in MOVIELENS_RATINGS for name in names):
        names = [name for name in names if re.search(r"rating|^u\.data$", PurePosixPath(name).name.lower())]
    if not names:
        raise InputError(f"{path} holds no data files")
    return [inside[name] for name in names]


def _holds_data(path: PurePosixPath) -> bool:
    hidden = any(part.startswith((".", "_", "~$")) for part in path.parts)
    return not hidden and not path.name.lower().startswith(("readme", "license", "licence", "checksums"))

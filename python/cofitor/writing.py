"""Writes a file whole or not at all."""

import os
import platform
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cofitor.errors import FileError, MissingFileError, file_errors


def check_writable(path: Path) -> None:
    """Fail now, not after the long work whose result goes there."""
    with file_errors("write", path):
        folder = path.resolve().parent
        if path.is_dir():
            raise FileError(f"cannot write {path}: it is a folder")
        if not folder.is_dir() and not path.exists():
            raise MissingFileError(f"cannot write {path}: there is no folder {folder}")
        if not os.access(path if path.exists() else folder, os.W_OK):
            raise FileError(f"cannot write {path}: permission denied")


def first_bytes(path: Path, count: int) -> bytes:
    """Of the file that writing to `path` would replace, if there is one."""
    if not path.is_file():
        return b""
    with file_errors("read", path), path.open("rb") as stream:
        return stream.read(count)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` once it is complete and on disk."""
    check_writable(path)
    with file_errors("write", path):
        if path.exists() and not path.is_file():
            # A pipe or a device must be written to, not replaced.
            with path.open("wb") as stream:
                yield stream
            return
        target = path.resolve()
        draft = _draft_of(target)
        try:
            with draft.open("xb") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            try:
                os.replace(draft, target)
            except PermissionError as error:
                if platform.system() != "Windows":
                    raise
                raise FileError(
                    f"cannot write {path}: Windows cannot replace a file that is open in a program or "
                    "loaded with mmap; close it, or choose another name"
                ) from error
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a folder that becomes `path` once it is complete. Only an empty one is replaced."""
    target = path.resolve()
    draft = _draft_of(target)
    with file_errors("write", path):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise FileError(f"cannot write {path}: it exists and is not an empty folder")
        draft.mkdir()
    try:
        yield draft
        with file_errors("write", path):
            with suppress(FileNotFoundError):
                target.rmdir()
            draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")

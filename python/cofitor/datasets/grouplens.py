"""MovieLens, from GroupLens."""

import os
import sys
from pathlib import Path

from cofitor import checks
from cofitor.errors import FileError, file_errors
from cofitor.ratings import Ratings
from cofitor.reading import read_ratings

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
MD5 = {
    "100k": "0e33842e24a9c977be4e0107933c0723",
    "1m": "c4d9eecfca2ab87c1945afe126590906",
    "10m": "ce571fd55effeba0271552578f2648bd",
    "20m": "cd245b17a1ae2cc31bb14903e1204af3",
    "25m": "6b51fb2759a8657d3bfcbfc42b592ada",
}
TERMS = "MovieLens is published by GroupLens. Its terms of use are in the archive's README and at https://grouplens.org/datasets/movielens/"


@checks.public
def movielens(size: str = "100k") -> Ratings:
    """MovieLens "100k", "1m", "10m", "20m" or "25m", downloaded once and checked. GroupLens's terms apply.

    The archive is kept in the user's cache folder, or in the one that COFITOR_CACHE names.
    """
    return read_ratings(archive(size))


def archive(size: str) -> Path:
    import pooch

    checks.choice("size", size, MD5)
    name = f"ml-{size}.zip"
    folder = Path(os.environ.get("COFITOR_CACHE") or pooch.os_cache("cofitor"))
    if not (folder / name).exists():
        print(TERMS, file=sys.stderr)
    with file_errors("download", BASE_URL + name):
        try:
            return Path(
                pooch.retrieve(
                    BASE_URL + name, f"md5:{MD5[size]}", name, folder, progressbar=sys.stderr.isatty()
                )
            )
        except ValueError:
            raise FileError(
                f"the download of {BASE_URL + name} does not match its checksum; try again"
            ) from None

"""Fuzzes the readers of ratings and of model files. Anything but a result or a `CofitorError` is a fault.

pip install atheris && python tests/fuzz/parsing.py -max_total_time=600
"""

import struct
import sys
import tempfile
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["cofitor"]):
    import cofitor.api as cf

SEEDS = [
    b'Export of May\nuserId;movieId;rating;date;note\n1;"a""b";4,5;25/12/2023;"x\ny"\n'
    b"2;007;-1;2024-01-02T03:04:05Z;\n",
    b"1::2::5::838985046\r\n1::3::3.5::838985046000\r\n1::3::2::9\r\n",
    b"10:\n1,5,2005-09-06\n11:\n1,3,2005-05-13\n",
    b'{"user": 1, "item": "a", "rating": 5, "time": "02 26, 2014"}\n'
    b'{"user": 2, "item": "b", "rating": 1.5, "time": "1 Feb 2024"}\n',
    b' 1  2\t5 \n"a \\"b" 3 10\n',
]
OPTIONS = [
    {},
    {"duplicates": "mean"},
    {"unrated": ["", -1]},
    {"encoding": "latin-1"},
    {"separator": "||"},
    {"user": 1, "item": "x"},
    {"scale": (0, 10), "date_format": "%d/%m/%Y"},
]


def read(data):
    FILE.write_bytes(data)
    with suppress(cf.CofitorError):
        ratings = cf.read_ratings(
            FILE, **OPTIONS[len(data) % len(OPTIONS) * (zlib.crc32(data) % 2)], num_threads=1
        )
        assert len(ratings.to_arrow()) == len(ratings) > 0
        repr(ratings.summary())


def load(header):
    """The checksum is made right, so that the parsing behind it is reached."""
    header += b" " * (-(32 + len(header)) % 64)
    rest = header + PAYLOAD
    FILE.write_bytes(SAVED[:12] + struct.pack("<IQQ", zlib.crc32(rest), 32 + len(rest), len(header)) + rest)
    with suppress(cf.CofitorError), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        model = cf.load(FILE)
        repr(model), model.recommend(num_threads=1)


with tempfile.TemporaryDirectory() as folder:
    warnings.simplefilter("error")
    FILE, corpus = Path(folder, "input"), Path(folder, "corpus")
    stages = [cf.Blend([cf.EASE(), cf.Popular()]), cf.BPR(2, epochs=1)]
    cf.Cascade(stages).fit(cf.Ratings.from_arrays(["a", "b"], [1, 2], [5, 3])).save(FILE)
    SAVED = FILE.read_bytes()
    end = 32 + struct.unpack_from("<Q", SAVED, 24)[0]
    PAYLOAD = SAVED[end:]
    corpus.mkdir()
    for number, seed in enumerate([*SEEDS, SAVED[32:end]]):
        (corpus / str(number)).write_bytes(seed)
    atheris.Setup(
        [*sys.argv, str(corpus)], lambda data: (load if data.startswith(b'{"kind"') else read)(data)
    )
    atheris.Fuzz()

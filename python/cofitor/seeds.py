"""Random seeds."""

import secrets
import zlib

import numpy as np

from cofitor import checks


def checked_seed(random_state: int | None) -> int:
    """The seed that was given, or a fresh one for `None`."""
    if random_state is None:
        return secrets.randbits(63)
    return checks.whole_number("random_state", random_state, 0, 2**64 - 1)


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose, so a stage trains alike alone and in a cascade."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])

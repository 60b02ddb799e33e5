"""Progress bars, for terminals and notebooks."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cofitor import checks

# Seconds before a bar that nobody asked for appears.
DELAY = 0.5


@contextmanager
def progress_bar(
    show: bool | None, label: str, total: int, unit: str, done: int = 0
) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts finished units. With `show=None`, long work shows if someone watches."""
    checks.choice("progress", show, (None, True, False))
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if show is None else show):
        yield lambda count: None
        return
    with warnings.catch_warnings():
        # Without widgets a notebook gets the text bar, which needs no warning.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    delay = 0 if show else DELAY
    with tqdm(desc=label, total=total, initial=done, unit=f" {unit}", unit_scale=True, delay=delay) as bar:
        yield bar.update

"""Keeps Ctrl-C prompt during work that cannot be cut into short calls."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def interruptibly(work: Callable[[], T]) -> T:
    """Wait for `work` on another thread. It must change nothing shared, since an interrupt abandons it."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    # A wait with no timeout cannot be interrupted on Windows.
    while thread.is_alive():
        thread.join(0.05)
    return outcome.result()

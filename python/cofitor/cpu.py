"""Which instruction set and how many threads to use."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from cofitor import _native, checks

BACKENDS = tuple(_native.backends())
MAX_THREADS = 1024

Job = TypeVar("Job")
Result = TypeVar("Result")


class Cpu(NamedTuple):
    backend: str
    threads: int

    @classmethod
    def choose(cls, num_threads: int | None) -> "Cpu":
        backend = os.environ.get("COFITOR_BACKEND") or BACKENDS[0]
        if backend not in BACKENDS:
            checks.choice("on this CPU, COFITOR_BACKEND", backend, BACKENDS)
        if num_threads is None:
            return cls(backend, _native.available_threads())
        return cls(backend, checks.whole_number("num_threads", num_threads, 1, MAX_THREADS))

    def for_work(self, seconds: float) -> "Cpu":
        """Fewer threads for a job so short that starting them would cost more than they save."""
        useful = 1 + int(seconds / 3e-4)
        return self if self.threads <= useful else Cpu(self.backend, useful)

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """Results in order, for work that releases the GIL. Only a few jobs are held at a time."""
        if self.threads == 1:
            yield from map(function, jobs)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            pending: deque[Future[Result]] = deque()
            for job in jobs:
                pending.append(pool.submit(function, job))
                if len(pending) > self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

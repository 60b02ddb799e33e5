"""Runs a study's independent fits as Ray tasks."""

import copy
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from cofitor.cluster.connection import connected, cpus_each, gather, node_cpus, ray, room_for
from cofitor.cpu import Cpu
from cofitor.progress import progress_bar
from cofitor.study.executor import Executor, Task

T = TypeVar("T")


def _perform(work: Callable[..., T], threads: int, *arguments: Any) -> tuple[T, list[Warning | str]]:
    with warnings.catch_warnings(record=True) as caught:
        return work(*arguments, Cpu.choose(threads)), [warning.message for warning in caught]


class RayExecutor(Executor):
    """A task starts as soon as the cluster has room for it."""

    def __init__(self, threads: int | None, advance: Callable[[int], object]) -> None:
        super().__init__(Cpu.choose(threads))
        self.threads, self.advance = threads and int(cpus_each(1, threads)), advance
        self.slots = room_for(self.threads or 1, node_cpus())
        self.remote = ray.remote(_perform)
        self.uncollected: dict[Task[Any], Any] = {}

    def share(self, value: Any) -> Any:
        return ray.put(value)

    def submit(self, work: Callable[..., T], *arguments: Any, among: int) -> Task[T]:
        threads = self.threads or max(1, int(cpus_each(among)))

        def collect() -> T:
            [(result, messages)] = gather([self.uncollected[collect]])
            del self.uncollected[collect]
            for message in messages:
                warnings.warn(message, stacklevel=1)
            self.advance(1)
            # Its arrays lie in Ray's object store, which they would pin.
            own: T = copy.deepcopy(result)
            return own

        self.uncollected[collect] = self.remote.options(num_cpus=threads).remote(work, threads, *arguments)
        return collect

    def first_finished(self, tasks: Iterable[Task[T]]) -> Task[T]:
        by_reference = {self.uncollected[task]: task for task in tasks}
        [ready], _ = ray.wait(list(by_reference))
        return by_reference[ready]

    def ahead(self, batches: Iterable[T]) -> Iterator[T]:
        made: deque[T] = deque()
        for batch in batches:
            made.append(batch)
            while len(made) > self.slots or (len(made) > 1 and len(self.uncollected) >= 2 * self.slots):
                yield made.popleft()
        yield from made


@contextmanager
def executing_on(address: str, threads: int | None, progress: bool | None) -> Iterator[RayExecutor]:
    with connected(address), progress_bar(progress, "On Ray", 0, "fits") as advance:
        executor = RayExecutor(threads, advance)
        try:
            yield executor
        finally:
            for reference in executor.uncollected.values():
                ray.cancel(reference)

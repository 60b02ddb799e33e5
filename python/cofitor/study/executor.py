"""Where a study's independent fits run: here, or with `cluster.executor` on Ray."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

from cofitor.cpu import Cpu

T = TypeVar("T")
# Call it once, for the result.
Task: TypeAlias = Callable[[], T]


class Executor:
    """The local form: a task runs when its result is asked for, on all the threads."""

    # How many tasks can run at once.
    slots = 1

    def __init__(self, cpu: Cpu) -> None:
        self.cpu = cpu

    def share(self, value: Any) -> Any:
        """Make ready an argument that many tasks take."""
        return value

    def submit(self, work: Callable[..., T], *arguments: Any, among: int) -> Task[T]:
        """`work(*arguments, cpu)`, as one of about `among` tasks that could run side by side."""
        return partial(work, *arguments, self.cpu)

    def first_finished(self, tasks: Iterable[Task[T]]) -> Task[T]:
        return next(iter(tasks))

    def ahead(self, batches: Iterable[T]) -> Iterator[T]:
        """`batches` submit tasks as they are made. Make them early enough to keep every slot busy."""
        return iter(batches)


@contextmanager
def executing(ray: str | None, num_threads: int | None, progress: bool | None) -> Iterator[Executor]:
    if ray is None:
        yield Executor(Cpu.choose(num_threads))
        return
    from cofitor.cluster.executor import executing_on

    with executing_on(ray, num_threads, progress) as executor:
        yield executor

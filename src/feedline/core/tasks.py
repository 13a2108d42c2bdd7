"""How code that starts no threads asks for them: it is a generator that yields tasks."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from feedline.core.jit import brief_kernel
from feedline.core.memory import address_of, fetch_add
from feedline.core.scratch import Scratch

Result = TypeVar("Result")


@brief_kernel
def _advance(counter: int, step: int) -> int:
    return fetch_add(counter, step)


class Claims:
    """Hands out the numbers below `count`, each once. Kernels claim with `fetch_add(address, 1)`."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._next = np.zeros(1, np.int64)
        self.address = address_of(self._next)

    def __iter__(self) -> Generator[int, None, None]:
        while (number := _advance(self.address, 1)) < self.count:
            yield number

    def cancel(self) -> None:
        self._next[0] = 1 << 62


@dataclass(eq=False)
class Task:
    """Several threads may call `work` at once; each call returns when nothing is left to claim."""

    work: Callable[[Scratch], None]
    claims: Claims
    grain: int = 1
    """How many claims make it worth waking another thread."""
    reads_storage: bool = False
    after: Future | None = None
    """No thread takes the task until this is done."""


Steps = Generator[Task, None, Result]
"""It is resumed, on a worker, once every call of the task's `work` has returned."""


def for_each(count: int, work: Callable[[int], None], *, reads_storage: bool = False) -> Task:
    claims = Claims(count)

    def work_through(_: Scratch) -> None:
        for number in claims:
            work(number)

    return Task(work_through, claims, reads_storage=reads_storage)


def awaited(future: Future[Result]) -> Steps[Result]:
    """Wait without holding a thread."""
    yield Task(lambda _: None, Claims(1), after=future)
    return future.result()


def run_here(steps: Steps[Result]) -> Result:
    """Do every task on the calling thread."""
    scratch = Scratch()
    return cast(Result, run_until(lambda _: False, lambda task: task.work(scratch), steps))


def run_until(is_left: Callable[[Task], bool], do: Callable[[Task], None], steps: Steps[Result]) -> Result | Task:
    """Advance on the calling thread, to the result or to the first task that `is_left` for others."""
    failure = None
    while True:
        try:
            task = next(steps) if failure is None else steps.throw(failure)
        except StopIteration as finished:
            return finished.value
        if is_left(task):
            return task
        try:
            do(task)
            failure = None
        except Exception as error:
            failure = error

"""Keeps the next few batches under way. It holds nothing of the public object, whose finaliser stops it."""

import collections
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from feedline.backends.cpu.executor import Resources
from feedline.backends.cpu.paint import paint
from feedline.core.jit import prepare
from feedline.order.schedule import Cursor, Schedule
from feedline.plan.planner import Pass, label
from feedline.runtime.batches import BatchMaker, OnError
from feedline.runtime.workers import Job, Workers


class Request(NamedTuple):
    """All that a batch depends on."""

    schedule: Schedule
    cursor: Cursor
    seed: int


class Engine:
    def __init__(self, resources: Resources, threads: int, cores: Sequence[int] | None, depth: int, on_error: OnError) -> None:
        if any(isinstance(step, Pass) for step in resources.plan.steps):
            prepare(paint)
        self.resources, self._depth, self._on_error = resources, depth, on_error
        self._queue: collections.deque[tuple[Request, BatchMaker, Job]] = collections.deque()
        self._seconds = dict.fromkeys(resources.plan.steps, 0.0)
        self._counts = {"batches": 0, "samples": 0, "slow_decodes": 0, "wait_seconds": 0.0}
        self._process = os.getpid()
        self._workers = Workers(threads, cores)

    @property
    def is_inherited(self) -> bool:
        """After a fork the threads are gone, and their locks may be held for ever."""
        return os.getpid() != self._process

    def get(self, request: Request) -> BatchMaker:
        """Wait for this batch, and start on those that follow it."""
        while self._queue and self._queue[0][0] != request:
            self._workers.cancel(self._queue.popleft()[2])
        while len(self._queue) <= self._depth:
            last = self._queue[-1][0] if self._queue else None
            self._submit(last._replace(cursor=last.schedule.after(last.cursor)) if last else request)
        _, maker, job = self._queue[0]
        started = time.perf_counter()
        try:
            self._workers.wait(job)
        finally:
            if job.done:  # otherwise Ctrl-C came first, and the batch can still be had
                self._queue.popleft()
        self._count(maker, time.perf_counter() - started)
        return maker

    def _submit(self, request: Request) -> None:
        schedule, cursor, seed = request
        maker = BatchMaker(self.resources, schedule.samples(cursor), seed, schedule.size, self._on_error)
        job = Job(maker.make(), maker.spent)
        self._workers.submit(job)
        self._queue.append((request, maker, job))

    def _count(self, maker: BatchMaker, waited: float) -> None:
        for name, amount in zip(self._counts, (1, len(maker.samples.indices), maker.slow_decodes, waited), strict=True):
            self._counts[name] += amount
        for step, seconds in maker.seconds.items():
            self._seconds[step] += seconds

    def stats(self) -> dict[str, Any]:
        return self._counts | {
            "threads": self._workers.count,
            "ready_batches": sum(job.done for _, _, job in list(self._queue)),
            "reading_ahead": self._workers.reading_ahead,
            "steps": [{"name": label(step), "seconds": seconds} for step, seconds in self._seconds.items()],
            "caches": {name: store.stats() for name, store in self.resources.caches.stores.items()},
        }

    def stop(self) -> None:
        if not self.is_inherited:
            self._workers.stop()
            self._queue.clear()

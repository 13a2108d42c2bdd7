"""Who makes the batches that an engine asks for: by default, this process's threads."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from feedline.backends.cpu.picture_pass import prepare_kernels
from feedline.backends.resources import Resources
from feedline.order.schedule import Samples, Schedule
from feedline.runtime.batches import BatchMaker, Made, OnError
from feedline.runtime.compiling import has_compiled_since
from feedline.runtime.costs import Bill, Parts
from feedline.runtime.feeding import Feed
from feedline.runtime.workers import Job, Workers

MOST_NAMED = 100
"""Of the files that took the slow decoder."""


class Work(NamedTuple):
    """A few consecutive batches."""

    schedule: Schedule
    seed: int
    samples: Samples
    counts: list[int]
    feed: Feed | None
    is_traced: bool = False


class Finished(NamedTuple):
    batches: list[Made]
    seconds: list[float]
    """For each of the plan's steps."""
    bill: Bill
    slow_decodes: int
    slow_samples: list[tuple[int, int]]
    """The decoder's number among the plan's parts, and the index, for the first of those."""
    doubtfully_upright: set[int]
    """Those found since the crew last said."""
    place: str = ""
    """Where it was made, if not in this process."""


class JobLimits(NamedTuple):
    """Cheap batches are made several at a time, up to these limits for one job."""

    seconds: float
    bytes: int
    part_of_epoch: float
    samples: int = 2048


class Crew(Protocol):
    limits: JobLimits

    def submit(self, work: Work) -> Any:
        """Returns a ticket, which has `is_made`, and `done` once `wait` has nothing more to wait for."""

    def wait(self, ticket: Any) -> Finished: ...
    def cancel(self, ticket: Any) -> None: ...
    def stats(self) -> dict[str, Any]: ...
    def stop(self) -> None: ...


class _Ticket(NamedTuple):
    maker: BatchMaker
    job: Job
    submitted: float
    is_traced: bool

    @property
    def done(self) -> bool:
        return self.job.done

    @property
    def is_made(self) -> bool:
        return self.job.done


class LocalCrew:
    limits = JobLimits(seconds=0.1, bytes=80 << 20, part_of_epoch=0.25)

    def __init__(self, resources: Resources, threads: int, cores: Sequence[int] | None, on_error: OnError) -> None:
        prepare_kernels(resources.plan)
        self._resources, self._on_error = resources, on_error
        self._parts = Parts(resources.plan)
        self._workers = Workers(threads, cores)

    def submit(self, work: Work) -> _Ticket:
        maker = BatchMaker(self._resources, work.seed, work.schedule, self._on_error, work.feed)
        job = Job(maker.make(work.samples, work.counts), maker.spent)
        ticket = _Ticket(maker, job, time.perf_counter(), work.is_traced)
        self._workers.submit(job)
        return ticket

    def wait(self, ticket: _Ticket) -> Finished:
        return self._finished(self._workers.wait(ticket.job), ticket.maker, ticket.submitted, ticket.is_traced)

    def _finished(self, batches: list[Made], maker: BatchMaker, started: float, is_traced: bool) -> Finished:
        doubts = self._resources.doubtfully_upright.copy()
        self._resources.doubtfully_upright.difference_update(doubts)
        bill = self._parts.bill(maker.meter, has_compiled_since(started), is_traced)
        slow_samples = [(self._parts.number_of(op), index) for op, index in maker.slow_samples[:MOST_NAMED]]
        return Finished(batches, maker.seconds, bill, maker.slow_decodes, slow_samples, doubts)

    def cancel(self, ticket: _Ticket) -> None:
        self._workers.cancel(ticket.job)

    def stats(self) -> dict[str, Any]:
        return {
            "threads": self._workers.count,
            "reading_ahead": self._workers.reading_ahead,
            "caches": {name: store.stats() for name, store in self._resources.caches.stores.items()},
        }

    def stop(self) -> None:
        self._workers.stop()
        self._resources.caches.leave_shared_folder()
        if self._resources.device is not None:
            self._resources.device.close()

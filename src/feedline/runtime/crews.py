"""Who makes the batches that an engine asks for: by default, this process's threads."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from feedline.backends.cpu.picture_pass import prepare_kernels
from feedline.backends.executor import Resources
from feedline.order.schedule import Samples, Schedule
from feedline.runtime.batches import BatchMaker, Made, OnError
from feedline.runtime.feeding import Feed
from feedline.runtime.workers import Job, Workers


class Work(NamedTuple):
    """A few consecutive batches."""

    schedule: Schedule
    seed: int
    samples: Samples
    counts: list[int]
    feed: Feed | None


class Finished(NamedTuple):
    batches: list[Made]
    seconds: list[float]
    """For each of the plan's steps."""
    slow_decodes: int
    doubtfully_upright: set[int]
    """Those found since the crew last said."""


class JobLimits(NamedTuple):
    """Cheap batches are made several at a time, up to these limits for one job."""

    seconds: float
    bytes: int
    part_of_epoch: float
    samples: int = 2048


class Crew(Protocol):
    limits: JobLimits

    def submit(self, work: Work) -> Any:
        """Returns a ticket, which has `done`."""

    def wait(self, ticket: Any) -> Finished: ...
    def cancel(self, ticket: Any) -> None: ...
    def stats(self) -> dict[str, Any]: ...
    def stop(self) -> None: ...


class _Ticket(NamedTuple):
    maker: BatchMaker
    job: Job

    @property
    def done(self) -> bool:
        return self.job.done


class LocalCrew:
    limits = JobLimits(seconds=0.1, bytes=80 << 20, part_of_epoch=0.25)

    def __init__(self, resources: Resources, threads: int, cores: Sequence[int] | None, on_error: OnError) -> None:
        prepare_kernels(resources.plan)
        self._resources, self._on_error = resources, on_error
        self._workers = Workers(threads, cores)

    def submit(self, work: Work) -> _Ticket:
        maker = BatchMaker(self._resources, work.seed, work.schedule, self._on_error, work.feed)
        job = Job(maker.make(work.samples, work.counts), maker.spent)
        self._workers.submit(job)
        return _Ticket(maker, job)

    def wait(self, ticket: _Ticket) -> Finished:
        batches, maker = self._workers.wait(ticket.job), ticket.maker
        doubts = self._resources.doubtfully_upright.copy()
        self._resources.doubtfully_upright.difference_update(doubts)
        seconds = [maker.seconds.get(step, 0.0) for step in self._resources.plan.steps]
        return Finished(batches, seconds, maker.slow_decodes, doubts)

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

"""Make a caller's own batch now, on the caller's thread, and leave it to the workers once there is enough to share."""

import collections
import time
from collections.abc import Sequence

from feedline.backends.meter import Doing, Meter
from feedline.backends.resources import Resources
from feedline.core.scratch import Scratch
from feedline.core.tasks import Steps, Task, run_until
from feedline.runtime.batches import BatchMaker, Made, OnError
from feedline.runtime.crews import Finished, LocalCrew, Work
from feedline.runtime.workers import CLOSED, Job

_MOST_IDLE_SCRATCHES, _LARGEST_IDLE_SCRATCH = 64, 1 << 26


class ServingCrew(LocalCrew):
    """Any number of threads may call `make_now` at once."""

    def __init__(self, resources: Resources, threads: int, cores: Sequence[int] | None, on_error: OnError) -> None:
        super().__init__(resources, threads, cores, on_error)
        # A caller's thread is neither bound to the chosen cores nor ours to attach to a GPU.
        self._callers_work = cores is None and resources.device is None
        self._scratches: collections.deque[Scratch] = collections.deque(maxlen=_MOST_IDLE_SCRATCHES)
        self._is_stopped = False

    def make_now(self, work: Work, by_item: bool) -> Finished:
        """`by_item` leaves out every bad item, whatever `on_error` says."""
        started = time.perf_counter()
        maker = BatchMaker(self._resources, work.seed, work.schedule, self._on_error, work.feed)
        steps = maker.make_by_item(work.samples) if by_item else maker.make_one(work.samples)
        reached = self._lead(steps, maker.meter) if self._callers_work else None
        if not isinstance(reached, Made):
            reached = self._hand_over(Job(steps, maker.spent, reached))
        if self._is_stopped:
            raise RuntimeError(CLOSED)
        return self._finished([reached], maker, started, work.is_traced)

    def _lead(self, steps: Steps[Made], meter: Meter) -> Made | Task:
        try:
            scratch = self._scratches.pop()
        except IndexError:
            scratch = Scratch()
        since = time.perf_counter()

        def charge(doing: Doing) -> None:
            nonlocal since
            meter.add(time.perf_counter() - since, doing)
            since = time.perf_counter()

        def do(task: Task) -> None:
            charge(Doing.PREPARING)
            task.work(scratch)
            charge(Doing.READING if task.reads_storage else Doing.COMPUTING)

        try:
            return run_until(self._is_for_workers, do, steps)
        finally:
            charge(Doing.PREPARING)
            if scratch.capacity <= _LARGEST_IDLE_SCRATCH:  # one huge picture must not cost its memory for good
                self._scratches.append(scratch)

    def _is_for_workers(self, task: Task) -> bool:
        return task.after is not None or self._workers.hands_for(task) > 1

    def _hand_over(self, job: Job) -> Made:
        """For good: a caller that is interrupted must not unwind steps whose buffers the workers still write to."""
        try:
            self._workers.submit(job)
            return self._workers.wait(job)
        finally:
            if not job.done:
                self._workers.cancel(job)

    def stop(self) -> None:
        self._is_stopped = True
        self._scratches.clear()
        super().stop()

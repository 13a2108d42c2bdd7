"""Make a caller's own batch now, on the caller's thread, and call on the workers only for what they would share."""

import collections
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from feedline.backends.resources import Resources
from feedline.core.errors import BadSamples, ItemError
from feedline.core.scratch import Scratch
from feedline.core.tasks import Steps, Task, run_with
from feedline.order.schedule import Samples
from feedline.runtime.batches import BatchMaker, Made, OnError
from feedline.runtime.crews import LocalCrew, Work
from feedline.runtime.workers import Job

_MOST_IDLE_SCRATCHES, _LARGEST_IDLE_SCRATCH = 64, 1 << 26


class _CallMaker(BatchMaker):
    """Of one call's batch."""

    def whole(self, samples: Samples) -> Steps[Made]:
        return self._make_one(samples)

    def by_item(self, samples: Samples) -> Steps[Made]:
        """Of the good items, or of none. Each error's `index` is the item's place in the call."""
        items, errors = list(range(len(samples.indices))), list[Any]()
        while items:
            try:
                rest = Samples(samples.epoch, *(rows[items] for rows in samples[1:])) if errors else samples
                return Made((yield from self._run(rest)), errors)
            except BadSamples as bad:
                assert self._execution is not None
                advice = f"\n  in {self._execution.op.call}\n  {bad.remedy}."
                errors += (ItemError(items[row], reason, advice) for row, reason in bad.reasons.items())
                items = [item for row, item in enumerate(items) if row not in bad.reasons]
        return Made([], errors)


class ServingCrew(LocalCrew):
    """Any number of threads may call `make_now` at once."""

    def __init__(self, resources: Resources, threads: int, cores: Sequence[int] | None, on_error: OnError) -> None:
        super().__init__(resources, threads, cores, on_error)
        # A caller's thread is neither bound to the chosen cores nor ours to attach to a GPU.
        self._callers_work = cores is None and resources.device is None
        self._scratches: collections.deque[Scratch] = collections.deque(maxlen=_MOST_IDLE_SCRATCHES)
        self._is_stopped, self._tally_lock = False, threading.Lock()
        self._counts: dict[str, float] = {"batches": 0, "samples": 0, "slow_decodes": 0, "wait_seconds": 0.0}
        self._seconds = dict.fromkeys(resources.plan.steps, 0.0)

    def make_now(self, work: Work, by_item: bool) -> Made:
        """`by_item` leaves out every bad item, whatever `on_error` says."""
        started = time.perf_counter()
        maker = _CallMaker(self._resources, work.seed, work.schedule, self._on_error, work.feed)
        steps = maker.by_item(work.samples) if by_item else maker.whole(work.samples)
        made = self._lead(steps, maker.spent) if self._callers_work else self._hand_over(steps, maker.spent)
        self._tally(maker, made, time.perf_counter() - started)
        if made.failure is not None:
            raise made.failure
        return made

    def _lead(self, steps: Steps[Made], spent: Callable[[float], None]) -> Made:
        try:
            scratch = self._scratches.pop()
        except IndexError:
            scratch = Scratch()
        since = time.perf_counter()

        def do(task: Task) -> None:
            nonlocal since
            is_shared = task.after is not None or min(task.claims.count // task.grain, self._workers.count) > 1
            if not is_shared:
                task.work(scratch)
            spent(time.perf_counter() - since)
            if is_shared:
                self._hand_over(_only(task, steps), spent)
            since = time.perf_counter()
            if self._is_stopped:
                raise RuntimeError("The pipeline was closed while a batch was awaited.")

        try:
            return run_with(do, steps)
        finally:
            spent(time.perf_counter() - since)
            if scratch.capacity <= _LARGEST_IDLE_SCRATCH:  # one huge picture must not cost its memory for good
                self._scratches.append(scratch)

    def _hand_over(self, steps: Steps[Any], spent: Callable[[float], None]) -> Any:
        job = Job(steps, spent)
        try:
            self._workers.submit(job)
            return self._workers.wait(job)
        finally:
            if not job.done:
                self._workers.cancel(job)

    def _tally(self, maker: BatchMaker, made: Made, seconds: float) -> None:
        with self._tally_lock:
            self._counts["wait_seconds"] += seconds
            self._counts["slow_decodes"] += maker.slow_decodes
            if made.outputs:
                self._counts["batches"] += 1
                self._counts["samples"] += len(made.outputs[0])
            for step, own in maker.seconds.items():
                self._seconds[step] += own

    def add_served(self, stats: dict[str, Any]) -> None:
        """To an engine's statistics, since these batches pass it by."""
        with self._tally_lock:
            for name, count in self._counts.items():
                stats[name] += count
            for step, seconds in zip(stats["steps"], self._seconds.values(), strict=True):
                step["seconds"] += seconds

    def stop(self) -> None:
        self._is_stopped = True
        self._scratches.clear()
        super().stop()


def _only(task: Task, owner: object) -> Steps[None]:
    """It holds the `owner` of the task's buffers, since after Ctrl-C the workers outlast the caller."""
    yield task

"""Check and time one contender in this process."""

import contextlib
import dataclasses
import importlib
from collections.abc import Sequence

from benchmarks.gpu.contenders import Settings
from benchmarks.job import Job
from benchmarks.measure import consume

_TRIAL_SHARE = 1 / 3
_MOST_AT_ONCE = 4  # batches, for any contender


def measure(name: str, choices: Sequence[Settings], job: Job, on_gpu: bool, seconds: float) -> tuple[float, Settings]:
    """Images/s with the fastest of `choices`, measured afresh so that a lucky trial does not count; and that choice."""
    module = importlib.import_module(f"benchmarks.gpu.{name}")
    paced = dataclasses.replace(job, threads=_MOST_AT_ONCE)

    def rate(settings: Settings, seconds: float) -> float:
        with contextlib.closing(module.batches(job, on_gpu, **settings)) as batches:
            next(batches)
            # An epoch fills the caches and empties the prefetch queue. Timing follows with no pause to refill it.
            consume(batches, paced, seconds / 2, job.epoch_size)
            return consume(batches, paced, seconds)

    best = choices[0] if len(choices) == 1 else max(choices, key=lambda each: rate(each, seconds * _TRIAL_SHARE))
    module.check(job, on_gpu, **best)
    return rate(best, seconds), best

"""Seconds from starting a process to its first batch of the train workload."""

import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks import launch, store
from benchmarks.contenders import feedline_pipeline
from benchmarks.job import Job
from benchmarks.limits import Figures
from benchmarks.limits.jobs import job_for

WARM_STARTS = 3


def first_batch(folder: Path) -> Figures:
    job = job_for(folder)
    with store.temporary() as jit_cache:

        def seconds() -> float:
            start = time.monotonic()  # One clock for all processes.
            return launch.call(_time_of_first_batch, job, environment={"NUMBA_CACHE_DIR": str(jit_cache)}) - start

        cold = seconds()
        warm = statistics.median(seconds() for _ in range(WARM_STARTS))
    return {"cold JIT cache": f"{cold:.1f} s", "warm JIT cache": f"{warm:.2f} s"}


def _time_of_first_batch(job: Job) -> float:
    with closing(feedline_pipeline.pipeline(job)) as pipe:
        pipe.run()
        return time.monotonic()

"""The share of CPU time that holds the GIL, on the train workload with two threads.

After warm-up, each kernel that gives up the GIL is wrapped to count its thread's CPU time. The rest of the process's
CPU time, on every thread, counts as holding the GIL. That errs high: it includes the wrappers, waking threads, and any
time in which NumPy or Pillow lets the GIL go.
"""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from numba.extending import is_jitted

from benchmarks import launch
from benchmarks.contenders import feedline_pipeline
from benchmarks.job import Job
from benchmarks.limits import Figures
from benchmarks.limits.jobs import LONG_EPOCH, job_for, with_epoch_size

EPOCHS = 2


def share_held(folder: Path) -> Figures:
    figures = {}
    for batch_size in (64, 256):
        job = with_epoch_size(job_for(folder, batch_size=batch_size), LONG_EPOCH)
        for visit, cache in (("first visit", "none"), ("later epochs", "index")):
            held, total = launch.call(_microseconds_an_image, job, cache)
            figures[f"batch {batch_size}, {visit}"] = f"{held / total:.1%} ({held:.1f} of {total:.0f} µs an image)"
    return figures


def _microseconds_an_image(job: Job, cache: str) -> tuple[float, float]:
    """With the GIL, and in all."""
    with closing(feedline_pipeline.pipeline(job, cache=cache)) as pipe:
        for _ in pipe:  # Fills the cache and the buffer pool.
            pass
        _wait_until_idle()
        kernel_seconds = _time_kernels()
        start = time.process_time()
        images = sum(len(batch[0]) for _ in range(EPOCHS) for batch in pipe)
        _wait_until_idle()
        total = time.process_time() - start
    return 1e6 * (total - sum(kernel_seconds)) / images, 1e6 * total / images


def _wait_until_idle() -> None:
    """Let prefetching finish: a kernel under way at either end of the count would be taken for Python."""
    while True:
        before = time.process_time()
        time.sleep(0.1)
        if time.process_time() - before < 0.001:
            return


def _time_kernels() -> list[float]:
    """A list that gains the CPU seconds of each call. A kernel is wrapped in each module that names it."""
    seconds: list[float] = []

    def timed(kernel: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.thread_time()
            result = kernel(*arguments)
            seconds.append(time.thread_time() - start)
            return result

        return call

    for module in [module for name, module in sys.modules.items() if name.startswith("feedline.")]:
        for name, value in list(vars(module).items()):
            if is_jitted(value) and value.targetoptions.get("nogil"):
                setattr(module, name, timed(value))
    return seconds

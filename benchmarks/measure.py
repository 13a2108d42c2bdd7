"""Time one contender on one job in this process."""

import importlib
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.contenders import Contender
from benchmarks.job import Job

WARM_UP_SECONDS = 1.0
FEWEST_BATCHES_PER_THREAD = 3


def check_output(images: Any, contender: Contender, job: Job) -> None:
    """Refuse to time a contender that does less than the job asks."""
    images = np.asarray(images)
    is_cifar = job.recipe == "cifar"
    sample = (job.size, job.size, 3) if contender.channels_last or is_cifar else (3, job.size, job.size)
    expected = (job.batch_size, *sample)
    if images.shape != expected or images.dtype != np.float32:
        raise ValueError(f"expected float32 {expected}, got {images.dtype} {images.shape}")
    if is_cifar:
        if abs(images.mean(axis=(1, 2, 3))).max() > 0.01 or abs(np.median(images.std(axis=(1, 2, 3))) - 1) > 0.01:
            raise ValueError("expected each image to be standardised")
    elif not -3 < images.min() < images.max() < 3:
        raise ValueError(f"expected normalised pixels, got {images.min()} to {images.max()}")


def consume(batches: Iterator[tuple[Any, ...]], job: Job, seconds: float, fewest_images: int = 0) -> float:
    """Take batches as fast as they come, and return images/s."""
    fewest_images = max(fewest_images, FEWEST_BATCHES_PER_THREAD * job.threads * job.batch_size)
    count, elapsed = 0, 0.0
    start = time.perf_counter()
    while elapsed < seconds or count < fewest_images:
        # Workers that each build a whole batch finish together, so stop only after one from each.
        for _ in range(job.threads):
            count += len(next(batches)[0])
        elapsed = time.perf_counter() - start
    return count / elapsed


def measure(contender: Contender, job: Job, seconds: float) -> float:
    module = importlib.import_module(f"benchmarks.contenders.{contender.module}")
    batches = module.batches(job, **contender.options)
    check_output(next(batches)[0], contender, job)
    # Warm-up also empties the prefetch queue, and timing follows with no pause in which it could refill.
    consume(batches, job, WARM_UP_SECONDS, contender.warm_up_epochs * job.epoch_size)
    rate = consume(batches, job, seconds)
    batches.close()
    return rate

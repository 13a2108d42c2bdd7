"""Threads that make a peer's batches ahead of the loop, as Feedline's workers do."""

import itertools
import random
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from benchmarks.job import SEED, Job

Loader = Callable[[list[int]], Any]


def in_lanes(job: Job, lanes: int, make_loader: Callable[[], Loader]) -> Iterator[tuple[Any, list[int]]]:
    """Each thread has a loader of its own, which turns the indices of files into a finished batch."""
    draws, count, own = random.Random(SEED), len(job.files), threading.local()
    order = (index for _ in itertools.count() for index in draws.sample(range(count), count))

    def load(indices: list[int]) -> tuple[Any, list[int]]:
        if not hasattr(own, "loader"):
            own.loader = make_loader()
        return own.loader(indices), [job.labels[index] for index in indices]

    pending: deque[Future[tuple[Any, list[int]]]] = deque()
    with ThreadPoolExecutor(lanes) as pool:
        while True:
            pending.append(pool.submit(load, list(itertools.islice(order, job.batch_size))))
            if len(pending) > lanes:
                yield pending.popleft().result()

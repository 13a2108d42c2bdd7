"""The train workload's rate on a first visit, under two conditions that take turns."""

import os
import shutil
import statistics
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks import launch, measure, report, store
from benchmarks.contenders import CONTENDERS, feedline_pipeline
from benchmarks.job import Job
from benchmarks.limits import Figures
from benchmarks.limits.jobs import LONG_EPOCH, job_for, with_epoch_size
from benchmarks.limits.usage import bytes_read_from_storage

ROUNDS, SECONDS = 3, 2.0

Rates = dict[str, list[float]]


def scaling(folder: Path) -> Figures:
    def rate(threads: int) -> float:
        job = job_for(folder, threads=threads)
        return launch.call(measure.measure, CONTENDERS["feedline-first"], job, SECONDS, cores=threads)

    return _figures(_take_turns({"1 thread on 1 core": lambda: rate(1), "2 threads on 2 cores": lambda: rate(2)}))


def busy_thread(folder: Path) -> Figures:
    job = with_epoch_size(job_for(folder, threads=1, batch_size=256), LONG_EPOCH)
    return _figures(launch.call(_alone_and_beside_busy_thread, job))


def page_cache(folder: Path) -> Figures:
    """A virtual machine's host may cache the files too, which nothing here can see or empty."""
    job = with_epoch_size(job_for(folder), LONG_EPOCH)
    with store.temporary() as scratch:
        copies = [str(scratch / f"{number}{Path(file).suffix}") for number, file in enumerate(job.files)]
        for file, copy in zip(job.files, copies, strict=True):
            shutil.copyfile(file, copy)
        rates, share_read = launch.call(_warm_and_cold, replace(job, files=copies))
    return _figures(rates) | {"bytes that came from storage when cold": f"{share_read:.0%}"}


def _take_turns(conditions: dict[str, Callable[[], float]]) -> Rates:
    rates: Rates = {name: [] for name in conditions}
    order = list(conditions)
    for _ in range(ROUNDS):
        for name in order:
            rates[name].append(conditions[name]())
        order.reverse()
    return rates


def _figures(rates: Rates) -> Figures:
    first, second = map(statistics.median, rates.values())
    figures = {name: f"{report.spread(values)} images/s" for name, values in rates.items()}
    return figures | {" / ".join(reversed(rates)): f"{second / first:.2f}x"}


def _alone_and_beside_busy_thread(job: Job) -> Rates:
    def rate(is_busy: bool) -> float:
        stop = threading.Event()

        def spin() -> None:
            while is_busy and not stop.is_set():
                pass

        spinner = threading.Thread(target=spin)
        spinner.start()
        try:
            measure.consume(batches, job, 0)  # Uses up what was prefetched under the other condition.
            return measure.consume(batches, job, SECONDS)
        finally:
            stop.set()
            spinner.join()

    with closing(feedline_pipeline.batches(job, cache="none")) as batches:
        return _take_turns({"alone": lambda: rate(False), "beside a busy thread": lambda: rate(True)})


def _warm_and_cold(job: Job) -> tuple[Rates, float]:
    shares_read = []

    def one_epoch() -> float:
        with closing(feedline_pipeline.pipeline(job, cache="none")) as pipe:
            pipe.build()
            start = time.perf_counter()
            return sum(len(images) for images, _ in pipe) / (time.perf_counter() - start)

    def cold_epoch() -> float:
        for file in job.files:
            _evict(file)
        before = bytes_read_from_storage()
        rate = one_epoch()
        shares_read.append((bytes_read_from_storage() - before) / sum(map(os.path.getsize, job.files)))
        return rate

    one_epoch()  # Loads the kernels.
    return _take_turns({"warm": one_epoch, "cold": cold_epoch}), min(shares_read)


def _evict(path: str) -> None:
    with open(path, "rb") as file:
        os.fdatasync(file)  # Pages that are not yet written would stay.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

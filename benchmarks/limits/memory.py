"""Whether resident memory grows as the train workload runs with its default cache."""

import statistics
from contextlib import closing
from pathlib import Path

from benchmarks import launch
from benchmarks.contenders import feedline_pipeline
from benchmarks.job import Job
from benchmarks.limits import Figures
from benchmarks.limits.jobs import job_for, with_epoch_size
from benchmarks.limits.usage import megabytes, resident_bytes

EPOCHS, EPOCH_SIZE = 200, 300


def over_epochs(folder: Path) -> Figures:
    sizes = launch.call(_resident_after_each_epoch, with_epoch_size(job_for(folder), EPOCH_SIZE))
    return {
        f"resident, median of epochs {last - 9}-{last}": megabytes(statistics.median(sizes[last - 10 : last]))
        for last in (20, EPOCHS // 2, EPOCHS)
    }


def _resident_after_each_epoch(job: Job) -> list[int]:
    sizes = []
    with closing(feedline_pipeline.pipeline(job)) as pipe:
        for _ in range(EPOCHS):
            for _batch in pipe:
                pass
            sizes.append(resident_bytes())
    return sizes

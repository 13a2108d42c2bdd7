"""The jobs that the checks run, which are `compare`'s workloads with a few changes."""

import itertools
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.job import Job
from benchmarks.workloads import WORKLOADS

LONG_EPOCH = 3072
"""Samples enough that the end of an epoch, which cuts a batch short, is rare."""


def job_for(folder: Path, workload: str = "train", **changes: Any) -> Job:
    return replace(WORKLOADS[workload].job(folder, threads=2), **changes)


def with_epoch_size(job: Job, size: int) -> Job:
    files, labels = (list(itertools.islice(itertools.cycle(values), size)) for values in (job.files, job.labels))
    return replace(job, files=files, labels=labels)

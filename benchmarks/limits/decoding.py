"""What the two ways to decode less cost: pixels for `draft=True`, and memory for seek points."""

from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks import launch
from benchmarks.contenders import feedline_pipeline
from benchmarks.job import STD, Job
from benchmarks.limits import Figures
from benchmarks.limits.jobs import job_for

COMPARED_IMAGES = 64
INDEXING_EPOCHS = 3


def draft_error(folder: Path) -> Figures:
    """Over the recipe's output. One seed gives both pipelines the same crops."""
    return {
        f"{workload}, {recipe} recipe": launch.call(_levels_apart, job_for(folder, workload, recipe=recipe))
        for workload in ("photos", "web")
        for recipe in ("train", "val")
    }


def seek_point_share(folder: Path) -> Figures:
    """The entries that `stats()` counts, without the table that finds them."""
    return {
        f"{workload}, share of the data": f"{launch.call(_index_share, job_for(folder, workload)):.2%}"
        for workload in ("train", "web", "photos")
    }


def _levels_apart(job: Job) -> str:
    def levels(draft: bool) -> np.ndarray:
        with closing(feedline_pipeline.batches(job, draft=draft)) as batches:
            images = np.concatenate([next(batches)[0] for _ in range(COMPARED_IMAGES // job.batch_size)])
        return images * np.array(STD, np.float32).reshape(3, 1, 1)

    errors = abs(levels(draft=True) - levels(draft=False))
    return f"mean {errors.mean():.2f}, 99th percentile {np.percentile(errors, 99):.1f} levels"


def _index_share(job: Job) -> float:
    with closing(feedline_pipeline.pipeline(job)) as pipe:
        for _ in range(INDEXING_EPOCHS * len(pipe)):
            pipe.run()
        distinct = {Path(file).read_bytes() for file in job.files}  # Equal files share their seek points.
        return pipe.stats()["caches"]["index"]["bytes"] / sum(map(len, distinct))

import importlib
from typing import Any

import numpy as np

from benchmarks.job import Job
from benchmarks.measure import WARM_UP_SECONDS, consume
from benchmarks.video import FRAMES


def measure(module: str, options: dict[str, Any], job: Job, seconds: float) -> float:
    batches = importlib.import_module(f"benchmarks.video.{module}").batches(job, **options)
    clips = np.asarray(next(batches)[0])
    if clips.shape != (job.batch_size, FRAMES, 3, job.size, job.size) or not -3 < clips.min() < clips.max() < 3:
        raise ValueError(f"expected normalised clips, got {clips.shape} from {clips.min()} to {clips.max()}")
    consume(batches, job, WARM_UP_SECONDS)
    rate = consume(batches, job, seconds)
    batches.close()
    return rate

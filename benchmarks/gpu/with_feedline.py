"""Feedline, spelled plainly."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.contenders import CONTENDERS
from benchmarks.gpu.checks import OTHER_DECODER_LEVELS
from benchmarks.job import MEAN, SEED, STD, Job
from benchmarks.measure import check_output
from feedline import Pipeline, fn, pipeline_def

_ROUNDING_LEVELS = 1.01


@pipeline_def
def imagenet(job: Job, device: str, hardware: bool) -> tuple[Any, Any]:
    encoded, labels = fn.readers.file(files=job.files, labels=job.labels, random_shuffle=True)
    images = fn.random_resized_crop(fn.decoders.image(encoded, device=device, hardware=hardware), size=job.size)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD), labels


def _pipeline(job: Job, device: str, hardware: bool = False, **options: Any) -> Pipeline:
    options |= {"batch_size": job.batch_size, "num_threads": job.threads, "seed": SEED, "last_batch": "drop"}
    return imagenet(job, device, hardware, device_id=None if device == "cpu" else 0, **options)


def batches(job: Job, on_gpu: bool, **settings: Any) -> Iterator[tuple[Any, Any]]:
    with closing(_pipeline(job, **settings)) as pipe:
        while True:
            images, labels = pipe.run()
            if on_gpu:
                images.__dlpack__(stream=-1)  # with no stream to order, the host waits for the batch
            yield images, labels


def check(job: Job, on_gpu: bool, **settings: Any) -> None:
    """Against the CPU back end, into the second epoch, which is the first to use the seek points."""
    with closing(_pipeline(job, **settings)) as pipe, closing(_pipeline(job, "cpu")) as reference:
        for step in range(len(pipe) + 1):
            (images, labels), (expected, expected_labels) = pipe.run(), reference.run()
            if step not in (0, len(pipe)):
                continue
            images = np.asarray(images)
            check_output(images, CONTENDERS["feedline-first"], job)
            levels = abs(images - expected) * np.float32(STD)[:, None, None]
            if settings.get("hardware"):
                is_close = levels.mean(axis=(1, 2, 3)).max() <= OTHER_DECODER_LEVELS
            else:
                is_close = levels.max() <= _ROUNDING_LEVELS
            if not (is_close and np.array_equal(labels, expected_labels)):
                raise ValueError(f"batch {step} is not the CPU's: it is up to {levels.max():.1f} levels away")

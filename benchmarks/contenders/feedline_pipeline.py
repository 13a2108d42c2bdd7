"""Feedline, spelled plainly: any fusing is the planner's."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from benchmarks.job import MEAN, SEED, STD, VAL_SHORTER_SIDE, Job
from feedline import fn, pipeline_def


@pipeline_def
def graph(job: Job) -> tuple[Any, Any]:
    encoded, labels = fn.readers.file(files=job.files, labels=job.labels, random_shuffle=True)
    images = fn.decoders.image(encoded)
    if job.recipe == "train":
        images, mirror = fn.random_resized_crop(images, size=job.size), fn.random.coin_flip()
    else:
        images, mirror = fn.resize(images, resize_shorter=VAL_SHORTER_SIDE), False
    return fn.crop_mirror_normalize(images, crop=(job.size, job.size), mirror=mirror, mean=MEAN, std=STD), labels


def batches(job: Job, **options: Any) -> Iterator[tuple[Any, Any]]:
    with closing(graph(job, batch_size=job.batch_size, num_threads=job.threads, seed=SEED, **options)) as pipe:
        while True:
            yield pipe.run()

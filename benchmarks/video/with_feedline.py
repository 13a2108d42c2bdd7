from collections.abc import Iterator
from contextlib import closing
from typing import Any

from benchmarks.job import MEAN, SEED, STD, Job
from benchmarks.video import FRAMES
from feedline import Pipeline, fn


def batches(job: Job) -> Iterator[tuple[Any, ...]]:
    clips, labels = fn.readers.video(
        filenames=job.files, labels=job.labels, sequence_length=FRAMES, clips="random", random_shuffle=True
    )
    if job.recipe == "train":
        clips = fn.flip(fn.random_resized_crop(clips, size=job.size), p=0.5)
    else:
        clips = fn.resize(clips, size=job.size)
    with closing(Pipeline(job.batch_size, job.threads, seed=SEED, cache="none")) as pipe:
        pipe.set_outputs(fn.crop_mirror_normalize(clips, mean=MEAN, std=STD), labels)
        while True:
            yield pipe.run()

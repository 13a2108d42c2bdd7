"""Feedline, spelled plainly: any fusing is the planner's."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.job import (
    CIFAR_CLASSES,
    CIFAR_PADDING,
    IMAGE_KEY,
    LABEL_KEY,
    MEAN,
    RAND_AUGMENT,
    SEED,
    SIMCLR_CHANCES,
    SIMCLR_JITTER,
    SIMCLR_SIGMAS,
    STD,
    VAL_SHORTER_SIDE,
    Job,
)
from feedline import Pipeline, fn, pipeline_def, recipes, tfrecord


def read(job: Job) -> tuple[Any, Any]:
    if job.container == "files":
        return fn.readers.file(files=job.files, labels=job.labels, random_shuffle=True)
    if job.container == "lmdb":
        return fn.readers.caffe(job.records, random_shuffle=True)
    if job.container == "recordio":
        return fn.readers.mxnet(job.records, random_shuffle=True)
    if job.container == "tar":
        return tuple(fn.readers.webdataset(job.records, ["jpg", "cls"], random_shuffle=True))
    features = {
        IMAGE_KEY: tfrecord.FixedLenFeature((), tfrecord.string),
        LABEL_KEY: tfrecord.FixedLenFeature((), tfrecord.int64),
    }
    example = fn.readers.tfrecord(job.records, features, random_shuffle=True)
    return example[IMAGE_KEY], example[LABEL_KEY]


@pipeline_def
def imagenet(job: Job, draft: bool = False) -> tuple[Any, Any]:
    encoded, labels = read(job)
    images = fn.decoders.image(encoded, draft=draft)
    if job.recipe == "train":
        images, mirror = fn.random_resized_crop(images, size=job.size), fn.random.coin_flip()
    else:
        images, mirror = fn.resize(images, resize_shorter=VAL_SHORTER_SIDE), False
    return fn.crop_mirror_normalize(images, crop=(job.size, job.size), mirror=mirror, mean=MEAN, std=STD), labels


def flipped_crop(images: Any, job: Job) -> Any:
    return fn.flip(fn.random_resized_crop(images, size=job.size), p=0.5)


@pipeline_def
def randaugment(job: Job) -> tuple[Any, Any]:
    encoded, labels = read(job)
    images = fn.rand_augment(flipped_crop(fn.decoders.image(encoded), job), *RAND_AUGMENT)
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD), labels


@pipeline_def
def simclr(job: Job) -> tuple[Any, Any]:
    def view(images: Any) -> Any:
        images = fn.color_jitter(flipped_crop(images, job), **SIMCLR_JITTER, p=SIMCLR_CHANCES["jitter"])
        images = fn.grayscale(images, p=SIMCLR_CHANCES["grey"])
        images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=SIMCLR_SIGMAS), p=SIMCLR_CHANCES["blur"])
        return fn.crop_mirror_normalize(images, mean=MEAN, std=STD)

    decoded = fn.decoders.image(read(job)[0])
    return view(decoded), view(decoded)


@pipeline_def
def cifar(job: Job) -> tuple[Any, Any]:
    images, labels = fn.readers.cifar10(job.files, random_shuffle=True)
    images = fn.crop_or_pad(images, size=job.size + 2 * CIFAR_PADDING)
    offsets = 2 * CIFAR_PADDING
    x, y = (fn.random.choice(offsets + 1) / offsets for _ in range(2))
    images = fn.crop(images, crop=(job.size, job.size), crop_pos_x=x, crop_pos_y=y)
    images = fn.flip(images, horizontal=fn.random.coin_flip())
    return fn.per_image_standardization(images), fn.one_hot(labels, num_classes=CIFAR_CLASSES)


def ssd(job: Job, **options: Any) -> Pipeline:
    return recipes.ssd(job.root, job.annotations, **options)


def instances(job: Job, **options: Any) -> Pipeline:
    return recipes.instance_segmentation(job.root, job.annotations, size=job.size, **options)


def semantic(job: Job, **options: Any) -> Pipeline:
    return recipes.semantic_segmentation(Path(job.root, "images"), Path(job.root, "masks"), size=job.size, **options)


GRAPHS = {
    "train": imagenet,
    "val": imagenet,
    "randaugment": randaugment,
    "simclr": simclr,
    "cifar": cifar,
    "ssd": ssd,
    "instances": instances,
    "semantic": semantic,
}
"""By recipe."""


def pipeline(job: Job, **options: Any) -> Pipeline:
    return GRAPHS[job.recipe](job, batch_size=job.batch_size, num_threads=job.threads, seed=SEED, **options)


def batches(job: Job, **options: Any) -> Iterator[tuple[Any, ...]]:
    with closing(pipeline(job, **options)) as pipe:
        while True:
            batch = pipe.run()
            yield (batch.pop("image"), *batch.values()) if isinstance(batch, dict) else batch

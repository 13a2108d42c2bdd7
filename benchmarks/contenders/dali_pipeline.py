"""NVIDIA DALI on the CPU, with the crop fused into the decoder by hand."""

from collections.abc import Iterator
from typing import Any

from nvidia.dali import fn, math, pipeline_def, tfrecord, types
from nvidia.dali.auto_aug.rand_augment import rand_augment
from nvidia.dali.data_node import DataNode

from benchmarks.contenders import dali_ssd
from benchmarks.job import (
    CROP_AREA,
    CROP_ASPECT,
    CROP_ATTEMPTS,
    IMAGE_KEY,
    LABEL_KEY,
    MEAN,
    RAND_AUGMENT,
    SEED,
    SHUFFLE_BUFFER,
    SIMCLR_CHANCES,
    SIMCLR_JITTER,
    SIMCLR_SIGMAS,
    STD,
    Job,
    index_of,
)

FILTER = {"interp_type": types.INTERP_LINEAR, "antialias": True}
RANDOM_CROP = {"random_area": CROP_AREA, "random_aspect_ratio": CROP_ASPECT, "num_attempts": CROP_ATTEMPTS}


def read(job: Job) -> tuple[DataNode, DataNode]:
    if job.container == "files":
        return fn.readers.file(files=job.files, labels=job.labels, shuffle_after_epoch=True, dont_use_mmap=True)
    order = {"random_shuffle": True, "initial_fill": SHUFFLE_BUFFER}
    if job.container == "lmdb":
        return fn.readers.caffe(path=job.records, **order)
    if job.container == "recordio":
        return fn.readers.mxnet(path=job.records, index_path=index_of(job.records), **order)
    if job.container == "tar":
        return fn.readers.webdataset(paths=job.records, ext=["jpg", "cls"], **order)
    features = {
        IMAGE_KEY: tfrecord.FixedLenFeature((), tfrecord.string, ""),
        LABEL_KEY: tfrecord.FixedLenFeature((), tfrecord.int64, -1),
    }
    example = fn.readers.tfrecord(path=job.records, index_path=index_of(job.records), features=features, **order)
    return example[IMAGE_KEY], example[LABEL_KEY]


def decode_and_resize(encoded: DataNode, job: Job) -> DataNode:
    size = (job.size, job.size)
    if job.recipe == "val":
        shape = fn.peek_image_shape(encoded)
        side = math.min(shape[0], shape[1]) * job.centre_fraction
        return fn.resize(fn.decoders.image_crop(encoded, crop_h=side, crop_w=side), size=size, **FILTER)
    if job.is_tiny:  # Setting up a partial decode costs more than it saves.
        return fn.random_resized_crop(fn.decoders.image(encoded), size=size, **RANDOM_CROP, **FILTER)
    return fn.resize(fn.decoders.image_random_crop(encoded, **RANDOM_CROP), size=size, **FILTER)


@pipeline_def
def graph(job: Job) -> tuple[DataNode, DataNode]:
    encoded, labels = read(job)
    mirror = fn.random.coin_flip() if job.recipe == "train" else 0
    return fn.crop_mirror_normalize(decode_and_resize(encoded, job), mirror=mirror, mean=MEAN, std=STD), labels


@pipeline_def(enable_conditionals=True)
def randaugment(job: Job) -> tuple[DataNode, DataNode]:
    encoded, labels = read(job)
    settings = {"shape": [job.size] * 2, "interp_type": types.INTERP_NN, "fill_value": 0}
    images = rand_augment(decode_and_resize(encoded, job), *RAND_AUGMENT, **settings)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD), labels


def happens(step: str) -> DataNode:
    return fn.random.coin_flip(probability=SIMCLR_CHANCES[step], dtype=types.BOOL)


def simclr_view(images: DataNode, job: Job) -> DataNode:
    """One colour matrix stands for the four jitters, which is less work than SimCLR asks."""
    images = fn.random_resized_crop(images, size=(job.size, job.size), **RANDOM_CROP, **FILTER)
    if happens("jitter"):
        ranges = {name: (1 - spread, 1 + spread) for name, spread in SIMCLR_JITTER.items()}
        ranges["hue"] = (-360 * SIMCLR_JITTER["hue"], 360 * SIMCLR_JITTER["hue"])
        images = fn.color_twist(images, **{name: fn.random.uniform(range=ends) for name, ends in ranges.items()})
    if happens("grey"):
        images = fn.saturation(images, saturation=0)
    if happens("blur"):
        images = fn.gaussian_blur(images, sigma=fn.random.uniform(range=SIMCLR_SIGMAS))
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD)


@pipeline_def(enable_conditionals=True)
def simclr(job: Job) -> tuple[DataNode, DataNode]:
    decoded = fn.decoders.image(read(job)[0])
    return simclr_view(decoded, job), simclr_view(decoded, job)


def batches(job: Job) -> Iterator[tuple[Any, ...]]:
    define = {"ssd": dali_ssd.graph, "randaugment": randaugment, "simclr": simclr}.get(job.recipe, graph)
    pipe = define(job, batch_size=job.batch_size, num_threads=job.threads, device_id=None, seed=SEED)
    while True:
        yield pipe.run()  # Left in DALI's buffers: its framework iterators would add a copy.

"""NVIDIA DALI on the CPU, with the crop fused into the decoder by hand."""

from collections.abc import Iterator
from typing import Any

from nvidia.dali import fn, math, pipeline_def, tfrecord, types
from nvidia.dali.data_node import DataNode

from benchmarks.contenders import dali_ssd
from benchmarks.job import (
    CROP_AREA,
    CROP_ASPECT,
    CROP_ATTEMPTS,
    IMAGE_KEY,
    LABEL_KEY,
    MEAN,
    SEED,
    SHUFFLE_BUFFER,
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


def batches(job: Job) -> Iterator[tuple[Any, ...]]:
    define = dali_ssd.graph if job.recipe == "ssd" else graph
    pipe = define(job, batch_size=job.batch_size, num_threads=job.threads, device_id=None, seed=SEED)
    while True:
        yield pipe.run()  # Left in DALI's buffers: its framework iterators would add a copy.

"""The ImageNet pipelines that the commands run, and how they are timed."""

import time
from pathlib import Path

from feedline import Node, Pipeline, fn, pipeline_def
from feedline.recipes.common import MEAN, STD


@pipeline_def
def imagenet(root: Path, size: int = 224, train: bool = True, draft: bool = False) -> tuple[Node, Node]:
    files, labels = fn.readers.file(file_root=root, random_shuffle=True, num_shards=1)
    images = fn.decoders.image(files, draft=draft)
    if train:
        images = fn.random_resized_crop(images, size=size)
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD), labels
    images = fn.resize(images, resize_shorter=size * 8 // 7)
    return fn.crop_mirror_normalize(images, crop=size, mean=MEAN, std=STD), labels


def images_per_second(pipeline: Pipeline, seconds: float) -> float:
    """The clock starts and stops with no batch waiting, so that prefetching cannot inflate the rate."""

    def drain() -> int:
        images = len(pipeline.run()[1])
        for _ in range(pipeline.stats()["ready_batches"]):
            images += len(pipeline.run()[1])
        return images

    for _ in range(3):
        drain()
    images, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        images += drain()
    return images / (time.perf_counter() - started)

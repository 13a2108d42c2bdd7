"""Opening a data set, and one shuffled epoch of it, with nothing decoded."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import containers
from benchmarks.growth import Subject, Work, drain, pipeline_of
from benchmarks.job import IMAGE_KEY, LABEL_KEY
from feedline import fn
from feedline.tfrecord import FixedLenFeature, VarLenFeature, int64, string
from tests.sources import writers

Read = Callable[..., Any]
RECORD_BYTES, _LINKS_A_FILE = 300, 1000


def linked(paths: list[Path], content: bytes) -> None:
    """Hard links read the same as files, and are quicker to make."""
    for parent in {path.parent for path in paths}:
        parent.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(paths):
        if number % _LINKS_A_FILE:
            os.link(paths[number - number % _LINKS_A_FILE], path)
        else:
            path.write_bytes(content)


def _files(folder: Path, count: int, length: int, classes: int = 10) -> Read:
    linked([folder / f"set/{number % classes}/{number}.jpg" for number in range(count)], bytes(length))
    return partial(fn.readers.file, file_root=folder / "set")


def _listed_files(folder: Path, count: int, length: int) -> Read:
    _files(folder, count, length)
    (folder / "list").write_text("".join(f"set/{number % 10}/{number}.jpg {number}\n" for number in range(count)))
    return partial(fn.readers.file, file_list=folder / "list")


def _segmentation(folder: Path, count: int, length: int) -> Read:
    for part in ("images", "masks"):
        linked([folder / part / f"{number}.png" for number in range(count)], bytes(length))
    return partial(fn.readers.segmentation, folder / "images", folder / "masks")


def _numpy(folder: Path, count: int, length: int) -> Read:
    linked([folder / f"set/{number}.npy" for number in range(count)], writers.npy(np.zeros(length, np.uint8)))
    return partial(fn.readers.numpy, file_root=folder / "set")


def _coco(folder: Path, count: int, length: int) -> Read:
    linked([folder / f"{number}.jpg" for number in range(count)], bytes(length))
    images = [{"id": number, "file_name": f"{number}.jpg", "width": 9, "height": 9} for number in range(count)]
    boxes = [{"image_id": number % count, "category_id": 1, "bbox": [0, 0, 5, 5]} for number in range(3 * count)]
    (folder / "json").write_text(json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1}]}))
    return partial(fn.readers.coco, file_root=folder, annotations_file=folder / "json")


def _sharded(container: Any, read: Read, folder: Path, count: int, length: int, shards: int = 10) -> Read:
    containers.WRITERS[container]([(bytes(length), 1)] * (count // shards), folder / "one")
    copy = shutil.copytree if container == "lmdb" else shutil.copyfile
    return partial(read, [copy(folder / "one", folder / f"shard-{number}") for number in range(shards)])


def _caffe2(folder: Path, count: int, length: int) -> Read:
    return partial(fn.readers.caffe2, writers.write_lmdb(folder, [writers.tensors(bytes(length), [1])] * count))


def _fixed_length(folder: Path, count: int, length: int) -> Read:
    return partial(fn.readers.fixed_length, writers.write(folder / "all", bytes(count * length)), length)


def _cifar10(folder: Path, count: int, _length: int) -> Read:
    return partial(fn.readers.cifar10, writers.write(folder / "all.bin", bytes(count * 3073)))


def _arrays(_: Path, count: int, length: int) -> Read:
    return partial(fn.readers.arrays, np.ones((count, length), np.uint8), np.arange(count))


def _ragged_arrays(_: Path, count: int, length: int) -> Read:
    return partial(fn.readers.arrays, [np.ones(length - number % 2, np.uint8) for number in range(count)])


def _dataset(_: Path, count: int, length: int) -> Read:
    return partial(fn.readers.dataset, [(np.ones(length, np.uint8), 1)] * count)


def _features(folder: Path, features: int, values: int) -> Read:
    record = writers.tf_record(writers.example({f"key/{number}": [300] * values for number in range(features)}))
    wanted = {f"key/{number}": VarLenFeature(int64, 0) for number in range(features)}
    return partial(fn.readers.tfrecord, writers.write(folder / "all", record * 512), wanted)


_FEATURES = {IMAGE_KEY: FixedLenFeature((), string), LABEL_KEY: FixedLenFeature((), int64)}
_SHARDED = {
    "tfrecord": partial(_sharded, "tfrecord", partial(fn.readers.tfrecord, features=_FEATURES)),
    "webdataset": partial(_sharded, "tar", partial(fn.readers.webdataset, ext=["jpg", "cls"])),
    "mxnet": partial(_sharded, "recordio", fn.readers.mxnet),
    "caffe": partial(_sharded, "lmdb", fn.readers.caffe),
}
_OF_ANY_LENGTH = _SHARDED | {"file": _files, "numpy": _numpy, "fixed_length": _fixed_length, "dataset": _dataset}
_ALL = _OF_ANY_LENGTH | {
    "file list": _listed_files,
    "segmentation": _segmentation,
    "coco": _coco,
    "caffe2": _caffe2,
    "cifar10": _cifar10,
    "arrays": _arrays,
    "ragged arrays": _ragged_arrays,
}


def epoch_of(read: Read, batch_size: int = 256) -> Work:
    def work() -> None:
        with closing(pipeline_of(read(random_shuffle=True), batch_size)) as pipe:
            drain(pipe)

    return work


def _by_records(make: Read, count: int, folder: Path) -> tuple[Work, float]:
    return epoch_of(make(folder, count, RECORD_BYTES)), count


def _by_length(make: Read, length: int, folder: Path) -> tuple[Work, float]:
    return epoch_of(make(folder, 60, length), 16), 60 * length / 1000


def _by_shards(make: Read, shards: int, folder: Path) -> tuple[Work, float]:
    return epoch_of(make(folder, 10 * shards, RECORD_BYTES, shards)), 10 * shards


def _by_batch(make: Read, batch_size: int, folder: Path) -> tuple[Work, float]:
    return epoch_of(make(folder, 5120, RECORD_BYTES), batch_size), 5120


SUBJECTS = [
    *(
        Subject(f"{name}: records", "a record", (300, 3000, 30_000), partial(_by_records, make))
        for name, make in _ALL.items()
    ),
    *(
        Subject(f"{name}: bytes a record", "a kB", (1000, 110_000, 1_100_000), partial(_by_length, make))
        for name, make in _OF_ANY_LENGTH.items()
    ),
    *(
        Subject(f"{name}: shards", "a record", (10, 200, 2000), partial(_by_shards, make))
        for name, make in _SHARDED.items()
    ),
    Subject("file: classes", "a record", (10, 200, 2000), partial(_by_shards, _files)),
    *(
        Subject(f"{name}: batch size", "a record", (8, 256, 2560), partial(_by_batch, _ALL[name]))
        for name in ("file", "tfrecord")
    ),
    Subject(
        "tfrecord: features", "a feature", (2, 15, 150), lambda n, folder: (epoch_of(_features(folder, n, 1)), 512 * n)
    ),
    Subject(
        "tfrecord: values a feature",
        "a value",
        (4, 400, 4000),
        lambda n, folder: (epoch_of(_features(folder, 1, n)), 512 * n),
    ),
]

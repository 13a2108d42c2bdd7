"""Every reader over the same samples: a small picture, whose pixels all equal its number, and that number."""

import json

import numpy as np

from feedline import fn
from feedline.tfrecord import FixedLenFeature, int64, string
from tests.helpers import write_files
from tests.sources import writers
from tests.videos import encoded


def image(number):
    return b"P5 2 2 255\n" + bytes([number] * 4)


def in_two_files(folder, numbers, join):
    half = len(numbers) // 2
    for name, part in (("0.data", numbers[:half]), ("1.data", numbers[half:])):
        writers.write(folder / name, join(part))
    return folder / "*.data"


def end_to_end(folder, numbers, record):
    return in_two_files(folder, numbers, lambda part: b"".join(map(record, part)))


def decoded(outputs):
    encoded, label = outputs
    return fn.decoders.image(encoded), label


def tfrecord(folder, numbers):
    path = end_to_end(folder, numbers, lambda n: writers.tf_record(writers.example({"x": [image(n)], "y": [n]})))
    features = {"x": FixedLenFeature((), string), "y": FixedLenFeature((), int64)}
    return lambda **order: decoded(fn.readers.tfrecord(path, features, **order).values())


def mxnet(folder, numbers):
    path = end_to_end(folder, numbers, lambda n: writers.mx_record(image(n), n))
    return lambda **order: decoded(fn.readers.mxnet(path, **order))


def webdataset(folder, numbers):
    def join(part):
        return writers.tar([member for n in part for member in ((f"{n}.pgm", image(n)), (f"{n}.cls", b"%d" % n))])

    path = in_two_files(folder, numbers, join)
    return lambda **order: decoded(fn.readers.webdataset(path, ["pgm", "cls"], **order))


def fixed_length(folder, numbers):
    path = end_to_end(folder, numbers, image)
    return lambda **order: decoded([records := fn.readers.fixed_length(path, len(image(0)), **order), records[-1]])


def cifar10(folder, numbers):
    path = end_to_end(folder, numbers, lambda n: bytes([n % 10] + [n] * 3072))
    return lambda **order: (images := fn.readers.cifar10(path, **order)[0], images[0, 0, 0])


def cifar100(folder, numbers):
    path = end_to_end(folder, numbers, lambda n: bytes([0] + [n] * 3073))
    return lambda **order: fn.readers.cifar100(path, **order)


def databases(folder, values):
    folder.mkdir(exist_ok=True)
    half = len(values) // 2
    return [writers.write_lmdb(folder / "0", values[:half]), writers.write_lmdb(folder / "1", values[half:])]


def caffe(folder, numbers):
    paths = databases(folder, [writers.datum(image(n), n) for n in numbers])
    return lambda **order: decoded(fn.readers.caffe(paths, **order))


def caffe2(folder, numbers):
    paths = databases(folder, [writers.tensors(image(n), [n]) for n in numbers])
    return lambda **order: decoded(fn.readers.caffe2(paths, **order))


def file(folder, numbers):
    paths = write_files(folder, [*map(image, numbers)], ".pgm")
    return lambda **order: decoded(fn.readers.file(files=paths, labels=list(numbers), **order))


def video(folder, numbers):
    clips = [encoded(np.full((2, 2, 2, 3), n, np.uint8), "png", "mov", pixels="rgb24") for n in numbers]
    paths = write_files(folder, clips, ".mov")
    return lambda **order: fn.readers.video(filenames=paths, labels=list(numbers), sequence_length=2, **order)


def sequence(folder, numbers):
    for n in numbers:
        write_files(folder / f"{n:04}", [image(n)] * 2, ".pgm")
    return lambda **order: (
        clips := fn.readers.sequence(file_root=folder, sequence_length=2, **order),
        clips[0, 0, 0, 0],
    )


def coco(folder, numbers):
    paths = write_files(folder, [*map(image, numbers)], ".pgm")
    images = [{"id": place, "file_name": path.name, "width": 2, "height": 2} for place, path in enumerate(paths)]
    found = [{"image_id": place, "category_id": n, "bbox": [0, 0, 1, 1]} for place, n in enumerate(numbers)]
    text = json.dumps({"images": images, "annotations": found, "categories": [{"id": n} for n in numbers]})
    where = {"file_root": folder, "annotations_file": writers.write(folder / "0.json", text.encode())}

    def read(**order):
        files, _, labels = fn.readers.coco(**where, avoid_class_remapping=True, **order)
        return fn.decoders.image(files), labels[0]

    return read


def segmentation(folder, numbers):
    for n in numbers:
        for part in ("images", "masks"):
            writers.write(folder / part / f"{n:04}.pgm", image(n))

    def read(**order):
        files, masks = fn.readers.segmentation(folder / "images", folder / "masks", **order)
        return fn.decoders.image(files), fn.decoders.mask(masks)[0, 0, 0]

    return read


def numpy(folder, numbers):
    for n in numbers:
        writers.write(folder / f"{n:04}.npy", writers.npy(np.full((2, 2, 3), n, np.uint8)))
    return lambda **order: (images := fn.readers.numpy(file_root=folder, **order), images[0, 0, 0])


def arrays(folder, numbers):
    return lambda **order: decoded(fn.readers.arrays([*map(image, numbers)], list(numbers), **order))


class Labelled(list):
    @property
    def targets(self):
        return [label for _, label in self]


def dataset(folder, numbers):
    return lambda **order: decoded(fn.readers.dataset(Labelled((image(n), n) for n in numbers), **order))


RECORD_FILES = [tfrecord, mxnet, webdataset, fixed_length, cifar10, cifar100]
DATABASES = [caffe, caffe2]
ALL = [*RECORD_FILES, *DATABASES, file, coco, segmentation, numpy, arrays, dataset, video, sequence]

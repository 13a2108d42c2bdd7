"""Small data sets, and a way to see what a recipe drew."""

from unittest import mock

import numpy as np

from feedline import fn
from tests.helpers import encode, picture, pipeline_of, samples_of
from tests.sources.writers import example, tf_record, write

CLASSES = ["n01", "n02", "n10"]
SIZES = [(60, 80), (90, 50), (47, 47), (33, 120), (75, 64), (20, 24)]


def with_draws(recipe, *arguments, **keywords):
    """For each sample: the outputs, the `fn.random` draws in the order that they were written, and its index."""
    drawn = []

    def noting(operator):
        def note(*given, **named):
            drawn.append(operator(*given, **named))
            return drawn[-1]

        return note

    noted = {name: noting(getattr(fn.random, name)) for name in ("uniform", "choice", "coin_flip")}
    with mock.patch.multiple(fn.random, **noted):
        outputs = recipe.__wrapped__(*arguments, **keywords)
    return list(zip(*samples_of(pipeline_of(*outputs, *drawn, fn.sample.index(), batch_size=16)), strict=True))


def write_cifar(path, images, labels):
    records = (bytes([label]) + image.transpose(2, 0, 1).tobytes() for image, label in zip(images, labels, strict=True))
    return write(path, *records)


def labelled_files(seed=0):
    """Two pictures for each of `CLASSES`, in order. They are PNG, which every library decodes alike."""
    return [(encode(picture(*size, seed + number), "PNG"), number // 2) for number, size in enumerate(SIZES)]


def write_class_folders(folder, samples):
    for number, (content, label) in reversed(list(enumerate(samples))):
        write(folder / CLASSES[label] / f"{number}.png", content)
    return folder


def write_records(path, samples, first_label=1):
    examples = ({"image/encoded": [content], "image/class/label": [label + first_label]} for content, label in samples)
    return write(path, *(tf_record(example(features)) for features in examples))


def epoch(pipeline):
    return [np.array(samples) for samples in samples_of(pipeline)]

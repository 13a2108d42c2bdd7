"""The names that a page's fragments use without defining them."""

from pathlib import Path

import numpy as np
import pytest

from feedline import fn, pipeline_def, types
from tests.helpers import encode, picture, pipeline_of

ARGUMENTS = {"root": "train", "annotations": "instances_train2017.json"}
"""For a `@pipeline_def` function that its page never calls."""


def given_to(page):
    if page.stem == "README":  # a newcomer pastes these as they are
        return {}
    files, labels = fn.readers.file(file_root="train")
    images = fn.resize(fn.decoders.image(files), size=256)
    common = {"fn": fn, "pipeline_def": pipeline_def, "types": types, "np": np}
    graph = {"images": images, "labels": labels, "pipe": pipeline_of(images, labels)}
    return common | graph | _OWN.get(page.stem, dict)()


def _recipes():
    keras = pytest.importorskip("keras")
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10, "softmax")])
    model.compile("sgd", "categorical_crossentropy", run_eagerly=True)
    return {"model": model, "paths": sorted(map(str, Path("faces").glob("*/*.jpg")))}


def _serving():
    pixels = picture(60, 80)
    return {"jpeg": encode(pixels), "png": encode(pixels, "PNG"), "model": lambda images: images.mean(axis=(2, 3))}


_OWN = {
    "detection": lambda: {"predicted_boxes": np.ones((1, 4)), "matrix": np.eye(3)},
    "order": lambda: {"epochs": 2},
    "recipes": _recipes,
    "serving": _serving,
}

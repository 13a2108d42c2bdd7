"""Pipelines whose batches say which samples they hold."""

import json

import numpy as np

from feedline import fn
from tests.helpers import pipeline_of
from tests.runtime.support import indices, training, write_photos


def counting(size=20, reader=None, **options):
    """Gives each sample's index twice: as a feature, and as a label."""
    numbers = np.arange(size)
    columns = numbers[:, None].astype(np.float32), numbers
    return pipeline_of(*fn.readers.arrays(*columns, **{"random_shuffle": True} | (reader or {})), **options)


def labels(batches):
    return [int(label) for batch in batches for label in np.asarray(batch[1]).ravel()]


def order(epochs, size=20, **options):
    """What the bare pipeline gives."""
    pipeline = counting(size, **options)
    return [label for _ in range(epochs) for label in labels(pipeline)]


def position(state):
    state = json.loads(json.dumps(state))
    return state["epoch"], state["position"]


def restored(epoch, place, size=20, **options):
    pipeline = counting(size, **options)
    pipeline.load_state_dict(pipeline.state_dict() | {"epoch": epoch, "position": place})
    return pipeline


def uneven(shapes, dtype=np.float32):
    return [np.arange(np.prod(shape)).reshape(shape).astype(dtype) + at for at, shape in enumerate(shapes)]


def of_columns(*columns, **options):
    nodes = fn.readers.arrays(*columns)
    return pipeline_of(*(nodes if len(columns) > 1 else [nodes]), **options)


def with_a_bad_file(folder, name="broken.jpg"):
    """A maker of pipelines whose third batch fails, and the message with which it does."""
    write_photos(folder, 8, 24, 32)
    (folder / name).write_bytes(b"not a picture")

    def make():
        return training(folder, {"random_shuffle": False})

    try:
        indices((batch[1],) for batch in make())
    except Exception as error:
        return make, str(error)
    raise AssertionError("The bare pipeline did not fail.")

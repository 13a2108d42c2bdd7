"""Run a bare formula, with no operator about it."""

import numpy as np

from feedline.graph.arguments import OtherImage
from feedline.graph.node import Call
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Formula
from feedline.graph.tracing import making
from tests.fn.checkers import first_batch, given, noise

SIZES = [(1, 1), (1, 9), (7, 1), (2, 2), (3, 7), (5, 8), (4, 11), (3, 31), (6, 33), (70, 300)]
FORMS = [("uint8", 3, "HWC"), ("uint8", 1, "HWC"), ("uint8", 4, "CHW"), ("int8", 2, "HWC"), ("uint16", 3, "CHW")]
FORMS += [("int16", 5, "HWC"), ("float32", 3, "HWC")]
PADS = {"constant": "constant", "replicate": "edge", "reflect": "symmetric", "reflect_101": "reflect", "wrap": "wrap"}


def images_of(dtype="uint8", channels=3, seed=0):
    return [noise((*size, channels), dtype, seed + number) for number, size in enumerate(SIZES)]


def laid_out(image, layout):
    return np.ascontiguousarray(image.transpose(2, 0, 1)) if layout == "CHW" else image


def run_stage(stage, images, layout="HWC", other=None):
    """Of HWC arrays, whichever layout it runs in. A formula gets the `other` images under that name."""

    def alone(_):
        return stage

    def with_other(_, *, other: OtherImage):
        return stage._replace(numbers={"other": other})

    nodes = [given([laid_out(image, layout) for image in each], layout) for each in (images, other or images)]
    with making(Call("formula", {}, __file__, 0)):
        node = staged(alone, nodes[0]) if other is None else staged(with_other, nodes[0], other=nodes[1])
    return [np.moveaxis(sample, 0, -1) if layout == "CHW" else sample for sample in first_batch(node, len(images))]


def run_formula(function, images, layout="HWC", other=None, **fields):
    return run_stage(Formula(function, **fields), images, layout, other)


def on_numbers(function, *columns):
    """`function` of each row of the columns, as float32."""
    image = np.stack(columns, axis=-1)[np.newaxis]
    (result,) = run_formula(lambda pixels: function(*pixels.pixel), [image], dtype=np.dtype(np.float32))
    return result[0].squeeze()

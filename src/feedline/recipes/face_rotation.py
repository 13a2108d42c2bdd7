"""FaceNet's rotation, which is Pillow's. `fn.rotate` has a softer cubic, and blends the edges into the fill."""

import functools
from typing import Any

import numpy as np

from feedline.fn.projecting import turning
from feedline.formulas.pixels import Pixels
from feedline.formulas.sampling import interpolated
from feedline.graph.arguments import Real
from feedline.graph.node import CUSTOM, Node
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Formula, Picture
from feedline.graph.tracing import operator

_SLACK = 1e-3  # Pillow truncates, and float32 can land just below a whole level


def _cubic(values: list[Any], part: Any) -> Any:
    """Cubic convolution with a = -1."""
    rest = 1.0 - part
    before, after = ((away - 2.0) * away * away + 1.0 for away in (part, rest))
    return before * values[1] + after * values[2] - part * rest * (rest * values[0] + part * values[3])


def _turned(image: Pixels, *, matrix: Any) -> Any:
    x, y = (matrix[row] * (image.x + 0.5) + matrix[row + 1] * (image.y + 0.5) + matrix[row + 2] for row in (0, 3))
    is_inside = (x >= 0) & (x < image.width) & (y >= 0) & (y < image.height)
    return np.where(is_inside, np.floor(interpolated(image, x, y, 2, _cubic) + _SLACK), 0)


def _stage(image: Picture, *, angle: Real) -> Formula:
    return Formula(_turned, {"matrix": turning(angle, image.size, image.size)})


# Named as a custom operator, since it is not one of `fn`'s. Serialised pipelines hold the name.
@functools.partial(operator, name=f"{CUSTOM}feedline.recipes:rotate_face")
def rotate_face(images: Node, *, angle: Node, p: Node | bool) -> Node:
    """Anticlockwise by `angle` degrees, to the same size, with black corners."""
    return staged(_stage, images=images, angle=angle, p=p)

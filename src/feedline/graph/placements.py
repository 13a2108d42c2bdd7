"""Where a warp puts an image, as a value of its own, so that annotations can follow without any pixel being made."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.annotations.motion import Motion, Projection
from feedline.core.ragged import Batch, shapes_of
from feedline.graph.inputs import DecodeOp, HeaderOp
from feedline.graph.node import Node, Op, current_call
from feedline.graph.params import Context, RandomOp, batch_wide
from feedline.graph.pictures import LayoutOp, PictureOp
from feedline.graph.spec import PLACEMENT, Spec

_SIZE = Spec(np.dtype(np.float64), (2,))


class Description(NamedTuple):
    parts: tuple[Any, ...]
    """Warps, a tone or stages."""
    chosen: np.ndarray | None
    keys: Any
    """Of each sample's random numbers for single pixels."""


class Placement(NamedTuple):
    description: Description
    motions: list[Motion] | list[Projection]
    """In turn. What one pushes out of the picture, the next does not bring back."""


class PlacementOp(RandomOp):
    """It takes over an operation's arguments and draws."""

    def __init__(self, mover: PictureOp, size: Node) -> None:
        super().__init__([size, *mover.inputs[1:]], PLACEMENT)
        self.mover, self.is_random, self.seed = mover, mover.is_random, mover.seed
        self.device = "cpu"


@contextlib.contextmanager
def _as_part_of(op: Op) -> Iterator[None]:
    token = current_call.set(op.call)
    try:
        yield
    finally:
        current_call.reset(token)


def placement_of(mover: PictureOp) -> Node:
    if mover.placement is None:
        size = size_of(mover.inputs[0])
        with _as_part_of(mover):
            op = PlacementOp(mover, size)
        op.serial = mover.serial  # so that its draws stay what they were
        mover.placement, mover.is_random, mover.inputs = op.outputs[0], False, [mover.inputs[0], op.outputs[0]]
    return mover.placement


def _stays(op: Op) -> bool:
    return isinstance(op, LayoutOp) or (isinstance(op, PictureOp) and not op.moves)


def _measure(layout: str, batch: Batch) -> np.ndarray:
    return shapes_of(batch)[:, [layout.index("W"), layout.index("H")]].astype(np.float64)


def size_of(image: Node) -> Node:
    """Width and height. They come from headers and placements, so asking does not keep a pass from fusing."""
    image.spec.picture_shape()
    op: Any = image.op
    while _stays(op):
        image, op = op.inputs[0], op.inputs[0].op
    if image.size is None:
        with _as_part_of(op):
            if isinstance(op, PictureOp):
                image.size = batch_wide(_SIZE, _size_after, placement_of(op))
            elif isinstance(op, DecodeOp):
                shape = HeaderOp(op.inputs[0], Spec(_SIZE.dtype, (3,)), op.form, op.colour, op.upright).outputs[0]
                image.size = batch_wide(_SIZE, lambda _, shapes: shapes[:, 1::-1], shape)
            else:
                image.size = batch_wide(_SIZE, lambda _, batch: _measure(image.spec.picture_layout, batch), image)
        image.size.op.device = "cpu"
    return image.size


def _size_after(_: Context, placement: Placement) -> np.ndarray:
    return placement.motions[-1].after


def movers_behind(image: Node, start: Node | None = None) -> tuple[list[PictureOp], Node]:
    """In order, back to `start` or to where the picture came from; and the node that was reached."""
    movers = []
    while image is not start and isinstance(op := image.op, PictureOp | LayoutOp):
        if isinstance(op, PictureOp) and op.moves:
            movers.append(op)
        elif isinstance(op, PictureOp) and op.arguments.pictures:  # it shows more than one picture
            break
        image = op.inputs[0]
    return movers[::-1], image

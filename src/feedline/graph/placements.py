"""Where a warp puts an image, as a value of its own, so that annotations can follow without any pixel being made."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.annotations.motion import Motion
from feedline.core.ragged import Batch, Ragged
from feedline.graph.inputs import DecodeOp, HeaderOp
from feedline.graph.node import Node, Op, current_call
from feedline.graph.params import Context, RandomOp, batch_wide
from feedline.graph.pictures import LayoutOp, ToneOp, Warp, WarpOp
from feedline.graph.spec import PLACEMENT, Spec

_SIZE = Spec(np.dtype(np.float64), (2,))


class Placement(NamedTuple):
    warps: tuple[Warp, ...]
    chosen: np.ndarray | None
    motion: Motion


class PlacementOp(RandomOp):
    """It takes over a warp's arguments and draws."""

    def __init__(self, warp: WarpOp, size: Node) -> None:
        super().__init__([size, *warp.inputs[1:]], PLACEMENT)
        self.warp, self.is_random, self.seed, self.mixes_samples = warp, warp.is_random, warp.seed, warp.mixes_samples


@contextlib.contextmanager
def _as_part_of(op: Op) -> Iterator[None]:
    token = current_call.set(op.call)
    try:
        yield
    finally:
        current_call.reset(token)


def placement_of(warp: WarpOp) -> Node:
    if warp.placement is None:
        size = size_of(warp.inputs[0])
        with _as_part_of(warp):
            op = PlacementOp(warp, size)
        op.serial = warp.serial  # so that its draws stay what they were
        warp.placement, warp.is_random, warp.inputs = op.outputs[0], False, [warp.inputs[0], op.outputs[0]]
    return warp.placement


def _measure(layout: str, batch: Batch) -> np.ndarray:
    shapes = batch.shapes if isinstance(batch, Ragged) else np.tile(batch.shape[1:], (len(batch), 1))
    return shapes[:, [layout.index("W"), layout.index("H")]].astype(np.float64)


def size_of(image: Node) -> Node:
    """Width and height. They come from headers and placements, so asking does not keep a pass from fusing."""
    image.spec.picture_shape()
    op: Any = image.op
    while isinstance(op, ToneOp | LayoutOp):
        image, op = op.inputs[0], op.inputs[0].op
    if image.size is None:
        with _as_part_of(op):
            if isinstance(op, WarpOp):
                image.size = batch_wide(_SIZE, _size_after, placement_of(op))
            elif isinstance(op, DecodeOp):
                shape = HeaderOp(op.inputs[0], Spec(_SIZE.dtype, (3,)), op.form, op.colour, op.upright).outputs[0]
                image.size = batch_wide(_SIZE, lambda _, shapes: shapes[:, 1::-1], shape)
            else:
                image.size = batch_wide(_SIZE, lambda _, batch: _measure(image.spec.picture_layout, batch), image)
    return image.size


def _size_after(_: Context, placement: Placement) -> np.ndarray:
    return placement.motion.after


def warps_behind(image: Node, start: Node | None = None) -> tuple[list[WarpOp], Node]:
    """In order, back to `start` or to where the picture came from; and the node that was reached."""
    warps = []
    while image is not start and isinstance(image.op, WarpOp | ToneOp | LayoutOp):
        if isinstance(image.op, WarpOp):
            warps.append(image.op)
        image = image.op.inputs[0]
    return warps[::-1], image

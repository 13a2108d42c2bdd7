"""Saying what the user's own annotations are, converting boxes, and mapping results back to the source."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.motion import BOX_LAYOUTS, BoxFormat, KeypointFormat, from_corners, to_corners
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch, Ragged
from feedline.fn.axes import require_node
from feedline.graph.arguments import PerSample, one_of_these, per_sample, real_number, scalar
from feedline.graph.inputs import DecodeOp
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide
from feedline.graph.pictures import LayoutOp
from feedline.graph.placements import Placement, movers_behind, placement_of, size_of
from feedline.graph.sequences import RegroupOp
from feedline.graph.spec import Spec
from feedline.graph.tracing import image_operator, operator

_FLOAT32 = np.dtype(np.float32)
_RELATIVE_LEEWAY = 0.25
"""Annotation tools overshoot the edge a little; pixel boxes overshoot it a lot."""


def _tables(node: Node, rank: int, widths: tuple[int, ...], what: str) -> None:
    require_node(node)
    if len(node.spec.shape) != rank or node.spec.shape[-1] not in (None, *widths) or node.spec.dtype.kind not in "iuf":
        raise PipelineError(f"needs {what}, not {node.spec}.")


def box_rows(batch: Batch, relative: bool) -> Rows:
    """As float32, checked."""
    if isinstance(batch, Ragged):
        refuse((batch.shapes[:, 1] != 4) & (batch.shapes[:, 0] > 0), "its boxes are not rows of 4 numbers")
        batch = Ragged(batch.values, np.column_stack([batch.shapes[:, 0], np.full(len(batch), 4)]))
    values, counts = Rows.of(batch)
    rows = Rows(values.astype(_FLOAT32, copy=False), counts)
    fits = np.abs(rows.values - 0.5) <= 0.5 + _RELATIVE_LEEWAY if relative else np.isfinite(rows.values)
    if not fits.all():
        reason = (
            "its boxes must be relative, from 0 to 1, but look like pixels" if relative else "its boxes are not finite"
        )
        refuse(rows.where(~fits.all(axis=1)).counts, reason, remedy="Read them with ratio=True, or use fn.box_convert")
    return rows


def relative_boxes(boxes: Node, layout: str | None, default: str) -> str:
    """Check what is known of the boxes against what an operator is told. Returns their layout."""
    _tables(boxes, 2, (4,), "boxes as rows of 4 numbers")
    known = boxes.spec.boxes
    if known is not None and (not known.relative or layout not in (None, known.layout)):
        raise PipelineError(
            f"needs relative {layout or ''} boxes, but these are {known}. Give the reader ratio=True"
            f"{' and ltrb=' + str(layout == 'ltrb') if layout else ''}, or use fn.box_convert."
        )
    return known.layout if known else layout or default


def box_spec(boxes: Node, form: BoxFormat) -> Spec:
    return Spec(_FLOAT32, (boxes.spec.shape[0], 4), boxes=form)


@operator
def as_boxes(boxes: Node, *, format: str = "ltrb", relative: bool = False) -> Node:
    """Say that these rows are boxes: "ltrb", "xywh" or "cxcywh", in pixels or from 0 to 1."""
    _tables(boxes, 2, (4,), "rows of 4 numbers")
    one_of_these("format", format, *BOX_LAYOUTS)
    return batch_wide(
        box_spec(boxes, BoxFormat(format, relative)), lambda _, batch: box_rows(batch, relative).ragged(), boxes
    )


@operator
def as_keypoints(keypoints: Node, *, relative: bool = False, flip_pairs: Sequence[Sequence[int]] = ()) -> Node:
    """Say that these are instances × points × (x, y) or (x, y, visibility), of which a mirror swaps `flip_pairs`."""
    _tables(keypoints, 3, (2, 3), "instances × points × 2 or 3 numbers")
    _, points, columns = keypoints.spec.shape
    if points is None or columns is None:
        raise PipelineError(
            "needs to know how many points there are. Give their source a `shape`, such as (None, 17, 3)."
        )
    order = list(range(points))
    for first, second in flip_pairs:
        if not (
            0 <= min(first, second) < max(first, second) < points and (order[first], order[second]) == (first, second)
        ):
            raise PipelineError(f"`flip_pairs` must pair different points below {points}, each once.")
        order[first], order[second] = second, first
    spec = Spec(keypoints.spec.dtype, keypoints.spec.shape, keypoints=KeypointFormat(relative, tuple(order)))
    return batch_wide(spec, lambda _, batch: batch, keypoints)


@image_operator
def as_mask(mask: Node, *, fill: float = 0) -> Node:
    """Say that this picture is of class indices: it is sampled at pixel centres, and shows `fill` outside."""
    require_node(mask)
    node = LayoutOp(mask, mask.spec.picture_layout).outputs[0]
    node.spec = dataclasses.replace(node.spec, mask_fill=real_number("fill", fill), levels=False)
    return node


@operator
def as_instance_masks(masks: Node) -> Node:
    """Say that these are instances × height × width, of uint8 or bool. They come out as uint8."""
    require_node(masks)
    if len(masks.spec.shape) != 3 or masks.spec.dtype not in (np.uint8, np.bool_):
        raise PipelineError(f"needs instances × height × width of uint8 or bool, not {masks.spec}.")

    def as_bytes(_: Context, batch: Batch) -> Batch:
        return Ragged(batch.values.view(np.uint8), batch.shapes) if isinstance(batch, Ragged) else batch.view(np.uint8)

    return batch_wide(Spec(np.dtype(np.uint8), masks.spec.shape, instance_masks=True), as_bytes, masks)


@operator
def box_convert(
    boxes: Node, *, format: str | None = None, relative: bool | None = None, image: Node | None = None
) -> Node:
    """Change boxes' `format`, or their units. The latter needs their `image`, though none of its pixels."""
    require_node(boxes)
    if (old := boxes.spec.boxes) is None:
        raise PipelineError("cannot tell what these boxes are. Say so first, with fn.as_boxes.")
    new = BoxFormat(format or old.layout, old.relative if relative is None else bool(relative))
    one_of_these("format", new.layout, *BOX_LAYOUTS)
    if new.relative != old.relative and image is None:
        raise PipelineError("needs the boxes' `image` to change their units.")

    def convert(_: Context, batch: Batch, sizes: np.ndarray) -> Ragged:
        rows = Rows.of(batch)
        values = from_corners(to_corners(rows.values.astype(np.float64), old.layout), new.layout)
        if new.relative != old.relative:
            values = (np.divide if new.relative else np.multiply)(values, np.tile(sizes[rows.owners], 2))
        return Rows(values.astype(_FLOAT32), rows.counts).ragged()

    return batch_wide(box_spec(boxes, new), convert, boxes, 0 if image is None else size_of(image))


@operator
def bb_flip(
    boxes: Node, *, ltrb: bool | None = None, horizontal: PerSample[bool] = True, vertical: PerSample[bool] = False
) -> Node:
    """Mirror relative boxes. Unless the graph knows their format, they are xywh, or with `ltrb` corners."""
    layout = relative_boxes(boxes, None if ltrb is None else "ltrb" if ltrb else "xywh", "xywh")
    flags: list[Any] = [per_sample(name, value) for name, value in (("horizontal", horizontal), ("vertical", vertical))]

    def flip(_: Context, batch: Batch, *flips: np.ndarray) -> Ragged:
        rows = box_rows(batch, relative=True)
        old, new = rows.values, rows.values.copy()
        for axis, flag in enumerate(flips):
            chosen = np.broadcast_to(scalar("horizontal and vertical", flag) != 0, len(batch))[rows.owners]
            first, second = old[chosen, axis], old[chosen, axis + 2]
            new[chosen, axis] = 1 - (second if layout == "ltrb" else first + second if layout == "xywh" else first)
            new[chosen, axis + 2] = 1 - first if layout == "ltrb" else second
        return Rows(new, rows.counts).ragged()

    return batch_wide(
        box_spec(boxes, BoxFormat(layout, True)),
        flip,
        boxes,
        *(flag if isinstance(flag, Node) else flag[0] for flag in flags),
    )


@image_operator
def source_matrix(image: Node) -> Node:
    """The 3×3 matrix that takes a point (x, y, 1) of this image to where it lies in the upright source image."""
    require_node(image)
    movers, origin = movers_behind(image)
    origin = next((mover.outputs[0] for mover in movers if not mover.is_projective), origin)
    start = origin.op.inputs[0].op if isinstance(origin.op, RegroupOp) else origin.op
    if start.inputs and not isinstance(start, DecodeOp):
        raise PipelineError(f"cannot follow this image back through fn.{origin.call.name}.")

    def multiply(_: Context, *placements: Placement) -> np.ndarray:
        return functools.reduce(
            np.matmul, (motion.matrices() for each in placements for motion in each.motions), np.eye(3)[np.newaxis]
        ).astype(_FLOAT32)

    return batch_wide(Spec(_FLOAT32, (3, 3)), multiply, *map(placement_of, movers))

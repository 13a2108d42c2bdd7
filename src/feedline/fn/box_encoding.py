"""Matching boxes to anchors, for SSD.

Bounds: anchors are padded to whole vectors, and the scratch rows are as long as they are.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.motion import from_corners, to_corners
from feedline.core.errors import PipelineError, refuse
from feedline.core.jit import inline, kernel
from feedline.core.lanes import (
    at_least,
    at_most,
    equal_bits,
    load_f32x8,
    load_i32x8,
    splat_f32,
    splat_i32,
    store,
    where_at_least,
)
from feedline.core.memory import (
    address_of,
    clear_bytes,
    copy_bytes,
    fetch_add,
    load_f32,
    load_i32,
    stack_bytes,
    store_64,
    store_f32,
)
from feedline.core.ragged import Batch
from feedline.core.tasks import Claims, Steps, Task
from feedline.fn.annotating import box_rows, relative_boxes
from feedline.fn.axes import require_node
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide
from feedline.graph.spec import INT64, PLACEMENT, Spec
from feedline.graph.tracing import operator

_FORCED = 2.0  # the overlap given to each box's best anchor
_SAMPLES_PER_THREAD = 8


def ssd300_default_boxes() -> np.ndarray:
    """MLPerf's 8,732 anchors, as relative ltrb."""
    levels = zip(
        (38, 19, 10, 5, 3, 1),
        (8, 16, 32, 64, 100, 300),
        itertools.pairwise((21, 45, 99, 153, 207, 261, 315)),
        strict=True,
    )
    boxes = []
    for grid, step, (scale, following) in levels:
        side, ratios = scale / 300, (2, 3) if 3 < grid < 38 else (2,)
        shapes = [(side, side), (math.sqrt(side * following / 300),) * 2]
        shapes += [(side * ratio**power, side / ratio**power) for ratio in ratios for power in (0.5, -0.5)]
        centres = (np.arange(grid) + 0.5) * step / 300
        boxes += [(x, y, *shape) for shape in shapes for y in centres for x in centres]
    return to_corners(np.array(boxes, np.float32).clip(0, 1), "cxcywh")


class _Anchors(NamedTuple):
    columns: np.ndarray  # left, top, right, bottom and area, each padded to whole vectors
    centred: np.ndarray
    unmatched: np.ndarray  # what an anchor with no box gives
    norms: np.ndarray  # means and deviations
    criteria: float
    offset: bool


@inline
def _overlaps(anchors: _Anchors, boxes: np.ndarray, box: int, target: int) -> float:
    """Write the box's IoU with each anchor, and return the highest."""
    start, stride = int(np.int64(anchors.columns.ctypes.data)), 4 * anchors.columns.shape[1]
    left, top, right, bottom = boxes[box, 0], boxes[box, 1], boxes[box, 2], boxes[box, 3]
    area, highest, lanes = (right - left) * (bottom - top), splat_f32(0), stack_bytes()
    for at in range(start, start + stride, 32):
        across = at_least(at_most(load_f32x8(at + 2 * stride), right) - at_least(load_f32x8(at), left), 0)
        down = at_least(at_most(load_f32x8(at + 3 * stride), bottom) - at_least(load_f32x8(at + stride), top), 0)
        overlap = at_least(across * down / (load_f32x8(at + 4 * stride) + area - across * down), 0)  # not NaN
        store(target + at - start, overlap)
        highest = at_least(highest, overlap)
    store(lanes, highest)
    best = load_f32(lanes)
    for lane in range(1, 8):
        best = max(best, load_f32(lanes + 4 * lane))
    return best


@inline
def _write_match(anchors: _Anchors, anchor: int, boxes: np.ndarray, box: int, target: int) -> None:
    for axis in range(2):
        centre, extent = (boxes[box, axis] + boxes[box, axis + 2]) * 0.5, boxes[box, axis + 2] - boxes[box, axis]
        if anchors.offset:
            own = anchors.centred[anchor, axis + 2]
            centre = ((centre - anchors.centred[anchor, axis]) / own - anchors.norms[0, axis]) / anchors.norms[1, axis]
            extent = (math.log(extent / own) - anchors.norms[0, axis + 2]) / anchors.norms[1, axis + 2]
        store_f32(target + 4 * axis, centre)
        store_f32(target + 4 * axis + 8, extent)


@kernel
def _encode(
    claims: int,
    anchors: _Anchors,
    boxes: Rows,
    starts: np.ndarray,
    labels: np.ndarray,
    scratch: int,
    encoded: int,
    classes: int,
) -> None:
    count, stride = len(anchors.centred), 4 * anchors.columns.shape[1]
    overlaps, best, owners, row = scratch, scratch + stride, scratch + 2 * stride, fetch_add(claims, 1)
    while row < len(starts):
        clear_bytes(best, stride)
        for box in range(starts[row], starts[row] + boxes.counts[row]):
            if not (boxes.values[box, 2] > boxes.values[box, 0] and boxes.values[box, 3] > boxes.values[box, 1]):
                continue  # it would be forced on some anchor, with an offset of minus infinity
            highest, last = _overlaps(anchors, boxes.values, box, overlaps), count - 1
            while last >= 8 and equal_bits(load_f32x8(overlaps + 4 * (last - 7)), highest) == 0:
                last -= 8
            while last > 0 and load_f32(overlaps + 4 * last) != highest:
                last -= 1
            store_f32(overlaps + 4 * last, _FORCED)
            for at in range(0, stride, 32):
                new, old = load_f32x8(overlaps + at), load_f32x8(best + at)
                store(owners + at, where_at_least(new, old, splat_i32(box), load_i32x8(owners + at)))
                store(best + at, at_least(new, old))
        copy_bytes(encoded + 16 * count * row, np.int64(anchors.unmatched.ctypes.data), 16 * count)
        clear_bytes(classes + 8 * count * row, 8 * count)
        for anchor in range(count):
            if load_f32(best + 4 * anchor) > anchors.criteria:
                _write_match(
                    anchors, anchor, boxes.values, load_i32(owners + 4 * anchor), encoded + 16 * (count * row + anchor)
                )
                store_64(classes + 8 * (count * row + anchor), labels[load_i32(owners + 4 * anchor)])
        row = fetch_add(claims, 1)


def _prepared(anchors: Any, criteria: float, offset: bool, means: Sequence[float], stds: Sequence[float]) -> _Anchors:
    corners, norms = (
        np.array(ssd300_default_boxes() if anchors is None else anchors, np.float32).reshape(-1, 4),
        np.array([means, stds], np.float64),
    )
    centred = from_corners(corners, "cxcywh")
    if not (len(corners) and (centred[:, 2:] > 0).all() and np.abs(corners).max() < 3):
        raise PipelineError("`anchors` must be relative ltrb boxes, each with an area.")
    if not 0 <= criteria <= 1 or norms.shape != (2, 4) or not norms[1].all():
        raise PipelineError("`criteria` must be from 0 to 1, and `means` and `stds` four numbers, no deviation 0.")
    columns = np.zeros((5, len(corners) + 7 & -8), np.float32)
    columns[:4, : len(corners)], columns[4, : len(corners)] = corners.T, centred[:, 2] * centred[:, 3]
    return _Anchors(
        columns,
        centred,
        np.zeros_like(centred) if offset else centred,
        norms,
        float(np.float32(criteria)),
        bool(offset),
    )


@functools.partial(operator, outputs=lambda _: 2)
def box_encoder(
    bboxes: Node,
    labels: Node,
    *,
    anchors: Any = None,
    criteria: float = 0.5,
    offset: bool = False,
    scale: float = 1,
    means: Sequence[float] = (0, 0, 0, 0),
    stds: Sequence[float] = (1, 1, 1, 1),
) -> tuple[Node, Node]:
    """For each anchor (SSD300's by default), the relative ltrb box that it matches as cxcywh, and its label or 0.

    `scale` cancels out of the offsets, as it does in DALI.
    """
    relative_boxes(bboxes, "ltrb", "ltrb")
    require_node(labels)
    if labels.spec.dtype.kind not in "iu" or not labels.spec.shape:
        raise PipelineError(f"needs a whole-number label for each box, not {labels.spec}.")
    table = _prepared(anchors, criteria, offset, means, stds)
    count = len(table.centred)

    def encode(context: Context, box_batch: Batch, label_batch: Batch) -> Steps[tuple[np.ndarray, np.ndarray]]:
        found, named = box_rows(box_batch, relative=True), Rows.of(label_batch)
        refuse(
            named.counts * named.values[:1].size != found.counts,
            "it has {} boxes but {} labels",
            found.counts,
            named.counts,
        )
        boxes = Rows(np.ascontiguousarray(found.values).clip(0, 1), np.ascontiguousarray(found.counts))
        numbers, starts, claims = named.values.reshape(-1).astype(np.int64), boxes.starts, Claims(len(box_batch))
        encoded, classes = (
            context.pool.take((len(starts), count, 4), np.float32),
            context.pool.take((len(starts), count), np.int64),
        )

        def work(_: object) -> None:
            scratch = np.empty(3 * table.columns.shape[1], np.float32)
            _encode(
                claims.address,
                table,
                boxes,
                starts,
                numbers,
                address_of(scratch),
                address_of(encoded),
                address_of(classes),
            )

        yield Task(work, claims, _SAMPLES_PER_THREAD)
        return encoded, classes

    both = batch_wide(PLACEMENT, encode, bboxes, labels)
    encoded = batch_wide(Spec(np.dtype(np.float32), (count, 4)), lambda _, pair: pair[0], both)
    return encoded, batch_wide(Spec(INT64.dtype, (count,)), lambda _, pair: pair[1], both)

"""Matching boxes to anchors, for SSD.

Bounds: anchors are padded to whole vectors, and the scratch rows are as long as they are.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.motion import from_corners
from feedline.core.buffers import BufferPool
from feedline.core.errors import PipelineError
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
from feedline.core.tasks import Claims, Steps, Task

_FORCED = 2.0  # the overlap given to each box's best anchor
_SAMPLES_PER_THREAD = 8


class Anchors(NamedTuple):
    columns: np.ndarray  # left, top, right, bottom and area, each padded to whole vectors
    centred: np.ndarray
    unmatched: np.ndarray  # what an anchor with no box gives
    norms: np.ndarray  # means and deviations
    criteria: float
    offset: bool


@inline
def _overlaps(anchors: Anchors, boxes: np.ndarray, box: int, target: int) -> float:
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
def _write_match(anchors: Anchors, anchor: int, boxes: np.ndarray, box: int, target: int) -> None:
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
    anchors: Anchors,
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
                owner, place = load_i32(owners + 4 * anchor), count * row + anchor
                _write_match(anchors, anchor, boxes.values, owner, encoded + 16 * place)
                store_64(classes + 8 * place, labels[owner])
        row = fetch_add(claims, 1)


def prepared_anchors(
    anchors: Any, criteria: float, offset: bool, means: Sequence[float], stds: Sequence[float]
) -> Anchors:
    corners, norms = np.array(anchors, np.float32).reshape(-1, 4), np.array([means, stds], np.float64)
    centred = from_corners(corners, "cxcywh")
    if not (len(corners) and (centred[:, 2:] > 0).all() and np.abs(corners).max() < 3):
        raise PipelineError("`anchors` must be relative ltrb boxes, each with an area.")
    if not 0 <= criteria <= 1 or norms.shape != (2, 4) or not norms[1].all():
        raise PipelineError("`criteria` must be from 0 to 1, and `means` and `stds` four numbers, no deviation 0.")
    columns = np.zeros((5, len(corners) + 7 & -8), np.float32)
    columns[:4, : len(corners)], columns[4, : len(corners)] = corners.T, centred[:, 2] * centred[:, 3]
    unmatched = np.zeros_like(centred) if offset else centred
    return Anchors(columns, centred, unmatched, norms, float(np.float32(criteria)), bool(offset))


def matched(
    anchors: Anchors, boxes: Rows, labels: np.ndarray, pool: BufferPool
) -> Steps[tuple[np.ndarray, np.ndarray]]:
    """A box and a label for each anchor of each sample. `labels` has one for each of the relative ltrb `boxes`."""
    boxes = Rows(np.ascontiguousarray(boxes.values).clip(0, 1), np.ascontiguousarray(boxes.counts))
    numbers, starts, claims = labels.astype(np.int64), boxes.starts, Claims(len(boxes.counts))
    shape = len(starts), len(anchors.centred)
    encoded, classes = pool.take((*shape, 4), np.float32), pool.take(shape, np.int64)

    def work(_: object) -> None:
        scratch = np.empty(3 * anchors.columns.shape[1], np.float32)
        _encode(claims.address, anchors, boxes, starts, numbers, *map(address_of, (scratch, encoded, classes)))

    yield Task(work, claims, _SAMPLES_PER_THREAD)
    return encoded, classes

"""What any number of moves and one resampling come to, along one axis of one sample."""

import numpy as np

from feedline.codecs.pillow import MAX_PIXELS
from feedline.core.jit import brief_kernel, inline
from feedline.core.memory import Record, record_reader, record_type

NEAREST, LINEAR, CUBIC, LANCZOS = range(4)
FITS, BAD_SIZE, OUTSIDE = range(3)

AXIS = record_type(
    # The view: the source pixels that the filter may read, mirrored if `step` is -1.
    low=np.int64,
    extent=np.int64,
    step=np.int64,
    # Resized pixel r has its centre at shift + (r + 0.5) * scale in the view.
    scale=np.float64,
    shift=np.float64,
    filter=np.int64,
    antialias=np.int64,
    # The output: `before` pixels of fill, `count` resized pixels from `first` in `direction`, then fill up to `length`.
    before=np.int64,
    count=np.int64,
    first=np.int64,
    direction=np.int64,
    length=np.int64,
)
GEOMETRY = record_type(rows=AXIS, columns=AXIS, down_first=np.int64)
"""`down_first` is whether Pillow would filter down before across."""
geometry_at = record_reader(GEOMETRY)

MOVE_WITHIN, MOVE_AND_FILL = (-1, -1, 0), (-2, -2, 0)
"""Kinds of warp. The others are (filter for shrinking, filter for growing, antialias)."""


@inline
def _start(axis: Record, size: float) -> None:
    axis.low, axis.step, axis.scale, axis.shift, axis.filter, axis.antialias = 0, 1, 1.0, 0.0, NEAREST, 0
    axis.before, axis.first, axis.direction = 0, 0, 1
    axis.extent = axis.count = axis.length = int(size)


@brief_kernel
def start_geometry(table: int, sizes: np.ndarray) -> None:
    for row in range(sizes.shape[1]):
        geometry = geometry_at(table, row)
        _start(geometry.rows, sizes[0, row])
        _start(geometry.columns, sizes[1, row])
        geometry.down_first = False


@inline
def _move(axis: Record, length: int, shift: int, sign: int) -> None:
    near = sign * (axis.before - shift)  # where the shown pixels start and end, in the new coordinates
    far = near + sign * axis.count
    start, end = max(min(near, far), 0), min(max(near, far), length)
    axis.first += axis.direction * ((shift + start if sign > 0 else shift - start - 1) - axis.before)
    axis.direction, axis.before, axis.count, axis.length = axis.direction * sign, start, max(end - start, 0), length


@inline
def _resample(axis: Record, length: int, shift: float, scale: float, kind: tuple[int, int, int]) -> None:
    axis.low = min(axis.first, axis.first + axis.direction * (axis.count - 1))
    axis.extent, axis.step = axis.count, axis.direction
    axis.scale, axis.shift = abs(scale), shift + min(scale * length, 0.0)
    axis.filter, axis.antialias = kind[0] if axis.scale > 1 else kind[1], kind[2]
    axis.direction, axis.first = (1, 0) if scale > 0 else (-1, length - 1)
    axis.before, axis.count, axis.length = 0, length, length


@inline
def _warp_axis(axis: Record, length: float, shift: float, scale: float, kind: tuple[int, int, int]) -> int:
    if not (abs(shift) < 1e15 and 0 < abs(scale) < 1e15):  # NaN is not
        return BAD_SIZE
    if kind[0] >= 0:
        _resample(axis, int(length), shift, scale, kind)
        return FITS
    if kind[0] == MOVE_WITHIN[0] and not (
        min(shift, shift + scale * length) >= 0 and max(shift, shift + scale * length) <= axis.length
    ):
        return OUTSIDE
    _move(axis, int(length), int(shift), int(scale))
    return FITS


@brief_kernel
def warp_geometry(
    table: int, warps: np.ndarray, kind: tuple[int, int, int], sizes: np.ndarray, faults: np.ndarray
) -> int:
    """`warps` is length, shift and scale for rows, then for columns. Updates `sizes`, and returns the worst fault."""
    worst = FITS
    for row in range(len(faults)):
        geometry, height, width, fault = geometry_at(table, row), warps[0, row], warps[3, row], BAD_SIZE
        if height >= 1 and width >= 1 and height * width <= MAX_PIXELS:
            fault = _warp_axis(geometry.rows, height, warps[1, row], warps[2, row], kind)
            fault = max(fault, _warp_axis(geometry.columns, width, warps[4, row], warps[5, row], kind))
        if fault == FITS:
            if kind[0] >= 0:
                geometry.down_first = sizes[0, row] - height > max(2 * (sizes[1, row] - width), 0.0)
            sizes[0, row], sizes[1, row] = geometry.rows.length, geometry.columns.length
        faults[row], worst = fault, max(worst, fault)
    return worst

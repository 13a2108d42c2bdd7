"""For each output pixel of an axis, the source pixels that it reads and their weights: Pillow's.

Bounds: taps are clamped to the view, and no pixel has more than `Taps.most`.
"""

import math
from typing import NamedTuple

from feedline.core.jit import inline, routine
from feedline.core.memory import Record, load_f32, load_i32, store_32, store_f32
from feedline.core.scratch import reserve
from feedline.plan.geometry import CUBIC, LANCZOS, LINEAR, NEAREST

HIGH_BITS, LOW_BITS = 14, 8
"""For bytes, a weight has Pillow's 22 bits as two int16. The high one keeps a few positive weights within a level."""


class Taps(NamedTuple):
    starts: int  # int32 for each pixel
    counts: int  # likewise
    weights: int  # `most` float32 for each pixel
    most: int


@inline
def _stretch(axis: Record) -> float:
    return max(axis.scale, 1.0) if axis.antialias else 1.0


@inline
def _support(axis: Record) -> float:
    return _stretch(axis) * (3.0 if axis.filter == LANCZOS else 2.0 if axis.filter == CUBIC else 1.0)


@inline
def is_copy(axis: Record) -> bool:
    return axis.scale == 1.0 and axis.shift == 0.0


@inline
def overshoots(axis: Record) -> bool:
    return axis.filter in (CUBIC, LANCZOS) and not is_copy(axis)


@inline
def most_taps(axis: Record) -> int:
    return 1 if axis.filter == NEAREST or is_copy(axis) else min(int(2 * _support(axis)) + 2, axis.extent)


@inline
def reserve_taps(axis: Record, arena: Record) -> Taps:
    most = most_taps(axis)
    return Taps(
        reserve(arena, 4 * axis.count), reserve(arena, 4 * axis.count), reserve(arena, 4 * most * axis.count), most
    )


@inline
def start_of(taps: Taps, pixel: int) -> int:
    return load_i32(taps.starts + 4 * pixel)


@inline
def count_of(taps: Taps, pixel: int) -> int:
    return load_i32(taps.counts + 4 * pixel)


@inline
def weights_of(taps: Taps, pixel: int) -> int:
    return taps.weights + 4 * taps.most * pixel


@inline
def span(taps: Taps, count: int) -> tuple[int, int]:
    """The source pixels that are read. Taps move one way, so the two ends tell."""
    first, last = start_of(taps, 0), start_of(taps, count - 1)
    return min(first, last), max(first + count_of(taps, 0), last + count_of(taps, count - 1))


@inline
def _weight(kind: int, x: float) -> float:
    if kind == LINEAR:
        return max(1.0 - x, 0.0)
    if kind == CUBIC:  # Keys's, with a = -0.5
        return (
            (1.5 * x - 2.5) * x * x + 1.0 if x < 1.0 else (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5 if x < 2.0 else 0.0
        )
    angle = math.pi * x
    return 1.0 if x == 0.0 else 3.0 * math.sin(angle) * math.sin(angle / 3.0) / (angle * angle) if x < 3.0 else 0.0


@inline
def _set(taps: Taps, pixel: int, axis: Record, start: int, count: int) -> None:
    store_32(taps.starts + 4 * pixel, axis.low + (start if axis.step > 0 else axis.extent - start - count))
    store_32(taps.counts + 4 * pixel, count)


@inline
def _fill_nearest(axis: Record, taps: Taps) -> None:
    lowest = min(axis.first, axis.first + axis.direction * (axis.count - 1))
    centre = axis.shift + 0.5 * axis.scale
    for resized in range(lowest + axis.count):  # summed from 0 as in Pillow, whose rounding decides ties
        if resized >= lowest:
            pixel = abs(resized - axis.first)
            _set(taps, pixel, axis, min(max(int(centre), 0), axis.extent - 1), 1)
            store_f32(weights_of(taps, pixel), 1.0)
        centre += axis.scale


@routine
def fill_taps(axis: Record, taps: Taps) -> None:
    if axis.filter == NEAREST or is_copy(axis):
        _fill_nearest(axis, taps)
        return
    kind, support, shrink, step = axis.filter, _support(axis), 1.0 / _stretch(axis), 4 * axis.step
    for pixel in range(axis.count):
        centre = axis.shift + (axis.first + axis.direction * pixel + 0.5) * axis.scale
        start = min(max(int(centre - support + 0.5), 0), axis.extent - 1)
        count = min(max(min(int(centre + support + 0.5), axis.extent) - start, 1), taps.most)
        _set(taps, pixel, axis, start, count)
        weights, total = weights_of(taps, pixel) + (0 if step > 0 else 4 * (count - 1)), 0.0
        for tap in range(count):
            weight = _weight(kind, abs(start + tap + 0.5 - centre) * shrink)
            store_f32(weights + step * tap, weight)
            total += weight
        inverse = 1.0 / total
        for tap in range(count):
            store_f32(weights + step * tap, load_f32(weights + step * tap) * inverse)

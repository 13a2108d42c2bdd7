"""Filter planes of bytes down before they are filtered across, into shorter planes.

Filtering down takes whole vectors as they lie, so it is the cheap way to get rid of most of a large picture.
Bounds: reads and writes whole vectors from the window's left edge, which planes allow for.
"""

from feedline.backends.cpu.gather import reserve_planes
from feedline.backends.cpu.taps import HIGH_BITS, LOW_BITS, Taps, count_of, overshoots, start_of, weights_of
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    load_u8x32,
    multiply_add_pairs,
    pack_i16,
    pack_u8,
    splat_i32,
    store,
    zip_back_8,
    zip_front_8,
)
from feedline.core.memory import Record, load_f32, load_i32, store_16, store_32, store_f32
from feedline.core.planes import DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import overflowed, reserve

_MANY_TAPS = 6


@inline
def _needs_pillows_rounding(geometry: Record) -> bool:
    """Overshoot is clamped between the two filters, and magnifies any difference."""
    return overshoots(geometry.rows) or overshoots(geometry.columns)


@inline
def goes_down_first(geometry: Record, rows: Taps) -> bool:
    return geometry.down_first != 0 if _needs_pillows_rounding(geometry) else rows.most >= _MANY_TAPS


@inline
def _split_weights(weights: int, count: int, high: int, low: int) -> None:
    """The high parts are rounded as a running sum, so that they can be used alone."""
    total, given = 0, 0
    for tap in range(count):
        weight = load_f32(weights + 4 * tap)
        fixed = int(weight * float(1 << HIGH_BITS + LOW_BITS) + (0.5 if weight > 0 else -0.5))
        total += fixed
        part = (total + (1 << LOW_BITS - 1) >> LOW_BITS) - given
        store_16(high + 2 * tap, part)
        store_16(low + 2 * tap, fixed - (part << LOW_BITS))
        given += part
    store_16(high + 2 * count, 0)
    store_16(low + 2 * count, 0)


@inline
def _weighed_sums(at: int, row: int, count: int, weights: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a = b = c = d = splat_i32(0)
    for tap in range(0, count, 2):
        upper, lower = load_u8x32(at + tap * row), load_u8x32(at + min(tap + 1, count - 1) * row)
        front, back, zero = zip_front_8(upper, lower), zip_back_8(upper, lower), upper ^ upper
        pair = as_i16(splat_i32(load_i32(weights + 2 * tap)))
        a = a + multiply_add_pairs(as_i16(zip_front_8(front, zero)), pair)
        b = b + multiply_add_pairs(as_i16(zip_back_8(front, zero)), pair)
        c = c + multiply_add_pairs(as_i16(zip_front_8(back, zero)), pair)
        d = d + multiply_add_pairs(as_i16(zip_back_8(back, zero)), pair)
    return a, b, c, d


@inline
def _level(high: Lanes, low: Lanes) -> Lanes:
    return high + (low >> LOW_BITS) + (1 << HIGH_BITS - 1) >> HIGH_BITS


@inline
def _reset_to_copy(taps: Taps, count: int, downwards: bool) -> None:
    for pixel in range(count):
        store_32(taps.starts + 4 * pixel, pixel if downwards else count - 1 - pixel)
        store_32(taps.counts + 4 * pixel, 1)
        store_f32(weights_of(taps, pixel), 1.0)


@routine
def filter_down_first(
    geometry: Record, source: Planes, channels: int, rows: Taps, window: Window, arena: Record
) -> tuple[int, Planes]:
    """Leaves `rows` as a plain copy."""
    height, downwards = geometry.rows.count, geometry.rows.step == geometry.rows.direction
    distinct, precise = channels if source.plane != 0 else 1, _needs_pillows_rounding(geometry) or rows.most > 64
    target = reserve_planes(arena, Window(0, height, window.left, window.right), distinct, 1)
    high, low = reserve(arena, 2 * rows.most + 2), reserve(arena, 2 * rows.most + 2)
    if overflowed(arena):
        return NEEDS_ROOM, target
    for channel in range(distinct):
        for place in range(height):
            y = place if downwards else height - 1 - place
            top, count = source.origin + channel * source.plane + start_of(rows, y) * source.row, count_of(rows, y)
            row = target.origin + channel * target.plane + place * target.row
            _split_weights(weights_of(rows, y), count, high, low)
            for x in range(window.left, window.right, 32):
                a, b, c, d = _weighed_sums(top + x, source.row, count, high)
                e, f, g, h = _weighed_sums(top + x, source.row, count if precise else 0, low)
                store(row + x, pack_u8(pack_i16(_level(a, e), _level(b, f)), pack_i16(_level(c, g), _level(d, h))))
    _reset_to_copy(rows, height, downwards)
    return DONE, Planes(target.origin, target.row, target.plane if distinct > 1 else 0)

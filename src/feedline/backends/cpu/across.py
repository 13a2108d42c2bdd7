"""Filter one source row across, into floats. Rows of bytes are rounded to whole levels, as Pillow's are.

Eight output pixels make a group, which has a table of its own; the last group is padded with its last pixel.
Bounds: reads up to 42 bytes outside the span of a row's taps (with weight 0), and writes whole groups.
"""

from typing import NamedTuple

from feedline.backends.cpu.taps import (
    HIGH_BITS,
    LOW_BITS,
    Taps,
    count_of,
    is_copy,
    overshoots,
    span,
    start_of,
    weights_of,
)
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    at_least,
    at_most,
    join_halves,
    load_f32x8,
    load_i16x16,
    load_u8x8,
    load_u8x16,
    load_u8x32,
    multiply_add_pairs,
    pick_bytes,
    shuffler,
    splat_i32,
    store,
    to_f32,
    to_i16,
    to_i32,
    weigh,
)
from feedline.core.memory import Record, clear_bytes, load_f32, load_i32, store_16, store_32, store_f32
from feedline.core.scratch import reserve

# Copy the row; or pick pairs of taps for four pixels out of 16 bytes; or take a dot product for each pixel.
_COPY, _PICK, _DOT = range(3)
_STEP_BYTES = 64  # a vector of the high parts, then one of the low
_STARTS, _PICKS, _WEIGHTS = 0, 32, 64  # where they lie in a group's table

_reverse = shuffler(range(7, -1, -1))
_even_lanes, _odd_lanes = (
    shuffler(start + lane for start in (0, 8, 4, 12) for lane in (odd, odd + 2)) for odd in (0, 1)
)
_low_halves, _high_halves = (shuffler([*range(start, start + 4), *range(start + 8, start + 12)]) for start in (0, 4))


class Across(NamedTuple):
    method: int
    item: int
    groups: int
    tables: int
    coarse: bool
    steps: int  # vectors of weights in a group (_PICK) or for each of its pixels (_DOT); the direction (_COPY)


@inline
def _table_bytes(across: Across) -> int:
    return _WEIGHTS + _STEP_BYTES * across.steps * (8 if across.method == _DOT else 1) if across.method != _COPY else 0


@inline
def reserve_across(axis: Record, taps: Taps, item: int, arena: Record) -> Across:
    groups, most = (axis.count + 7) // 8, 1
    for pixel in range(axis.count):
        most = max(most, count_of(taps, pixel))
    if is_copy(axis):
        method, steps = _COPY, axis.step * axis.direction
    elif item == 1 and axis.scale <= 4.0:  # four pixels then start within 14 bytes, even when mirrored
        method, steps = _PICK, (most + 1) // 2
    else:
        method, steps = _DOT, (most + 15) // 16 if item == 1 else (most + 7) // 8
    coarse = method == _PICK and steps <= 2 and not overshoots(axis)
    size = groups * _table_bytes(Across(method, item, groups, 0, coarse, steps))
    return Across(method, item, groups, reserve(arena, size + 4), coarse, steps)


@inline
def _place_weights(across: Across, weights: int, count: int, target: int, skipped: int) -> None:
    """`skipped` taps of weight 0 come first."""
    total, given, scale = 0.5, 0, float(1 << HIGH_BITS + LOW_BITS)
    per_step = 1 if across.method == _PICK else 3 if across.item == 4 else 4  # as a power of two
    for tap in range(count):
        weight, step, within = (
            load_f32(weights + 4 * tap),
            skipped + tap >> per_step,
            skipped + tap & (1 << per_step) - 1,
        )
        at = target + _STEP_BYTES * step + 2 * within
        if across.item == 4:
            store_f32(at + 2 * within, weight)
        elif across.coarse:
            total += weight * float(1 << HIGH_BITS)  # rounded as a running sum, so that they add up to exactly 1
            store_16(at, int(total) - given)
            given = int(total)
        else:
            fixed = int(weight * scale + (0.5 if weight > 0 else -0.5))
            store_16(at, fixed >> LOW_BITS)
            store_16(at + 32, fixed & (1 << LOW_BITS) - 1)


@routine
def fill_across(across: Across, taps: Taps, count: int) -> None:
    if across.method == _COPY:
        store_32(across.tables, start_of(taps, 0))
        return
    clear_bytes(across.tables, across.groups * _table_bytes(across))
    left, right = span(taps, count)
    for place in range(8 * across.groups):
        table, lane, pixel = across.tables + (place >> 3) * _table_bytes(across), place & 7, min(place, count - 1)
        start, skipped = start_of(taps, pixel), 0
        if across.method == _PICK:
            base = min(start_of(taps, min(place & -4, count - 1)), start_of(taps, min(place | 3, count - 1)))
            store_32(table + _PICKS + 4 * lane, (start - base) * 0x10001 + 0x80018000)  # two bytes, zero-extended
            target = table + _WEIGHTS + 4 * lane
        else:
            # Pixels at the edge have fewer taps. Their padding goes on the inner side, to stay within the row.
            skipped = min(max(start + across.steps * (16 if across.item == 1 else 8) - right, 0), start - left)
            base, target = start - skipped, table + _WEIGHTS + _STEP_BYTES * across.steps * lane
        store_32(table + _STARTS + 4 * lane, base * across.item)
        _place_weights(across, weights_of(taps, pixel), count_of(taps, pixel), target, skipped)


@inline
def _weighed(pixels: Lanes, weights: int, coarse: bool) -> Lanes:
    high = multiply_add_pairs(pixels, load_i16x16(weights))
    return high if coarse else (high << LOW_BITS) + multiply_add_pairs(pixels, load_i16x16(weights + 32))


@inline
def _to_levels(total: Lanes, coarse: bool) -> Lanes:
    bits = HIGH_BITS if coarse else HIGH_BITS + LOW_BITS
    levels = total + (1 << bits - 1) >> bits
    return to_f32(levels if coarse else at_most(at_least(levels, 0), 255))


@inline
def _halves(low: int, high: int) -> Lanes:
    return join_halves(load_u8x16(low), load_u8x16(high))


@inline
def _pick_coarsely(pixels: Lanes, picks: Lanes, near: Lanes, far: Lanes, steps: int) -> Lanes:
    total = multiply_add_pairs(as_i16(pick_bytes(pixels, picks)), near)
    if steps == 2:  # four taps mean a scale of about 2 at most, so they too lie in these 16 bytes
        total = total + multiply_add_pairs(as_i16(pick_bytes(pixels, picks + 2)), far)
    return _to_levels(total, True)


@inline
def _pick_three_rows(
    source: int, plane: int, target: int, target_plane: int, table: int, groups: int, steps: int
) -> None:
    for at in range(target, target + 32 * groups, 32):
        low, high = source + load_i32(table + _STARTS), source + load_i32(table + _STARTS + 16)
        picks, near, far = (
            load_u8x32(table + _PICKS),
            load_i16x16(table + _WEIGHTS),
            load_i16x16(table + _WEIGHTS + 32 * steps),
        )
        store(at, _pick_coarsely(_halves(low, high), picks, near, far, steps))
        store(at + target_plane, _pick_coarsely(_halves(low + plane, high + plane), picks, near, far, steps))
        store(
            at + 2 * target_plane, _pick_coarsely(_halves(low + 2 * plane, high + 2 * plane), picks, near, far, steps)
        )
        table += _WEIGHTS + _STEP_BYTES * steps


@inline
def _pick_group(source: int, table: int, steps: int, coarse: bool) -> Lanes:
    low, high = source + load_i32(table + _STARTS), source + load_i32(table + _STARTS + 16)
    picks, total = load_u8x32(table + _PICKS), splat_i32(0)
    for step in range(steps):
        pairs = as_i16(pick_bytes(_halves(low + 2 * step, high + 2 * step), picks))
        total = total + _weighed(pairs, table + _WEIGHTS + _STEP_BYTES * step, coarse)
    return _to_levels(total, coarse)


@inline
def _dot_bytes(source: int, table: int, lane: int, steps: int) -> Lanes:
    start, weights = source + load_i32(table + 4 * lane), table + _WEIGHTS + _STEP_BYTES * steps * lane
    total = _weighed(to_i16(load_u8x16(start)), weights, False)
    for step in range(1, steps):
        total = total + _weighed(to_i16(load_u8x16(start + 16 * step)), weights + _STEP_BYTES * step, False)
    return total


@inline
def _dot_floats(source: int, table: int, lane: int, steps: int) -> Lanes:
    start, weights = source + load_i32(table + 4 * lane), table + _WEIGHTS + _STEP_BYTES * steps * lane
    total = weigh(load_f32x8(start), load_f32x8(weights))
    for step in range(1, steps):
        total = total + weigh(load_f32x8(start + 32 * step), load_f32x8(weights + _STEP_BYTES * step))
    return total


@inline
def _add_neighbours(left: Lanes, right: Lanes) -> Lanes:
    return _even_lanes(left, right) + _odd_lanes(left, right)


@inline
def _dot_group(dot: Lanes, source: int, table: int, steps: int) -> Lanes:
    a = _add_neighbours(dot(source, table, 0, steps), dot(source, table, 1, steps))
    b = _add_neighbours(dot(source, table, 2, steps), dot(source, table, 3, steps))
    c = _add_neighbours(dot(source, table, 4, steps), dot(source, table, 5, steps))
    d = _add_neighbours(dot(source, table, 6, steps), dot(source, table, 7, steps))
    front, back = _add_neighbours(a, b), _add_neighbours(c, d)
    return _low_halves(front, back) + _high_halves(front, back)


@inline
def _filter_row(across: Across, source: int, target: int) -> None:
    table, steps, end = across.tables, across.steps, target + 32 * across.groups
    if across.method == _COPY:
        source += across.item * (load_i32(table) - (7 if steps < 0 else 0))
        for at in range(target, end, 32):
            values = to_f32(to_i32(load_u8x8(source))) if across.item == 1 else load_f32x8(source)
            store(at, values if steps > 0 else _reverse(values, values))
            source += 8 * across.item * steps
    elif across.method == _PICK:
        for at in range(target, end, 32):
            store(at, _pick_group(source, table, steps, across.coarse))
            table += _table_bytes(across)
    else:
        for at in range(target, end, 32):
            if across.item == 1:
                store(at, _to_levels(_dot_group(_dot_bytes, source, table, steps), False))
            else:
                store(at, _dot_group(_dot_floats, source, table, steps))
            table += _table_bytes(across)


@routine
def filter_across(across: Across, source: int, plane: int, channels: int, target: int, target_plane: int) -> None:
    """`source` is where the row's pixel 0 would be."""
    if across.coarse and channels == 3 and across.steps == 1:  # constants let LLVM strip the usual cases bare
        _pick_three_rows(source, plane, target, target_plane, across.tables, across.groups, 1)
    elif across.coarse and channels == 3:
        _pick_three_rows(source, plane, target, target_plane, across.tables, across.groups, 2)
    else:
        for channel in range(channels):
            _filter_row(across, source + channel * plane, target + channel * target_plane)

"""Filter one source row across, into floats. Rows of bytes are rounded to whole levels, as Pillow's are.

Eight output pixels make a group, which has a table of its own; the last group is padded with its last pixel.
Bounds: reads up to 42 bytes outside the span of a row's taps (with weight 0), and writes whole groups.
"""

import math
from typing import NamedTuple

from feedline.backends.cpu.taps import Taps, count_of, is_copy, span, start_of, weights_of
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
    splat_f32,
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
_PRECISION = 14
_HALF = 1 << _PRECISION - 1
_STARTS, _PICKS, _WEIGHTS = 0, 32, 64  # where they lie in a group's table

_reverse = shuffler(range(7, -1, -1))
_even_lanes, _odd_lanes = (shuffler(start + lane for start in (0, 8, 4, 12) for lane in (odd, odd + 2)) for odd in (0, 1))
_low_halves, _high_halves = (shuffler([*range(start, start + 4), *range(start + 8, start + 12)]) for start in (0, 4))


class Across(NamedTuple):
    method: int
    item: int
    groups: int
    tables: int
    steps: int  # vectors of weights in a group (_PICK) or for each of its pixels (_DOT); the direction (_COPY)


@inline
def _table_bytes(across: Across) -> int:
    return _WEIGHTS + 32 * across.steps * (8 if across.method == _DOT else 1) if across.method != _COPY else 0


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
    size = groups * _table_bytes(Across(method, item, groups, 0, steps))
    return Across(method, item, groups, reserve(arena, size + 4), steps)


@routine
def fill_across(across: Across, taps: Taps, count: int) -> None:
    if across.method == _COPY:
        store_32(across.tables, start_of(taps, 0))
        return
    clear_bytes(across.tables, across.groups * _table_bytes(across))
    left, right = span(taps, count)
    for place in range(8 * across.groups):
        table, lane, pixel = across.tables + place // 8 * _table_bytes(across), place % 8, min(place, count - 1)
        start, weights = start_of(taps, pixel), weights_of(taps, pixel)
        if across.method == _PICK:
            base = min(start_of(taps, min(place & -4, count - 1)), start_of(taps, min(place | 3, count - 1)))
            store_32(table + _PICKS + 4 * lane, (start - base) * 0x10001 + 0x80018000)  # two bytes, zero-extended
            start, first, pair_stride = base, table + _WEIGHTS + 4 * lane, 32
        else:
            # Pixels at the edge have fewer taps. Their padding goes on the inner side, to stay within the row.
            early = min(max(start + across.steps * (16 if across.item == 1 else 8) - right, 0), start - left)
            start, pair_stride = start - early, 4
            first = table + _WEIGHTS + 32 * across.steps * lane + early * (2 if across.item == 1 else 4)
        store_32(table + _STARTS + 4 * lane, start * across.item)
        total, given = 0.5, 0
        for tap in range(count_of(taps, pixel)):
            if across.item == 4:
                store_f32(first + 4 * tap, load_f32(weights + 4 * tap))
                continue
            total += load_f32(weights + 4 * tap) * float(1 << _PRECISION)  # rounded as a running sum, which ends exact
            store_16(first + pair_stride * (tap >> 1) + 2 * (tap & 1), math.floor(total) - given)
            given = math.floor(total)


@inline
def _to_levels(total: Lanes) -> Lanes:
    return to_f32(at_most(at_least(total >> _PRECISION, 0), 255))


@inline
def _pick_row(source: int, target: int, table: int, groups: int, steps: int) -> None:
    for group in range(groups):
        low, high = source + load_i32(table + _STARTS), source + load_i32(table + _STARTS + 16)
        picks, total = load_u8x32(table + _PICKS), splat_i32(_HALF)
        for step in range(steps):
            pairs = pick_bytes(join_halves(load_u8x16(low + 2 * step), load_u8x16(high + 2 * step)), picks)
            total = total + multiply_add_pairs(as_i16(pairs), load_i16x16(table + _WEIGHTS + 32 * step))
        store(target + 32 * group, _to_levels(total))
        table += _WEIGHTS + 32 * steps


@inline
def _dot_bytes(source: int, table: int, lane: int, steps: int) -> Lanes:
    start, weights, total = source + load_i32(table + 4 * lane), table + _WEIGHTS + 32 * steps * lane, splat_i32(0)
    for step in range(steps):
        total = total + multiply_add_pairs(to_i16(load_u8x16(start + 16 * step)), load_i16x16(weights + 32 * step))
    return total


@inline
def _dot_floats(source: int, table: int, lane: int, steps: int) -> Lanes:
    start, weights, total = source + load_i32(table + 4 * lane), table + _WEIGHTS + 32 * steps * lane, splat_f32(0)
    for step in range(steps):
        total = total + weigh(load_f32x8(start + 32 * step), load_f32x8(weights + 32 * step))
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


@routine
def filter_across(across: Across, source: int, target: int) -> None:
    """`source` is where the row's pixel 0 would be."""
    table, groups, steps = across.tables, across.groups, across.steps
    if across.method == _PICK and steps == 1:  # constants let LLVM unroll the usual cases
        _pick_row(source, target, table, groups, 1)
    elif across.method == _PICK and steps == 2:
        _pick_row(source, target, table, groups, 2)
    elif across.method == _PICK:
        _pick_row(source, target, table, groups, steps)
    elif across.method == _DOT:
        for at in range(target, target + 32 * groups, 32):
            if across.item == 1:
                store(at, _to_levels(_dot_group(_dot_bytes, source, table, steps) + _HALF))
            else:
                store(at, _dot_group(_dot_floats, source, table, steps))
            table += _table_bytes(across)
    else:
        source += across.item * (load_i32(table) - (7 if steps < 0 else 0))
        for at in range(target, target + 32 * groups, 32):
            values = to_f32(to_i32(load_u8x8(source))) if across.item == 1 else load_f32x8(source)
            store(at, values if steps > 0 else _reverse(values, values))
            source += 8 * across.item * steps

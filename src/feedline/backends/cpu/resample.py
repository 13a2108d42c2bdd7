"""From planes to the finished sample, a row at a time: filter across, filter down, tone, fill, store.

The rows that the downward filter needs wait in a small ring, so nothing but the source and the output leaves the
CPU's nearest cache. Bounds: scratch rows are a vector longer than their pixels.
"""

from typing import NamedTuple

from feedline.backends.cpu.across import fill_across, filter_across, reserve_across
from feedline.backends.cpu.emit import emit, interleave, item_size
from feedline.backends.cpu.gather import reserve_planes
from feedline.backends.cpu.taps import Taps, count_of, reset_to_copy, start_of, weights_of
from feedline.core.jit import inline, routine
from feedline.core.lanes import at_least, at_most, floor, load_f32x8, load_u8x8, splat_f32, store, to_f32, to_i32, to_u8
from feedline.core.memory import Record, load_f32
from feedline.core.planes import DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import align, overflowed, reserve

_GAIN, _BIAS, _FILL, _TONE_BYTES = 0, 4, 8, 12


class _Ring(NamedTuple):
    start: int
    mask: int  # source row y is at y & mask
    row: int
    plane: int


class _Line(NamedTuple):
    """One output row as floats: a plane for each channel, and room to weave them."""

    start: int
    plane: int
    woven: int


@inline
def _ring_row(ring: _Ring, y: int) -> int:
    return ring.start + (y & ring.mask) * ring.row


@inline
def _blend(style: Record, ring: _Ring, top: int, weights: int, taps: int, tone: int, target: int, count: int) -> None:
    gain, bias = splat_f32(load_f32(tone + _GAIN)), splat_f32(load_f32(tone + _BIAS))
    rounded, lowest, highest = style.rounded, splat_f32(style.levels[0]), splat_f32(style.levels[1])
    first, second, third = _ring_row(ring, top), _ring_row(ring, top + 1), _ring_row(ring, top + 2)
    first_weight, second_weight, third_weight = load_f32(weights), load_f32(weights + 4), load_f32(weights + 8)
    for at in range(0, 4 * count, 32):
        total = load_f32x8(first + at) * first_weight
        if taps > 1:
            total = total + load_f32x8(second + at) * second_weight
        if taps > 2:
            total = total + load_f32x8(third + at) * third_weight
        for tap in range(3, taps):
            total = total + load_f32x8(_ring_row(ring, top + tap) + at) * load_f32(weights + 4 * tap)
        if rounded:
            total = at_most(at_least(floor(total + 0.5), lowest), highest)
        store(target + at, total * gain + bias)


@routine
def _filter_down(style: Record, ring: _Ring, top: int, weights: int, taps: int, tone: int, target: int, count: int) -> None:
    if taps == 1:  # constants let LLVM strip the usual cases bare
        _blend(style, ring, top, weights, 1, tone, target, count)
    elif taps == 2:
        _blend(style, ring, top, weights, 2, tone, target, count)
    elif taps == 3:
        _blend(style, ring, top, weights, 3, tone, target, count)
    else:
        _blend(style, ring, top, weights, taps, tone, target, count)


@routine
def filter_bytes_down(job: Record, source: Planes, channels: int, rows: Taps, window: Window, arena: Record) -> tuple[int, Planes]:
    """Filter down ahead of `resample`, and leave `rows` as a copy. The order shows where overshoot is clamped."""
    height, downwards = job.rows.count, job.rows.step == job.rows.direction
    target = reserve_planes(arena, Window(0, height, window.left, window.right), channels, 1)
    if overflowed(arena):
        return NEEDS_ROOM, target
    for channel in range(channels):
        for y in range(height):
            top, weights = source.origin + channel * source.plane + start_of(rows, y) * source.row, weights_of(rows, y)
            row = target.origin + channel * target.plane + (y if downwards else height - 1 - y) * target.row
            for x in range(window.left, window.right, 8):
                total = splat_f32(0.5)
                for tap in range(count_of(rows, y)):
                    total = total + to_f32(to_i32(load_u8x8(top + tap * source.row + x))) * load_f32(weights + 4 * tap)
                store(row + x, to_u8(to_i32(at_most(at_least(total, 0), 255))))
    reset_to_copy(rows, height, downwards)
    return DONE, target


@inline
def _fill_line(job: Record, line: _Line, channel: int, start: int) -> None:
    value = splat_f32(load_f32(job.tones + _TONE_BYTES * channel + _FILL))
    for x in range(start, job.columns.length, 8):
        store(line.start + channel * line.plane + 4 * x, value)


@routine
def _emit_line(style: Record, job: Record, line: _Line, y: int) -> None:
    width, channels, item = job.columns.length, job.out_channels, item_size(style)
    if style.interleaved and channels > 1:
        interleave(line.start, line.plane, channels, line.woven, width)
        emit(style, line.woven, job.target + item * y * width * channels, width * channels)
        return
    for channel in range(channels):
        emit(style, line.start + channel * line.plane, job.target + item * (channel * job.rows.length + y) * width, width)


@routine
def paint_fill(style: Record, job: Record, arena: Record) -> tuple[int, _Line]:
    """Write the rows that show no source pixel. The line is left full of fill, for `resample` to write over."""
    plane = align(4 * job.columns.length + 32)
    line = _Line(reserve(arena, plane * job.out_channels), plane, reserve(arena, plane * job.out_channels))
    if overflowed(arena):
        return NEEDS_ROOM, line
    for channel in range(job.out_channels):
        _fill_line(job, line, channel, 0)
    for y in range(job.rows.length):
        if job.columns.count == 0 or not 0 <= y - job.rows.before < job.rows.count:
            _emit_line(style, job, line, y)
    return DONE, line


@routine
def resample(
    style: Record, job: Record, planes: Planes, channels: int, rows: Taps, column_axis: Record, columns: Taps, line: _Line, arena: Record
) -> int:
    height, width, left = job.rows.count, job.columns.count, job.columns.before
    across = reserve_across(column_axis, columns, style.item, arena)
    distinct = channels if planes.plane != 0 else 1  # grey shown as colour is filtered across just once
    slots, plane = 1, align(4 * width + 32)
    while slots < rows.most:
        slots *= 2
    ring = _Ring(reserve(arena, slots * distinct * plane), slots - 1, distinct * plane, plane if distinct > 1 else 0)
    if overflowed(arena):
        return NEEDS_ROOM
    fill_across(across, columns, width)

    filtered, downwards = 0, job.rows.step == job.rows.direction
    for nth in range(height):
        y = nth if downwards else height - 1 - nth
        top, taps = start_of(rows, y), count_of(rows, y)
        for source_y in range(max(filtered, top), top + taps):
            for channel in range(distinct):
                target = _ring_row(ring, source_y) + channel * plane
                filter_across(across, planes.origin + source_y * planes.row + channel * planes.plane, target)
        filtered = max(filtered, top + taps)
        for channel in range(channels):
            own = _Ring(ring.start + channel * ring.plane, ring.mask, ring.row, 0)
            tone, target = job.tones + _TONE_BYTES * channel, line.start + channel * line.plane + 4 * left
            _filter_down(style, own, top, weights_of(rows, y), taps, tone, target, width)
            if left + width < job.columns.length:  # the last vector ran over
                _fill_line(job, line, channel, left + width)
        _emit_line(style, job, line, job.rows.before + y)
    return DONE

"""From planes to the finished sample, a row at a time: filter across, filter down, tone, fill, store.

The rows that the downward filter needs wait in a small ring, so nothing but the source and the output leaves the
CPU's nearest cache. Bounds: scratch rows are a vector longer than their pixels.
"""

from typing import NamedTuple

from feedline.backends.cpu.across import fill_across, filter_across, reserve_across
from feedline.backends.cpu.emit import emit, interleave, item_size
from feedline.backends.cpu.taps import Taps, count_of, start_of, weights_of
from feedline.core.jit import inline, routine
from feedline.core.lanes import at_least, at_most, floor, load_f32x8, splat_f32, store
from feedline.core.memory import Record, load_f32
from feedline.core.planes import DONE, NEEDS_ROOM, Planes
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
def _blend(style: Record, ring: _Ring, top: int, weights: int, taps: int, tone: int, target: int, count: int) -> None:
    gain, bias = splat_f32(load_f32(tone + _GAIN)), splat_f32(load_f32(tone + _BIAS))
    rounded, lowest, highest = style.rounded, splat_f32(style.levels[0]), splat_f32(style.levels[1])
    for at in range(0, 4 * count, 32):
        total = load_f32x8(ring.start + (top & ring.mask) * ring.row + at) * load_f32(weights)
        for tap in range(1, taps):
            total = total + load_f32x8(ring.start + (top + tap & ring.mask) * ring.row + at) * load_f32(weights + 4 * tap)
        if rounded:
            total = at_most(at_least(floor(total + 0.5), lowest), highest)
        store(target + at, total * gain + bias)


@routine
def _filter_down(style: Record, ring: _Ring, top: int, weights: int, taps: int, tone: int, target: int, count: int) -> None:
    if taps == 1:  # constants let LLVM unroll the usual cases
        _blend(style, ring, top, weights, 1, tone, target, count)
    elif taps == 2:
        _blend(style, ring, top, weights, 2, tone, target, count)
    elif taps == 3:
        _blend(style, ring, top, weights, 3, tone, target, count)
    elif taps == 4:
        _blend(style, ring, top, weights, 4, tone, target, count)
    else:
        _blend(style, ring, top, weights, taps, tone, target, count)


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
                target = ring.start + (source_y & ring.mask) * ring.row + channel * plane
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

"""From planes to the finished sample, a row at a time: filter across, filter down, tone, fill, store.

The rows that the downward filter needs wait in a small ring, so nothing but the source and the output leaves the
CPU's nearest cache. Bounds: scratch rows are a vector longer than their pixels.
"""

from typing import NamedTuple

from feedline.backends.cpu.across import fill_across, filter_across, reserve_across
from feedline.backends.cpu.emit import emit, interleave, item_size, weave_bytes
from feedline.backends.cpu.jobs import BIAS, BYTES, FILL, FLOATS, GAIN, TONE_BYTES
from feedline.backends.cpu.mixing import mix_row, unchanged_tones
from feedline.backends.cpu.taps import Taps, count_of, overshoots, span, start_of, weights_of
from feedline.caches.store import NO_STORE
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    at_least,
    at_most,
    floor,
    load_f32x8,
    multiply_add,
    splat_f32,
    store,
    store_past_cache,
)
from feedline.core.memory import Record, copy_bytes, load_f32, prefetch
from feedline.core.planes import DONE, NEEDS_ROOM, Planes
from feedline.core.scratch import align, overflowed, reserve

_ROWS_AHEAD = 4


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


class _Down(NamedTuple):
    """What every output row of a sample has in common."""

    ring: _Ring
    channels: int
    width: int
    tones: int
    plane: int  # of the target
    rounded: bool
    clamped: bool
    levels: tuple[float, float]
    streams: bool  # whether the target is the output itself


@inline
def _blend(down: _Down, top: int, weights: int, taps: int, target: int) -> None:
    ring, tone, half = down.ring, down.tones, splat_f32(0.5 if down.rounded else 0.0)
    first, second, third = _ring_row(ring, top), _ring_row(ring, top + 1), _ring_row(ring, top + 2)
    first_weight, second_weight = splat_f32(load_f32(weights)), splat_f32(load_f32(weights + 4))
    third_weight = splat_f32(load_f32(weights + 8))
    for channel in range(down.channels):
        gain, bias, start = splat_f32(load_f32(tone + GAIN)), splat_f32(load_f32(tone + BIAS)), channel * ring.plane
        for at in range(start, start + 4 * down.width, 32):
            total = multiply_add(load_f32x8(first + at), first_weight, half)
            if taps > 1:
                total = multiply_add(load_f32x8(second + at), second_weight, total)
            if taps > 2:
                total = multiply_add(load_f32x8(third + at), third_weight, total)
            for tap in range(3, taps):
                weight = splat_f32(load_f32(weights + 4 * tap))
                total = multiply_add(load_f32x8(_ring_row(ring, top + tap) + at), weight, total)
            if down.rounded:
                total = floor(total)
            if down.clamped:
                total = at_most(at_least(total, down.levels[0]), down.levels[1])
            if down.streams:
                store_past_cache(target - start + at, multiply_add(total, gain, bias))
            else:
                store(target - start + at, multiply_add(total, gain, bias))
        tone, target = tone + TONE_BYTES, target + down.plane


@inline
def _blend_plainly(down: _Down, top: int, weights: int, taps: int, target: int) -> None:
    plain = _Down(down.ring, down.channels, down.width, down.tones, down.plane, True, False, down.levels, down.streams)
    _blend(plain, top, weights, taps, target)


@inline
def _filter_down(down: _Down, top: int, weights: int, taps: int, target: int) -> None:
    plain = down.rounded and not down.clamped
    if plain and taps == 1:  # constants let LLVM strip the usual cases bare
        _blend_plainly(down, top, weights, 1, target)
    elif plain and taps == 2:
        _blend_plainly(down, top, weights, 2, target)
    elif plain and taps == 3:
        _blend_plainly(down, top, weights, 3, target)
    else:
        _blend(down, top, weights, taps, target)


@inline
def _fill_line(job: Record, geometry: Record, line: _Line, channel: int, start: int) -> None:
    value = splat_f32(load_f32(job.tones + TONE_BYTES * channel + FILL))
    for x in range(start, geometry.columns.length, 8):
        store(line.start + channel * line.plane + 4 * x, value)


@routine
def _emit_line(style: Record, job: Record, geometry: Record, line: _Line, y: int) -> None:
    width, channels, item = geometry.columns.length, job.out_channels, item_size(style)
    if style.interleaved and channels == 3 and style.format == BYTES and style.limits[0] == 0:
        weave_bytes(line.start, line.plane, line.woven, width)
        copy_bytes(job.target + 3 * y * width, line.woven, 3 * width)
        return
    if style.interleaved and channels > 1:
        interleave(line.start, line.plane, channels, line.woven, width)
        emit(style, line.woven, job.target + item * y * width * channels, width * channels)
        return
    for channel in range(channels):
        emit(
            style,
            line.start + channel * line.plane,
            job.target + item * (channel * geometry.rows.length + y) * width,
            width,
        )


@routine
def paint_fill(style: Record, job: Record, geometry: Record, arena: Record) -> tuple[int, _Line]:
    """Write the rows that show no source pixel. The line is left full of fill, for `resample` to write over."""
    plane = align(4 * geometry.columns.length + 32)
    line = _Line(reserve(arena, plane * job.out_channels), plane, reserve(arena, plane * job.out_channels))
    if overflowed(arena):
        return NEEDS_ROOM, line
    for channel in range(job.out_channels):
        _fill_line(job, geometry, line, channel, 0)
    for y in range(geometry.rows.length):
        if geometry.columns.count == 0 or not 0 <= y - geometry.rows.before < geometry.rows.count:
            _emit_line(style, job, geometry, line, y)
    return DONE, line


@routine
def resample(
    style: Record,
    job: Record,
    geometry: Record,
    planes: Planes,
    channels: int,
    rows: Taps,
    columns: Taps,
    line: _Line,
    arena: Record,
) -> int:
    height, width, left = geometry.rows.count, geometry.columns.count, geometry.columns.before
    across = reserve_across(geometry.columns, columns, style.item, arena)
    distinct = channels if planes.plane != 0 else 1  # grey shown as colour is filtered across just once
    slots, plane = 1, align(4 * width + 32)
    while slots < rows.most:
        slots *= 2
    ring = _Ring(reserve(arena, slots * distinct * plane), slots - 1, distinct * plane, plane if distinct > 1 else 0)
    if overflowed(arena):
        return NEEDS_ROOM
    fill_across(across, columns, width)

    # Planar float32 with nothing beside the picture needs no line.
    whole_rows = (
        width == geometry.columns.length and channels == job.out_channels and (job.target | 4 * width) & 31 == 0
    )
    streams = whole_rows and style.streaming != 0 and style.format == FLOATS and not style.interleaved
    clamped = style.rounded != 0 and (overshoots(geometry.rows) or overshoots(geometry.columns))
    target_plane, levels = (
        4 * width * geometry.rows.length if streams else line.plane,
        (style.levels[0], style.levels[1]),
    )
    down = _Down(ring, channels, width, job.tones, target_plane, style.rounded != 0, clamped, levels, streams)
    if job.mixer != 0:  # the tone must wait for it
        down = _Down(ring, channels, width, unchanged_tones(), line.plane, down.rounded, clamped, levels, False)
    filtered, downwards, (first, last) = 0, geometry.rows.step == geometry.rows.direction, span(columns, width)
    for nth in range(height):
        y = nth if downwards else height - 1 - nth
        top, taps = start_of(rows, y), count_of(rows, y)
        for source_y in range(max(filtered, top), top + taps):
            source = planes.origin + source_y * planes.row
            for channel in range(distinct if style.decoded != NO_STORE else 0):  # cached pixels come from far away
                ahead = source + _ROWS_AHEAD * planes.row + channel * planes.plane
                for at in range(ahead + first & -64, ahead + last, 64):
                    prefetch(at)
            filter_across(across, source, planes.plane, distinct, _ring_row(ring, source_y), plane)
        filtered = max(filtered, top + taps)
        target = job.target + 4 * width * (geometry.rows.before + y) if streams else line.start + 4 * left
        _filter_down(down, top, weights_of(rows, y), taps, line.start + 4 * left if job.mixer != 0 else target)
        if job.mixer != 0:
            mix_row(style, job, line.start + 4 * left, line.plane, width, target, target_plane, streams)
        if not streams:
            for channel in range(channels if left + width < geometry.columns.length else 0):  # the last vector ran over
                _fill_line(job, geometry, line, channel, left + width)
            _emit_line(style, job, geometry, line, geometry.rows.before + y)
    return DONE

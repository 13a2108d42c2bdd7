"""The pixels that libjpeg gives for an image saved with 4:2:0 chroma and loaded again, without the entropy coding.

It works on a strip of 16 rows at a time, which stays in the cache. Upsampling a strip's last row needs the next strip's
chroma, so that row is carried over.

Bounds: reads and writes exactly the images' bytes. A scratch plane holds the carried row and one strip, and its rows
have `_ROW_PADDING` for whole blocks and vectors.
"""

import numpy as np
from numba import types

from feedline.backends.cpu.gather import Strided, gather
from feedline.backends.cpu.scatter import scatter
from feedline.codecs.jpeg.colour import Chroma, finish_rows
from feedline.codecs.jpeg.idct import pair_weights
from feedline.codecs.jpeg.quantising import STEPS_BYTES, quantise_blocks, scale_steps
from feedline.core.jit import inline, kernel, routine
from feedline.core.lanes import (
    Lanes,
    as_u8,
    constant,
    load_u8x16,
    multiply_add_pairs,
    pack_i16,
    splat_i16,
    store,
    to_i16,
    to_u8,
    zip_back_16,
    zip_front_16,
)
from feedline.core.memory import Record, copy_bytes, load_u8, record_reader, record_type, store_8
from feedline.core.planes import DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import align, arena_at, overflowed, reserve

RECOMPRESS = record_type(height=np.int64, width=np.int64, channels=np.int64, planar=np.int64, quality=np.int64)
_job_at = record_reader(RECOMPRESS)

_STRIP, _ROW_PADDING = 16, 40
WIDEST_UNSMOOTHED = 4
"""libjpeg repeats the chroma of pictures up to this wide, and interpolates that of wider ones."""

# libjpeg's 16-bit fractions, applied to green - red and green - blue: then each takes one multiply-add.
LUMA, CB, CR = (-19595, -7471), (11059, -32768), (-32768, 5329)
_LUMA, _CB, _CR = (pair_weights(*pair) for pair in (LUMA, CB, CR))
LUMA_ROUNDING, CHROMA_ROUNDING = 1 << 15, (128 << 16) + (1 << 15) - 1
_QUARTER_ROUNDING = constant(types.int32, [1, 2] * 4)


@inline
def _weighed(from_red: Lanes, from_blue: Lanes, weights: Lanes, rounding: int) -> Lanes:
    front = multiply_add_pairs(zip_front_16(from_red, from_blue), weights) + rounding >> 16
    return pack_i16(front, multiply_add_pairs(zip_back_16(from_red, from_blue), weights) + rounding >> 16)


@inline
def _to_ycbcr(at: int, plane: int) -> tuple[Lanes, Lanes, Lanes]:
    green = to_i16(load_u8x16(at + plane))
    from_red, from_blue = green - to_i16(load_u8x16(at)), green - to_i16(load_u8x16(at + 2 * plane))
    return (
        green + _weighed(from_red, from_blue, _LUMA(), LUMA_ROUNDING),
        _weighed(from_red, from_blue, _CB(), CHROMA_ROUNDING),
        _weighed(from_red, from_blue, _CR(), CHROMA_ROUNDING),
    )


@inline
def _downsample(upper: Lanes, lower: Lanes) -> Lanes:
    return to_u8(multiply_add_pairs(upper + lower, splat_i16(1)) + _QUARTER_ROUNDING() >> 2)


@routine
def _separate_chroma(planes: Planes, chroma: Planes, rows: Window) -> None:
    """Luma takes the place of red."""
    for y in range(rows.top, rows.bottom, 2):
        upper, target = planes.origin + y * planes.row, chroma.origin + y // 2 * chroma.row
        lower = upper + planes.row if y + 1 < rows.bottom else upper
        for x in range(0, rows.right, 16):
            above, below = _to_ycbcr(upper + x, planes.plane), _to_ycbcr(lower + x, planes.plane)
            store(upper + x, to_u8(above[0]))
            store(lower + x, to_u8(below[0]))
            store(target + x // 2, _downsample(above[1], below[1]))
            store(target + x // 2 + chroma.plane, _downsample(above[2], below[2]))


@inline
def _extend_right(planes: Planes, channels: int, rows: Window) -> None:
    for channel in range(channels):
        for y in range(rows.top, rows.bottom):
            end = planes.origin + channel * planes.plane + y * planes.row + rows.right
            store(end, as_u8(splat_i16(load_u8(end - 1) * 0x101)))


@routine
def _quantise_plane(start: int, stride: int, height: int, width: int, steps: int) -> None:
    for y in range(height, height + 7 & -8):
        copy_bytes(start + y * stride, start + (height - 1) * stride, stride)
    for y in range(0, height, 8):
        quantise_blocks(start + y * stride, stride, width, steps)


@inline
def _to_rgb(planes: Planes, chroma: Planes, rows: Window, height: int) -> None:
    factor = 2 if rows.right > WIDEST_UNSMOOTHED else 1
    for index in range(2 if factor == 1 else 0):
        for y in range(rows.top, rows.bottom):
            for x in range(rows.right):
                value = load_u8(chroma.origin + index * chroma.plane + y // 2 * chroma.row + x // 2)
                store_8(planes.origin + (index + 1) * planes.plane + y * planes.row + x, value)
    finish_rows(planes, Chroma(chroma, 8, factor, factor, (height + 1) // 2, (rows.right + 1) // 2), rows, rows.right)


@inline
def _packed(job: Record, origin: int) -> Strided:
    if job.planar:
        return Strided(origin, job.width, 1, job.height * job.width)
    return Strided(origin, job.width * job.channels, job.channels, 1)


@inline
def _reserve_strip(arena: Record, count: int, height: int, width: int) -> Planes:
    """Row -1 is the carried one."""
    row = align(width + _ROW_PADDING)
    return Planes(reserve(arena, count * (height + 1) * row) + row, row, (height + 1) * row)


@inline
def _placed_at(strip: Planes, top: int) -> Planes:
    return Planes(strip.origin - top * strip.row, strip.row, strip.plane)


@inline
def _carry(start: int, stride: int, height: int) -> None:
    copy_bytes(start - stride, start + (height - 1) * stride, stride)


@kernel
def recompress(address: int, source: int, target: int, arena_address: int) -> int:
    """`address` is a `RECOMPRESS`. The images are distinct packed uint8, RGB or grey."""
    job, arena = _job_at(address, 0), arena_at(arena_address, 0)
    height, width, channels, half_width = job.height, job.width, job.channels, (job.width + 1) // 2
    strip, chroma_strip = _reserve_strip(arena, channels, _STRIP, width), _reserve_strip(arena, 2, 8, half_width)
    luma_steps, chroma_steps = reserve(arena, STEPS_BYTES), reserve(arena, STEPS_BYTES)
    if overflowed(arena):
        return NEEDS_ROOM
    scale_steps(job.quality, False, luma_steps)
    scale_steps(job.quality, True, chroma_steps)
    for top in range(0, height, _STRIP):
        rows = Window(top, min(top + _STRIP, height), 0, width)
        ready = Window(max(top - 1, 0), height if rows.bottom == height else rows.bottom - 1, 0, width)
        planes, chroma = _placed_at(strip, top), _placed_at(chroma_strip, top // 2)
        gather(_packed(job, source), rows, channels, 1, planes)
        _extend_right(planes, channels, rows)
        if channels == 3:
            _separate_chroma(planes, chroma, rows)
        _quantise_plane(strip.origin, strip.row, rows.bottom - top, width, luma_steps)
        if channels == 3:
            cb, cr = chroma_strip.origin, chroma_strip.origin + chroma.plane
            for start in (cb, cr):
                _quantise_plane(start, chroma.row, (rows.bottom - top + 1) // 2, half_width, chroma_steps)
            _to_rgb(planes, chroma, ready, height)
            for start in (cb, cr):
                _carry(start, chroma.row, 8)
        scatter(planes, channels, ready, _packed(job, target))
        _carry(strip.origin, strip.row, _STRIP)
    return DONE

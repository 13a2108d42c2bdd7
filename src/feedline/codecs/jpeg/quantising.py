"""What libjpeg loses of a plane: its accurate forward DCT and quantising, handed straight to the inverse DCT.

Two blocks are taken at once, one in each half of a vector. Bounds: reads and writes 8 rows, in whole runs of 16 bytes.
"""

import numpy as np

from feedline.codecs.jpeg.coefficients import COLUMNS
from feedline.codecs.jpeg.idct import store_samples, weigh_pairs
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    as_i32,
    load_i16x16,
    load_u8x16,
    multiply_fraction,
    pack_i16,
    to_i16,
    zip_back_16,
    zip_back_32,
    zip_back_64,
    zip_front_16,
    zip_front_32,
    zip_front_64,
)
from feedline.core.memory import align_stack, load_u8, store_16, table

Block = tuple[Lanes, ...]
"""Eight vectors of int16."""

_RECIPROCALS = 256
STEPS_BYTES = 2 * _RECIPROCALS
"""A vector of quantiser steps for each row, then their reciprocals."""

# The JPEG standard's example tables, which libjpeg uses at quality 50.
_LUMA_STEPS = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_CHROMA_STEPS = np.pad(
    ((17, 18, 24, 47), (18, 21, 26, 66), (24, 26, 56, 99), (47, 66, 99, 99)), (0, 4), constant_values=99
)
STANDARD_STEPS = np.array([_LUMA_STEPS, _CHROMA_STEPS], np.uint8)
_STANDARD_STEPS = table(STANDARD_STEPS[..., COLUMNS])
ROW_SHIFT, COLUMN_SHIFT = 11, 15  # which leave the coefficients 8 times too large


@inline
def scaled_step(standard: int, quality: int) -> int:
    percent = 5000 // quality if quality < 50 else 200 - 2 * quality
    return min(max((standard * percent + 50) // 100, 1), 255)


@routine
def scale_steps(quality: int, is_chroma: bool, steps: int) -> None:
    for index in range(64):
        step = scaled_step(load_u8(_STANDARD_STEPS() + 64 * is_chroma + index), quality)
        reciprocal, first = 32767 // step, steps + 32 * (index >> 3) + 2 * (index & 7)
        for at in (first, first + 16):
            store_16(at, step)
            store_16(at + _RECIPROCALS, reciprocal)


@inline
def _transpose_four(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Block:
    """Each result holds two columns of these four rows."""
    ab, cd = as_i32(zip_front_16(a, b)), as_i32(zip_front_16(c, d))
    front = zip_front_32(ab, cd), zip_back_32(ab, cd)
    ab, cd = as_i32(zip_back_16(a, b)), as_i32(zip_back_16(c, d))
    return front[0], front[1], zip_front_32(ab, cd), zip_back_32(ab, cd)


@inline
def _join(top: Lanes, bottom: Lanes) -> Block:
    return as_i16(zip_front_64(top, bottom)), as_i16(zip_back_64(top, bottom))


@inline
def _transpose(x: Block) -> Block:
    a, b = _transpose_four(x[0], x[1], x[2], x[3]), _transpose_four(x[4], x[5], x[6], x[7])
    return _join(a[0], b[0]) + _join(a[1], b[1]) + _join(a[2], b[2]) + _join(a[3], b[3])


@inline
def _descale(front: Lanes, back: Lanes, shift: int) -> Lanes:
    half = 1 << shift - 1
    return pack_i16(front + half >> shift, back + half >> shift)


@inline
def _transform(x: Block, shift: int) -> Block:
    """One dimension: from eight samples to eight frequencies."""
    s0, s1, s2, s3 = x[0] + x[7], x[1] + x[6], x[2] + x[5], x[3] + x[4]
    d0, d1, d2, d3 = x[0] - x[7], x[1] - x[6], x[2] - x[5], x[3] - x[4]
    e0, e1, e2, e3 = s0 + s3, s1 + s2, s0 - s3, s1 - s2
    a = weigh_pairs(zip_front_16(e0, e1), zip_front_16(e2, e3), zip_front_16(d0, d1), zip_front_16(d2, d3))
    b = weigh_pairs(zip_back_16(e0, e1), zip_back_16(e2, e3), zip_back_16(d0, d1), zip_back_16(d2, d3))
    return (
        _descale(a[0], b[0], shift),
        _descale(a[4], b[4], shift),
        _descale(a[1], b[1], shift),
        _descale(a[5], b[5], shift),
        _descale(a[2], b[2], shift),
        _descale(a[6], b[6], shift),
        _descale(a[3], b[3], shift),
        _descale(a[7], b[7], shift),
    )


@inline
def _round_to_step(block: Block, row: int, steps: int) -> Lanes:
    """Halves round away from zero. The reciprocal finds the right multiple or the one above it."""
    step = load_i16x16(steps + 32 * row)
    raised = block[row] + (block[row] >> 15) + (step << 2) >> 3
    multiple = multiply_fraction(raised, load_i16x16(steps + _RECIPROCALS + 32 * row)) * step
    return multiple - (raised - multiple >> 15 & step)


@inline
def _quantise_rows(block: Block, first: int, second: int, steps: int) -> Block:
    a, b = _round_to_step(block, first, steps), _round_to_step(block, second, steps)
    return zip_front_16(a, b), zip_back_16(a, b)


@inline
def _two_rows(at: int, stride: int) -> Block:
    return to_i16(load_u8x16(at)) - 128, to_i16(load_u8x16(at + stride)) - 128


@routine
def quantise_blocks(start: int, stride: int, width: int, steps: int) -> None:
    """Change a row of blocks where it lies."""
    align_stack()
    for at in range(start, start + width, 16):
        top = _two_rows(at, stride) + _two_rows(at + 2 * stride, stride)
        bottom = _two_rows(at + 4 * stride, stride) + _two_rows(at + 6 * stride, stride)
        u = _transform(_transpose(top + bottom), ROW_SHIFT)
        v = _transform(_transpose((u[0], u[2], u[1], u[3], u[4], u[6], u[5], u[7])), COLUMN_SHIFT)  # as in `COLUMNS`
        a, b = _quantise_rows(v, 0, 4, steps), _quantise_rows(v, 2, 6, steps)
        c, d = _quantise_rows(v, 1, 3, steps), _quantise_rows(v, 5, 7, steps)
        store_samples((a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1]), at, stride)

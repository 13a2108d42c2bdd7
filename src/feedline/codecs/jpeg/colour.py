"""libjpeg's "fancy" chroma upsampling and its YCbCr to RGB conversion, a row at a time.

Bounds: rows are read and written in whole vectors, up to 33 bytes past `count` and one byte before the start.
The decoder pads its rows for that.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.idct import pair_weights
from feedline.core.jit import inline, routine
from feedline.core.lanes import (
    Lanes,
    as_i16,
    load_u8x16,
    load_u8x32,
    multiply_add_pairs,
    multiply_fraction,
    pack_i16,
    pack_u8,
    splat_i16,
    store,
    to_i16,
    to_u8,
    zip_back_8,
    zip_back_16,
    zip_front_8,
    zip_front_16,
)
from feedline.core.memory import load_u8, store_8
from feedline.core.planes import Planes, Window

# For every chroma value these round exactly as libjpeg's 16-bit fractions do, less a whole number.
RED_FROM_CR, BLUE_FROM_CB = 13173, -7471  # 1.402 - 1, 1.772 - 2
GREEN_FROM_CB, GREEN_FROM_CR = -22554, 18734  # -0.344, -0.714 + 1
_GREEN_FROM_BOTH = pair_weights(GREEN_FROM_CB, GREEN_FROM_CR)


class Chroma(NamedTuple):
    """The two chroma planes before upsampling, and their size in the whole picture."""

    planes: Planes
    side: int  # of a decoded block
    across: int  # how many times they are to be upsampled
    down: int
    height: int
    width: int


@inline
def biases_across(doubled_down: bool) -> tuple[int, int]:
    """The sixteenths that are added to even and to odd pixels before rounding down."""
    return (8, 7) if doubled_down else (4, 8)


@inline
def nearest_two(pixel: int, factor: int, last: int) -> tuple[int, int]:
    """The chroma samples that a row or a column is blended from: one and the same, unless `factor` is 2."""
    near = pixel >> factor - 1
    return near, min(max(near + 2 * (pixel & 1) - 1, 0), last) if factor == 2 else near


@inline
def _blend_rows(near: int, far: int) -> Lanes:
    return to_i16(load_u8x16(near)) * 3 + to_i16(load_u8x16(far))


@routine
def _double_across(near: int, far: int, target: int, count: int, doubled_down: bool) -> None:
    """Upsample a row to `count` pixels. `far` is the next nearest row, or `near` itself unless `doubled_down`."""
    even_bias, odd_bias = biases_across(doubled_down)
    for x in range(0, (count + 1) // 2, 16):
        centre = _blend_rows(near + x, far + x) * 3
        even = centre + _blend_rows(near + x - 1, far + x - 1) + even_bias >> 4
        odd = centre + _blend_rows(near + x + 1, far + x + 1) + odd_bias >> 4
        store(target + 2 * x, even | odd << 8)


@routine
def _blend_down(near: int, far: int, target: int, count: int, bias: int) -> None:
    for x in range(0, count, 16):
        store(target + x, to_u8(_blend_rows(near + x, far + x) + bias >> 2))


@inline
def _to_rgb(luma: Lanes, cb: Lanes, cr: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    luma, cb, cr = as_i16(luma), as_i16(cb) - 128, as_i16(cr) - 128
    front = multiply_add_pairs(zip_front_16(cb, cr), _GREEN_FROM_BOTH()) + 32768 >> 16
    back = multiply_add_pairs(zip_back_16(cb, cr), _GREEN_FROM_BOTH()) + 32768 >> 16
    return (
        luma + cr + multiply_fraction(cr, splat_i16(RED_FROM_CR)),
        luma - cr + pack_i16(front, back),
        luma + cb + cb + multiply_fraction(cb, splat_i16(BLUE_FROM_CB)),
    )


@routine
def _convert_row(row: int, plane: int, count: int) -> None:
    """Turn Y, Cb and Cr into R, G and B where they lie."""
    for at in range(row, row + count, 32):
        luma, cb, cr = load_u8x32(at), load_u8x32(at + plane), load_u8x32(at + 2 * plane)
        zero = luma ^ luma
        front = _to_rgb(zip_front_8(luma, zero), zip_front_8(cb, zero), zip_front_8(cr, zero))
        back = _to_rgb(zip_back_8(luma, zero), zip_back_8(cb, zero), zip_back_8(cr, zero))
        store(at, pack_u8(front[0], back[0]))
        store(at + plane, pack_u8(front[1], back[1]))
        store(at + 2 * plane, pack_u8(front[2], back[2]))


@routine
def finish_rows(planes: Planes, chroma: Chroma, rows: Window, width: int) -> None:
    """Upsample and convert these rows of a picture `width` wide."""
    left = rows.left & -chroma.across
    for y in range(rows.top, rows.bottom):
        target = planes.origin + y * planes.row + left
        near_y, far_y = nearest_two(y, chroma.down, chroma.height - 1)
        for index in range(2 if chroma.across * chroma.down > 1 else 0):
            start, upsampled = chroma.planes.origin + index * chroma.planes.plane, target + (index + 1) * planes.plane
            near, far = start + near_y * chroma.planes.row, start + far_y * chroma.planes.row
            if chroma.across == 1:
                _blend_down(near + left, far + left, upsampled, rows.right - left, 1 + (y & 1))
                continue
            for source in (near, far):  # at the picture's edges the outermost sample stands in for its neighbour
                if left == 0:
                    store_8(source - 1, load_u8(source))
                if rows.right == width:
                    store_8(source + chroma.width, load_u8(source + chroma.width - 1))
            _double_across(near + left // 2, far + left // 2, upsampled, rows.right - left, chroma.down == 2)
        _convert_row(target, planes.plane, rows.right - left)

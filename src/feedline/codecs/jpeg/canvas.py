"""The planes that a JPEG's blocks are transformed into.

Bounds: they cover the window's MCUs, one spare MCU for the inverse DCT's pairs, and `_ROW_PADDING`.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.coefficients import BLOCK_BYTES, QUANTISER_BYTES
from feedline.codecs.jpeg.colour import Chroma
from feedline.codecs.jpeg.header import ceil_div, count_mcus
from feedline.codecs.jpeg.idct import inverse_dct
from feedline.codecs.jpeg.reduced_idct import reduced_inverse_dct
from feedline.core.jit import inline
from feedline.core.memory import Record
from feedline.core.planes import Planes, Window
from feedline.core.scratch import align, reserve

_ROW_PADDING = 40


class Canvas(NamedTuple):
    planes: Planes
    side: int  # of a decoded luma block
    chroma: Chroma
    mcus: Window


@inline
def _transform_pair(left: int, right: int, quantiser: int, target: int, stride: int, side: int) -> bool:
    if side == 8:
        return inverse_dct(left, right, quantiser, target, stride)
    reduced_inverse_dct(left, right, quantiser, target, stride, side)
    return True


@inline
def transform_mcus(
    header: Record, block: int, mcu_bytes: int, quantiser: int, row: int, column: int, canvas: Canvas
) -> bool:
    """Pairs are neighbours in the picture: of one MCU where it is two blocks across, and otherwise one of each."""
    (planes, side, chroma, _), luma, plausible = canvas, header.components[0], True
    across, neighbour = luma.across, BLOCK_BYTES if luma.across == 2 else mcu_bytes
    for down in range(luma.down):
        target = planes.origin + side * ((row * luma.down + down) * planes.row + column * across)
        for mcu in range(across):
            left = block + mcu * mcu_bytes
            plausible &= _transform_pair(left, left + neighbour, quantiser, target + 2 * side * mcu, planes.row, side)
        block += BLOCK_BYTES * across
    target = chroma.planes.origin + chroma.side * (row * chroma.planes.row + column)
    for _ in range(1, header.channels):
        quantiser += QUANTISER_BYTES
        plausible &= _transform_pair(block, block + mcu_bytes, quantiser, target, chroma.planes.row, chroma.side)
        block, target = block + BLOCK_BYTES, target + chroma.planes.plane
    return plausible


@inline
def _reserve_planes(arena: Record, count: int, mcus: Window, mcu_height: int, mcu_width: int) -> Planes:
    row = align((mcus.right - mcus.left + 1) * mcu_width + _ROW_PADDING)
    plane = row * (mcus.bottom - mcus.top) * mcu_height
    return Planes(reserve(arena, count * plane) - mcus.top * mcu_height * row - mcus.left * mcu_width, row, plane)


@inline
def mcus_under(header: Record, window: Window, side: int, down: int, across: int) -> Window:
    """With one more pixel on each side along which chroma is upsampled: `down` or `across` is then 2."""
    mcu_height, mcu_width = side * header.components[0].down, side * header.components[0].across
    mcus_down, mcus_across = count_mcus(header)
    return Window(
        max(window.top - down + 1, 0) // mcu_height,
        min(ceil_div(window.bottom + down - 1, mcu_height), mcus_down),
        max(window.left - across + 1, 0) // mcu_width,
        min(ceil_div(window.right + across - 1, mcu_width), mcus_across),
    )


@inline
def reserve_canvas(header: Record, window: Window, reduction: int, arena: Record) -> Canvas:
    luma, side = header.components[0], 8 // reduction
    mcu_height, mcu_width = side * luma.down, side * luma.across
    # Reduced 4:2:0 needs no upsampling: its chroma is just reduced less.
    chroma_side = 2 * side if reduction > 1 and luma.across == 2 and luma.down == 2 else side
    across, down = mcu_width // chroma_side, mcu_height // chroma_side
    mcus = mcus_under(header, window, side, down, across)
    planes = _reserve_planes(arena, header.channels, mcus, mcu_height, mcu_width)
    chroma_planes = Planes(planes.origin + planes.plane, planes.row, planes.plane)
    if across * down > 1:
        chroma_planes = _reserve_planes(arena, 2, mcus, chroma_side, chroma_side)
    height, width = ceil_div(header.height, reduction * down), ceil_div(header.width, reduction * across)
    return Canvas(planes, side, Chroma(chroma_planes, chroma_side, across, down, height, width), mcus)

"""Decode a window of a baseline JPEG into planes.

Without seek points the whole scan is walked, so that damage is found whichever window is asked for. Seek points are
recorded only by a walk that found none.

Bounds: every region is reserved here from the header's sizes. The planes cover the window's MCUs, one spare MCU for
the inverse DCT's pairs, and `_ROW_PADDING`.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.colour import blend_down, convert_row, double_across
from feedline.codecs.jpeg.entropy import NEVER, SCAN, SeekPoints, jump_towards, read_mcus, scan_at, skip_mcus, start_scan
from feedline.codecs.jpeg.huffman import ac_table, build_table, dc_table, index_shift
from feedline.codecs.jpeg.idct import PAIR_BYTES, SECOND_BLOCK, full_slots, inverse_dct, spread_quantiser
from feedline.codecs.jpeg.reduced_idct import reduced_inverse_dct, reduced_slots
from feedline.codecs.jpeg.stream import BAD_MARKER, PADDING, unstuff
from feedline.core.jit import inline, routine
from feedline.core.memory import Record, clear_bytes, load_u8, store_8
from feedline.core.planes import CUT_SHORT, DAMAGED, DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import align, overflowed, reserve

_SCAN_BYTES = SCAN.itemsize
_MOST_PAIRS = 6
_ROW_PADDING = 40
_SMALL_SCAN_BYTES = 6000


class _Chroma(NamedTuple):
    """The two chroma planes before upsampling, and their size in the whole picture."""

    planes: Planes
    side: int  # of a decoded block
    across: int  # how many times they are to be upsampled
    down: int
    height: int
    width: int


@inline
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@inline
def count_mcus(header: Record) -> tuple[int, int]:
    luma = header.components[0]
    return ceil_div(header.height, 8 * luma.down), ceil_div(header.width, 8 * luma.across)


@routine
def _prepare_blocks(data: int, size: int, header: Record, scan: Record, pairs: int, sides: tuple[int, int], kept: int) -> bool:
    """Give each block of two MCUs its tables and its place. Quantisers follow the `pairs`."""
    luma = header.components[0]
    luma_blocks = luma.across * luma.down
    scan.blocks_per_mcu = luma_blocks + header.channels - 1
    clear_bytes(pairs, PAIR_BYTES * scan.blocks_per_mcu)
    dc = ac = 0
    for index in range(header.channels):
        component, previous = header.components[index], header.components[max(index - 1, 0)]
        if index == 0 or component.dc_codes != previous.dc_codes or component.ac_codes != previous.ac_codes:
            dc, ac, small = dc_table(kept, index), ac_table(kept, index), size - header.scan < _SMALL_SCAN_BYTES
            for is_dc in (True, False):
                codes = data + (component.dc_codes if is_dc else component.ac_codes)
                if not build_table(codes, dc if is_dc else ac, is_dc, small, kept):
                    return False
        slots = full_slots() if sides[min(index, 1)] == 8 else reduced_slots()
        spread_quantiser(data + component.quantiser, slots, pairs + PAIR_BYTES * (_MOST_PAIRS + index))
        first = 0 if index == 0 else luma_blocks + index - 1
        for mcu in range(2):
            for number in range(component.across * component.down):
                block = scan.blocks[mcu * scan.blocks_per_mcu + first + number]
                block.dc_table, block.ac_table, block.shift = dc, ac, index_shift(ac)
                block.slots, block.component = slots, index
                # Pairs are neighbours in a row of blocks, and are numbered along those rows.
                place = number + (mcu + number // component.across) * component.across
                block.target = pairs + PAIR_BYTES * (first + place // 2) + SECOND_BLOCK * (place % 2)
    return True


@inline
def _transform_pair(pair: int, quantiser: int, target: int, stride: int, side: int) -> bool:
    if side == 8:
        return inverse_dct(pair, quantiser, target, stride)
    reduced_inverse_dct(pair, quantiser, target, stride, side)
    return True


@inline
def _transform_mcus(header: Record, pairs: int, row: int, column: int, planes: Planes, side: int, chroma: _Chroma) -> bool:
    luma, pair, quantiser, plausible = header.components[0], pairs, pairs + PAIR_BYTES * _MOST_PAIRS, True
    for down in range(luma.down):
        target = planes.origin + side * ((row * luma.down + down) * planes.row + column * luma.across)
        for across in range(luma.across):
            plausible &= _transform_pair(pair, quantiser, target + 2 * side * across, planes.row, side)
            pair += PAIR_BYTES
    target = chroma.planes.origin + chroma.side * (row * chroma.planes.row + column)
    for index in range(1, header.channels):
        plausible &= _transform_pair(pair, quantiser + PAIR_BYTES * index, target, chroma.planes.row, chroma.side)
        pair, target = pair + PAIR_BYTES, target + chroma.planes.plane
    return plausible


@routine
def _finish_rows(planes: Planes, chroma: _Chroma, rows: Window, width: int) -> None:
    left = rows.left & -chroma.across
    for y in range(rows.top, rows.bottom):
        target = planes.origin + y * planes.row + left
        near_y = y >> chroma.down - 1
        far_y = min(max(near_y + 2 * (y & 1) - 1, 0), chroma.height - 1) if chroma.down == 2 else near_y
        for index in range(2 if chroma.across * chroma.down > 1 else 0):
            start, upsampled = chroma.planes.origin + index * chroma.planes.plane, target + (index + 1) * planes.plane
            near, far = start + near_y * chroma.planes.row, start + far_y * chroma.planes.row
            if chroma.across == 1:
                blend_down(near + left, far + left, upsampled, rows.right - left, 1 + (y & 1))
                continue
            for source in (near, far):  # at the picture's edges the outermost sample stands in for its neighbour
                if left == 0:
                    store_8(source - 1, load_u8(source))
                if rows.right == width:
                    store_8(source + chroma.width, load_u8(source + chroma.width - 1))
            double_across(near + left // 2, far + left // 2, upsampled, rows.right - left, chroma.down == 2)
        convert_row(target, planes.plane, rows.right - left)


@inline
def _reserve_planes(arena: Record, count: int, mcus: Window, mcu_height: int, mcu_width: int) -> Planes:
    row = align((mcus.right - mcus.left + 1) * mcu_width + _ROW_PADDING)
    plane = row * (mcus.bottom - mcus.top) * mcu_height
    return Planes(reserve(arena, count * plane) - mcus.top * mcu_height * row - mcus.left * mcu_width, row, plane)


@inline
def _failure(scan: Record, header: Record) -> int:
    """Pillow would paint missing rows grey. Less than a row is missing after most other damage too."""
    down, across = count_mcus(header)
    return CUT_SHORT if scan.position > scan.end and scan.mcu <= (down - 1) * across else DAMAGED


@routine
def decode(
    data: int, size: int, header: Record, window: Window, reduction: int, points: SeekPoints, arena: Record
) -> tuple[int, Planes]:
    """Decode a `window` of the picture, as it is when made `reduction` (1, 2, 4 or 8) times smaller."""
    luma, side = header.components[0], 8 // reduction
    height, width = ceil_div(header.height, reduction), ceil_div(header.width, reduction)
    mcu_height, mcu_width = side * luma.down, side * luma.across
    mcus_down, mcus_across = count_mcus(header)
    # Reduced 4:2:0 needs no upsampling: its chroma is just reduced less.
    chroma_side = 2 * side if reduction > 1 and luma.across == 2 and luma.down == 2 else side
    across, down = mcu_width // chroma_side, mcu_height // chroma_side
    mcus = Window(  # upsampling looks one pixel further
        max(window.top - down + 1, 0) // mcu_height,
        min(ceil_div(window.bottom + down - 1, mcu_height), mcus_down),
        max(window.left - across + 1, 0) // mcu_width,
        min(ceil_div(window.right + across - 1, mcu_width), mcus_across),
    )
    planes = _reserve_planes(arena, header.channels, mcus, mcu_height, mcu_width)
    chroma_planes = Planes(planes.origin + planes.plane, planes.row, planes.plane)
    if across * down > 1:
        chroma_planes = _reserve_planes(arena, 2, mcus, chroma_side, chroma_side)
    chroma = _Chroma(chroma_planes, chroma_side, across, down, ceil_div(height, down), ceil_div(width, across))
    restart_interval = header.restart_interval if header.restart_interval > 0 else NEVER
    most_segments = ceil_div(mcus_down * mcus_across, restart_interval)
    stream, segment_ends = reserve(arena, size - header.scan + PADDING), reserve(arena, 4 * most_segments)
    pairs, state = reserve(arena, PAIR_BYTES * (_MOST_PAIRS + 3)), reserve(arena, _SCAN_BYTES)
    if overflowed(arena):
        return NEEDS_ROOM, planes

    scan = scan_at(state, 0)
    scan.segments = unstuff(data + header.scan, data + size, stream, segment_ends, most_segments)
    if scan.segments == BAD_MARKER or not _prepare_blocks(data, size, header, scan, pairs, (side, chroma_side), arena.kept):
        return DAMAGED, planes
    start_scan(scan, stream, segment_ends, restart_interval, points)

    plausible, finished = True, window.top
    for row in range(mcus.top, mcus.bottom):
        first = row * mcus_across + mcus.left
        if points.known:
            jump_towards(scan, first)
        if not skip_mcus(scan, first - scan.mcu):
            return _failure(scan, header), planes
        for column in range(mcus.left, mcus.right, 2):
            if not read_mcus(scan, min(2, mcus.right - column)):
                return _failure(scan, header), planes
            plausible &= _transform_mcus(header, pairs, row, column, planes, side, chroma)
        ready = window.bottom if row + 1 == mcus.bottom else min((row + 1) * mcu_height - down + 1, window.bottom)
        if header.channels == 3 and ready > finished:
            _finish_rows(planes, chroma, Window(finished, ready, window.left, window.right), width)
            finished = ready
    if not points.known and not skip_mcus(scan, mcus_down * mcus_across - scan.mcu):
        return _failure(scan, header), planes
    return (DONE if plausible else DAMAGED), planes

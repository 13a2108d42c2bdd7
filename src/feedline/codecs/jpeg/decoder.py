"""Decode a window of a baseline JPEG into planes, each reader taking a row of MCUs from a seek point.

Without stored seek points the whole scan is surveyed first, so damage is found whichever window is asked for.

Bounds: every region is reserved here from the header's sizes. The planes cover the window's MCUs, one spare MCU for
the inverse DCT's pairs, and `_ROW_PADDING`. A reader's position is checked whenever its buffer is full.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.coefficients import BLOCK_BYTES, QUANTISER_BYTES, clear_block
from feedline.codecs.jpeg.colour import Chroma, finish_rows
from feedline.codecs.jpeg.huffman import BLOCK
from feedline.codecs.jpeg.idct import inverse_dct
from feedline.codecs.jpeg.readers import (
    COEFFICIENT_BYTES,
    NEVER,
    QUANTISERS,
    READERS,
    SCAN_BYTES,
    START,
    coefficient_at,
    make_idle,
    read,
    scan_at,
    step_slowly,
)
from feedline.codecs.jpeg.reduced_idct import reduced_inverse_dct
from feedline.codecs.jpeg.scan import ceil_div, count_mcus, open_scan
from feedline.codecs.jpeg.stream import PADDING
from feedline.codecs.jpeg.survey import POINT_BYTES, reserve_notes, segment_end, survey
from feedline.core.jit import inline, routine
from feedline.core.memory import Record, clear_bytes, load_i16, load_u32, store_16
from feedline.core.planes import DAMAGED, DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import align, overflowed, reserve

_ROW_PADDING = 40


class SeekPoints(NamedTuple):
    address: int
    interval: int  # in MCUs; 0 means that they are yet to be found, and that there is room for one at each MCU


class _Canvas(NamedTuple):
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
def _transform_mcus(
    header: Record, block: int, mcu_bytes: int, quantiser: int, row: int, column: int, canvas: _Canvas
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
def _aim(scan: Record, reader: Record, mcus: Window) -> None:
    """Set a reader's limit: a full buffer, unless the window's edge or a restart comes first."""
    if reader.column == reader.restart:
        segment = (reader.row * scan.mcus_across + reader.column) // scan.restart_interval
        reader.position = segment_end(scan, min(segment, scan.segments) - 1)
        reader.restart += scan.restart_interval
        for component in range(3):
            reader.predictors[component] = 0
    stop = min(mcus.left if reader.column < mcus.left else mcus.right, reader.restart)
    reader.mcus = min(scan.mcus_per_group, stop - reader.column)
    reader.state, reader.limit = START, START + BLOCK * scan.blocks_per_mcu * reader.mcus


@routine
def _start_row(address: int, reader: Record, row: int, points: SeekPoints, mcus: Window) -> None:
    if row >= mcus.bottom:
        make_idle(address, reader)
        return
    scan = scan_at(address, 0)
    row_start = row * scan.mcus_across
    number = (row_start + mcus.left) // points.interval
    point, mcu = points.address + POINT_BYTES * number, number * points.interval
    reader.row, reader.column, reader.position = row, mcu - row_start, min(scan.start + load_u32(point), scan.end)
    reader.restart = (mcu // scan.restart_interval + 1) * scan.restart_interval - row_start
    for component in range(3):
        reader.predictors[component] = load_i16(point + 4 + 2 * component)
    _aim(scan, reader, mcus)


@inline
def _predict(block: int, predictor: int) -> int:
    predictor += load_i16(block)
    store_16(block, predictor)
    return predictor


@inline
def _add_predictors(reader: Record, first: int, mcus: int, blocks: int) -> None:
    luma, cb, cr = reader.predictors[0], reader.predictors[1], reader.predictors[2]
    for mcu in range(first, first + mcus * blocks * BLOCK_BYTES, blocks * BLOCK_BYTES):
        for block in range(max(blocks - 2, 1)):
            luma = _predict(mcu + BLOCK_BYTES * block, luma)
        if blocks > 1:
            cb, cr = _predict(mcu + BLOCK_BYTES * (blocks - 2), cb), _predict(mcu + BLOCK_BYTES * (blocks - 1), cr)
    reader.predictors[0], reader.predictors[1], reader.predictors[2] = luma, cb, cr


@routine
def _read_window(address: int, header: Record, points: SeekPoints, canvas: _Canvas, window: Window, width: int) -> int:
    scan, mcus, chroma = scan_at(address, 0), canvas.mcus, canvas.chroma
    mcu_height = canvas.side * header.components[0].down
    for index in range(READERS):
        clear_bytes(coefficient_at(address, index, 0), COEFFICIENT_BYTES)
        _start_row(address, scan.readers[index], mcus.top + index, points, mcus)
    next_row, finished, plausible = mcus.top + READERS, window.top, True
    while True:
        index = read(address)
        reader, coefficients = scan.readers[index], coefficient_at(address, index, START)
        if reader.state < reader.limit:
            reader.position, reader.state, value = step_slowly(address, reader.position, reader.state)
            if value != 0:
                store_16(coefficient_at(address, index, reader.state - 1), value)
            if reader.state < reader.limit:
                continue
        if reader.position > scan.end or reader.state != reader.limit:
            return DAMAGED
        count, mcu_bytes = reader.mcus, BLOCK_BYTES * scan.blocks_per_mcu
        _add_predictors(reader, coefficients, count, scan.blocks_per_mcu)
        if reader.column < mcus.left:
            for block in range(coefficients, coefficients + count * mcu_bytes, BLOCK_BYTES):
                clear_block(block)
        else:
            for mcu in range(0, count, 2):
                first, column = coefficients + mcu * mcu_bytes, reader.column + mcu
                plausible &= _transform_mcus(header, first, mcu_bytes, address + QUANTISERS, reader.row, column, canvas)
        reader.column += count
        if reader.column < mcus.right:
            _aim(scan, reader, mcus)
            continue

        _start_row(address, reader, next_row, points, mcus)
        next_row, oldest = next_row + 1, NEVER
        for other in range(READERS):
            oldest = min(oldest, scan.readers[other].row)
        ready = window.bottom if oldest == NEVER else min(oldest * mcu_height - chroma.down + 1, window.bottom)
        if header.channels == 3 and ready > finished:
            finish_rows(canvas.planes, chroma, Window(finished, ready, window.left, window.right), width)
            finished = ready
        if oldest == NEVER:
            return DONE if plausible else DAMAGED


@inline
def _reserve_planes(arena: Record, count: int, mcus: Window, mcu_height: int, mcu_width: int) -> Planes:
    row = align((mcus.right - mcus.left + 1) * mcu_width + _ROW_PADDING)
    plane = row * (mcus.bottom - mcus.top) * mcu_height
    return Planes(reserve(arena, count * plane) - mcus.top * mcu_height * row - mcus.left * mcu_width, row, plane)


@inline
def _reserve_canvas(header: Record, window: Window, reduction: int, arena: Record) -> _Canvas:
    luma, side = header.components[0], 8 // reduction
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
    height, width = ceil_div(header.height, reduction * down), ceil_div(header.width, reduction * across)
    return _Canvas(planes, side, Chroma(chroma_planes, chroma_side, across, down, height, width), mcus)


@routine
def decode(
    data: int, size: int, header: Record, window: Window, reduction: int, points: SeekPoints, arena: Record
) -> tuple[int, Planes]:
    """Decode a `window` of the picture, as it is when made `reduction` (1, 2, 4 or 8) times smaller."""
    canvas, (down, across), luma = (
        _reserve_canvas(header, window, reduction, arena),
        count_mcus(header),
        header.components[0],
    )
    most_segments = ceil_div(down * across, header.restart_interval) if header.restart_interval > 0 else 1
    blocks, scan_bytes = down * across * (luma.across * luma.down + header.channels - 1), size - header.scan
    notes = reserve_notes(scan_bytes if points.interval == 0 else 0, blocks, most_segments, arena)
    stream, segment_ends = reserve(arena, scan_bytes + PADDING), reserve(arena, 4 * most_segments)
    scan = reserve(arena, SCAN_BYTES)
    if overflowed(arena):
        return NEEDS_ROOM, canvas.planes
    if not open_scan(scan, data, size, header, stream, segment_ends, most_segments, notes.piece_count > 0, arena.kept):
        return DAMAGED, canvas.planes
    status = survey(scan, notes, points.address) if points.interval == 0 else DONE
    if status == DONE:
        known = SeekPoints(points.address, max(points.interval, 1))
        status = _read_window(scan, header, known, canvas, window, ceil_div(header.width, reduction))
    return status, canvas.planes

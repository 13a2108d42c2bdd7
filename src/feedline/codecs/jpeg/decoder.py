"""Decode a window of a baseline JPEG into planes, each reader taking a row of MCUs from a seek point.

Without stored seek points the whole scan is surveyed first, so damage is found whichever window is asked for.

Bounds: every region is reserved here from the header's sizes. A reader's position is checked whenever its buffer is
full.
"""

from typing import NamedTuple

from feedline.codecs.jpeg.canvas import Canvas, reserve_canvas, transform_mcus
from feedline.codecs.jpeg.coefficients import BLOCK_BYTES, clear_block
from feedline.codecs.jpeg.colour import finish_rows
from feedline.codecs.jpeg.header import blocks_per_mcu, ceil_div, count_mcus
from feedline.codecs.jpeg.huffman import BLOCK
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
from feedline.codecs.jpeg.scan import open_bits, open_tables
from feedline.codecs.jpeg.stream import PADDING
from feedline.codecs.jpeg.survey import POINT_BYTES, reserve_notes, segment_end, survey
from feedline.core.jit import inline, routine
from feedline.core.memory import Record, clear_bytes, load_i16, load_u32, store_16
from feedline.core.planes import DAMAGED, DONE, NEEDS_ROOM, Planes, Window
from feedline.core.scratch import overflowed, reserve


class SeekPoints(NamedTuple):
    address: int
    interval: int  # in MCUs; 0 means that they are yet to be found, and that there is room for one at each MCU


@inline
def position_of(scan: Record, point: int) -> int:
    return min(scan.start + load_u32(point), scan.end)


@inline
def predictor_of(point: int, component: int) -> int:
    return load_i16(point + 4 + 2 * component)


@inline
def restart_position(scan: Record, mcu: int) -> int:
    """Of an MCU that follows a restart marker."""
    return segment_end(scan, min(mcu // scan.restart_interval, scan.segments) - 1)


@inline
def _aim(scan: Record, reader: Record, mcus: Window) -> None:
    """Set a reader's limit: a full buffer, unless the window's edge or a restart comes first."""
    if reader.column == reader.restart:
        reader.position = restart_position(scan, reader.row * scan.mcus_across + reader.column)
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
    reader.row, reader.column, reader.position = row, mcu - row_start, position_of(scan, point)
    reader.restart = (mcu // scan.restart_interval + 1) * scan.restart_interval - row_start
    for component in range(3):
        reader.predictors[component] = predictor_of(point, component)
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
def _read_window(address: int, header: Record, points: SeekPoints, canvas: Canvas, window: Window, width: int) -> int:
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
                plausible &= transform_mcus(header, first, mcu_bytes, address + QUANTISERS, reader.row, column, canvas)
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
def open_scan(
    data: int, size: int, header: Record, points: SeekPoints, to_read: bool, arena: Record
) -> tuple[int, int]:
    """Returns a status and a `SCAN`, which has tables if it is `to_read`. Finds the points if they are not known."""
    (down, across), surveys = count_mcus(header), points.interval == 0
    most_segments = ceil_div(down * across, header.restart_interval) if header.restart_interval > 0 else 1
    blocks, scan_bytes = down * across * blocks_per_mcu(header), size - header.scan
    notes = reserve_notes(scan_bytes if surveys else 0, blocks, most_segments, arena)
    stream, segment_ends = reserve(arena, scan_bytes + PADDING), reserve(arena, 4 * most_segments)
    scan = reserve(arena, SCAN_BYTES)
    if overflowed(arena):
        return NEEDS_ROOM, scan
    if not open_bits(scan_at(scan, 0), data, size, header, stream, segment_ends, most_segments):
        return DAMAGED, scan
    if (to_read or surveys) and not open_tables(scan, data, size, header, notes.piece_count > 0, arena.kept):
        return DAMAGED, scan
    return survey(scan, notes, points.address) if surveys else DONE, scan


@routine
def decode(
    data: int, size: int, header: Record, window: Window, reduction: int, points: SeekPoints, arena: Record
) -> tuple[int, Planes]:
    """Decode a `window` of the picture, as it is when made `reduction` (1, 2, 4 or 8) times smaller."""
    canvas = reserve_canvas(header, window, reduction, arena)
    status, scan = open_scan(data, size, header, points, True, arena)
    if status == DONE:
        known = SeekPoints(points.address, max(points.interval, 1))
        status = _read_window(scan, header, known, canvas, window, ceil_div(header.width, reduction))
    return status, canvas.planes

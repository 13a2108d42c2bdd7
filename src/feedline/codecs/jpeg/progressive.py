"""Decode a window of a progressive JPEG whose scans, between them, give every bit of every coefficient once.

Every scan is read to its end, so damage is found whichever window is asked for.

Bounds: segments are checked against the end of the file, as in `header`. There is a spare MCU after each row of
blocks, for the inverse DCT's pairs.
"""

import threading

import numpy as np

from feedline.codecs.jpeg.canvas import mcus_under, reserve_canvas, transform_mcus
from feedline.codecs.jpeg.coefficients import BLOCK_BYTES, QUANTISER_BYTES, spread_quantiser
from feedline.codecs.jpeg.colour import finish_rows
from feedline.codecs.jpeg.header import (
    COMMENT,
    HUFFMAN,
    START_OF_SCAN,
    big_endian_16,
    blocks_per_mcu,
    ceil_div,
    count_mcus,
    header_at,
    read_codes,
)
from feedline.codecs.jpeg.huffman import is_valid
from feedline.codecs.jpeg.progressive_scans import (
    TABLE_BYTES,
    Band,
    Blocks,
    block_number,
    fill_table,
    read_ac_row,
    read_dc,
)
from feedline.codecs.jpeg.stream import BAD_MARKER, END_OF_IMAGE, PADDING, unstuff
from feedline.core.jit import inline, kernel, routine
from feedline.core.memory import (
    Record,
    clear_bytes,
    load_u8,
    load_u32,
    offset_of,
    record_reader,
    record_type,
    stack_bytes,
    store_8,
)
from feedline.core.planes import CUT_SHORT, DAMAGED, DONE, NEEDS_ROOM, TRUNCATED, Window
from feedline.core.scratch import Scratch, arena_at, overflowed, reserve

_MEMBER = record_type(component=np.int64, codes=np.int64, predictor=np.int64)
_READER = record_type(
    position=np.int64,
    end=np.int64,
    empty_blocks=np.int64,
    members=(_MEMBER, 3),  # of the scan
    precision=(np.uint8, 3 * 64),  # for each coefficient, 1 + the low bits that it still lacks; 0 before any scan
    tables=(np.uint8, 3 * TABLE_BYTES),
    quantisers=(np.uint8, 3 * QUANTISER_BYTES),
)
_reader_at, _READER_BYTES = record_reader(_READER), _READER.itemsize
_PRECISION, _TABLES, _QUANTISERS = (offset_of(_READER, name) for name in ("precision", "tables", "quantisers"))

_scratches = threading.local()


@inline
def _start_scan(data: int, at: int, end: int, header: Record, address: int) -> tuple[int, Band]:
    """Returns how many components the scan has, or 0 if it is not a plain continuation."""
    reader, count, previous = _reader_at(address, 0), load_u8(at) if end > at else 0, -1
    if not 0 < count <= header.channels or end - at != 4 + 2 * count:
        return 0, Band(0, 0, 0, False)
    high, low = load_u8(end - 1) >> 4, load_u8(end - 1) & 15
    band = Band(load_u8(end - 3), load_u8(end - 2), low, high != 0)
    is_dc = band.first == 0
    if (
        not (band.last == 0 if is_dc else band.first <= band.last < 64 and count == 1)
        or low > 13
        or high not in (0, low + 1)
    ):
        return 0, band
    for index in range(count):
        member, selectors, component = reader.members[index], load_u8(at + 2 + 2 * index), previous + 1
        while component < header.channels and header.components[component].id != load_u8(at + 1 + 2 * index):
            component += 1
        if component == header.channels or selectors & ~0x33:
            return 0, band
        precision, previous = address + _PRECISION + 64 * component, component
        if not is_dc and load_u8(precision) == 0:
            return 0, band
        for k in range(band.first, band.last + 1):
            if load_u8(precision + k) != (high + 1 if band.refines else 0):
                return 0, band
            store_8(precision + k, low + 1)
        member.component, member.predictor = component, 0
        member.codes = data + header.tables[4 + (selectors >> 4) if is_dc else 8 + (selectors & 3)]
        if not (is_dc and band.refines):
            if member.codes == data or not is_valid(member.codes, is_dc):
                return 0, band
            fill_table(member.codes, address + _TABLES + TABLE_BYTES * index)
    return count, band


@inline
def _first_block(header: Record, component: int) -> int:
    return 0 if component == 0 else blocks_per_mcu(header) - 3 + component


@routine
def _read_dc_row(header: Record, address: int, blocks: Blocks, band: Band, count: int, y: int, width: int) -> None:
    """A row of MCUs, or of blocks if the scan has one component."""
    reader = _reader_at(address, 0)
    for x in range(width):
        for index in range(count):
            member, table = reader.members[index], address + _TABLES + TABLE_BYTES * index
            component, first = header.components[member.component], _first_block(header, member.component)
            first = (
                block_number(blocks, component, first, y, x)
                if count == 1
                else first + (y * blocks.per_row + x) * blocks.per_mcu
            )
            for number in range(first, first + (1 if count == 1 else component.down * component.across)):
                block = blocks.coefficients + BLOCK_BYTES * number
                reader.position, member.predictor = read_dc(
                    member.codes, table, block, band, reader.position, member.predictor
                )
                if not 0 < reader.position <= reader.end:
                    return


@inline
def _read_scan(header: Record, address: int, blocks: Blocks, band: Band, count: int) -> int:
    reader, (height, width) = _reader_at(address, 0), count_mcus(header)
    member = reader.members[0]
    component, first = header.components[member.component], _first_block(header, member.component)
    if count == 1 and member.component == 0:  # a lone component has no blocks beyond the picture's edge
        height, width = ceil_div(header.height, 8), ceil_div(header.width, 8)
    for y in range(height):
        if band.first == 0:
            _read_dc_row(header, address, blocks, band, count, y, width)
        else:
            read_ac_row(member.codes, address + _TABLES, blocks, band, component, first, y, width, reader)
        if not 0 < reader.position <= reader.end:
            return CUT_SHORT if reader.position != 0 and y + 1 < height else DAMAGED
    return DONE


@inline
def _read_scans(data: int, size: int, header: Record, address: int, blocks: Blocks, stream: int) -> int:
    at, reader, bits = data + header.scan, _reader_at(address, 0), stack_bytes()
    while at + 4 <= data + size and load_u8(at) == 0xFF and load_u8(at + 1) != END_OF_IMAGE:
        marker, body, at = load_u8(at + 1), at + 4, at + 2 + big_endian_16(at + 2)
        if at < body or at > data + size:
            return DAMAGED
        if marker == START_OF_SCAN:
            count, band = _start_scan(data, body, at, header, address)
            segments, at = unstuff(at, data + size, stream, bits, 1)
            if count == 0 or segments == BAD_MARKER:
                return DAMAGED
            reader.position, reader.end, reader.empty_blocks = 8 * stream, 8 * stream + load_u32(bits), 0
            status = _read_scan(header, address, blocks, band, count)
            if status != DONE:
                return status
        elif not (marker == COMMENT or (marker == HUFFMAN and read_codes(data, body, at, header))):
            return DAMAGED
    for index in range(64 * header.channels):
        if load_u8(address + _PRECISION + index) != 1:  # libjpeg would smooth over what is missing
            return DAMAGED
    return DONE if at + 2 <= data + size and big_endian_16(at) == 0xFF00 | END_OF_IMAGE else DAMAGED


@kernel
def _decode(data: int, size: int, header_address: int, window: Window, arena_address: int) -> tuple[int, int, int, int]:
    """Returns a status and the fields of `Planes`."""
    header, arena = header_at(header_address, 0), arena_at(arena_address, 0)
    arena.used, (down, across), per_mcu = 0, count_mcus(header), blocks_per_mcu(header)
    canvas = reserve_canvas(header, Window(0, header.height, 0, header.width), 1, arena)
    count, mcus = down * (across + 1) * per_mcu, mcus_under(header, window, 8, canvas.chroma.down, canvas.chroma.across)
    blocks = Blocks(reserve(arena, BLOCK_BYTES * count), reserve(arena, 8 * count), per_mcu, across + 1, mcus)
    stream, reader = reserve(arena, size + PADDING), reserve(arena, _READER_BYTES)
    if overflowed(arena):
        return NEEDS_ROOM, 0, 0, 0
    clear_bytes(blocks.coefficients, BLOCK_BYTES * count)
    clear_bytes(blocks.masks, 8 * count)
    clear_bytes(reader, _READER_BYTES)
    status, mcu_bytes = _read_scans(data, size, header, reader, blocks, stream), BLOCK_BYTES * per_mcu
    for index in range(header.channels):
        spread_quantiser(data + header.components[index].quantiser, reader + _QUANTISERS + QUANTISER_BYTES * index)
    for row in range(mcus.top, mcus.bottom if status == DONE else 0):
        for column in range(mcus.left, mcus.right, 2):
            first = blocks.coefficients + mcu_bytes * (row * blocks.per_row + column)
            if not transform_mcus(header, first, mcu_bytes, reader + _QUANTISERS, row, column, canvas):
                status = DAMAGED
    if status == DONE and header.channels == 3:
        finish_rows(canvas.planes, canvas.chroma, window, header.width)
    return status, canvas.planes.origin, canvas.planes.row, canvas.planes.plane


def decode_progressive(data: int, size: int, header: np.ndarray, window: Window) -> np.ndarray | None:
    """The whole picture's array, of which only `window` is filled, and only until this thread's next call.

    `header` is an array of one. None leaves the file to Pillow.
    """
    scratch = _scratches.__dict__.get("scratch") or _scratches.__dict__.setdefault("scratch", Scratch())
    header = header.copy()  # later scans redefine its tables
    while (result := _decode(data, size, header.ctypes.data, window, scratch.address))[0] == NEEDS_ROOM:
        scratch.grow()
    status, origin, row, plane = result
    if status == CUT_SHORT:
        raise ValueError(TRUNCATED)
    shape = tuple(int(header[name][0]) for name in ("height", "width", "channels"))
    return scratch.view(origin, shape, (row, 1, plane)) if status == DONE else None

"""Walk a whole scan, to check it and to find a seek point for every MCU.

The walk itself is serial, but it is mostly spared the decoding. Four readers first skim pieces of the scan from
arbitrary bits; a Huffman reader that starts wrong soon falls into step, and from then on its notes say where each block
ends. The walk believes a note only after arriving at the same bit, at the same place in an MCU.

Bounds: a reader goes idle before a burst could overrun its log, and the walk checks its position after every MCU.
"""

from typing import NamedTuple

import numpy as np

from feedline.codecs.jpeg.huffman import ADVANCE, BLOCK, MASK, USED
from feedline.codecs.jpeg.readers import (
    BURST,
    IDLE,
    NEVER,
    READERS,
    SKIM_SELECTORS,
    START,
    look_up,
    make_idle,
    note_progress,
    scan_at,
    skim,
    step_slowly,
    value_of,
)
from feedline.codecs.jpeg.scan import SMALL_SCAN_BYTES
from feedline.core.jit import inline, routine
from feedline.core.memory import (
    Record,
    load_i8,
    load_i64,
    load_u8,
    load_u32,
    store_16,
    store_32,
    store_64,
)
from feedline.core.planes import CUT_SHORT, DAMAGED, DONE
from feedline.core.scratch import reserve

POINT_BYTES = 10
"""A seek point: the bit's offset in the scan as a uint32, then three int16 DC predictors."""

_PIECE = 8 * 8000  # bits
_OVERLAP = 8 * 160  # by which the next piece's reader has usually fallen into step
_NOTE = 8  # bytes: the low half of a position, and the state


class Notes(NamedTuple):
    pieces: int  # for each, the addresses of its first note and of its last, which is never believed
    piece_count: int
    logs: int
    log_bytes: int  # for each reader


@inline
def reserve_notes(scan_bytes: int, blocks: int, most_segments: int, arena: Record) -> Notes:
    """Restart segments make the best pieces, since they start in step."""
    count = most_segments if most_segments >= READERS else READERS * (1 + 8 * scan_bytes // (READERS * _PIECE))
    count, log_bytes = count if scan_bytes >= SMALL_SCAN_BYTES else 0, _NOTE * (blocks + 4 * BURST)
    return Notes(reserve(arena, 16 * count), count, reserve(arena, READERS * log_bytes), log_bytes)


@inline
def segment_end(scan: Record, segment: int) -> int:
    return scan.start + load_u32(scan.segment_ends + 4 * segment)


@inline
def _piece_start(scan: Record, notes: Notes, piece: int) -> int:
    if scan.segments == notes.piece_count:
        return segment_end(scan, piece - 1) if piece > 0 else scan.start
    return scan.start + (scan.end - scan.start) * piece // notes.piece_count


@inline
def _rebase(address: int, reader: Record, note: int, state: int) -> None:
    """Offset a reader, whose true state is `state`, so that it writes to `note` next."""
    reader.state = 8 * note + (state & BLOCK - 1)
    reader.selectors = address + SKIM_SELECTORS + 8 * (state - reader.state)


@inline
def _next_piece(address: int, reader: Record, notes: Notes, piece: int, free: int) -> None:
    scan = scan_at(address, 0)
    overlap = 0 if scan.segments == notes.piece_count else _OVERLAP
    reader.row, reader.position = piece, _piece_start(scan, notes, piece)
    reader.limit = min(_piece_start(scan, notes, piece + 1) + overlap, scan.end)
    note_progress(8 * free, reader.position, 0)
    store_64(notes.pieces + 16 * piece, free)
    _rebase(address, reader, free + _NOTE, START)


@routine
def _skim_pieces(address: int, notes: Notes) -> int:
    """Returns how many were skimmed."""
    scan, taken, busy = scan_at(address, 0), READERS, READERS
    cycle = BLOCK * scan.blocks_per_mcu
    for index in range(READERS):
        _next_piece(address, scan.readers[index], notes, index, notes.logs + index * notes.log_bytes)
    while busy > 0:
        stopped = skim(address)
        for index in range(READERS):
            reader = scan.readers[index]
            if reader.limit == NEVER:
                continue
            state = reader.state + (reader.selectors - address - SKIM_SELECTORS >> 3)
            whole_mcus = cycle * np.int64(np.uint32(state - START) // np.uint32(cycle))
            reader.selectors -= 8 * whole_mcus
            if index == stopped:
                before = reader.state
                reader.position, after, _ = step_slowly(address, reader.position, state - whole_mcus)
                reader.state += after - (state - whole_mcus)
                note_progress(before, reader.position, reader.state)
            note = _NOTE * (reader.state >> 6)
            has_room = note + _NOTE * 2 * BURST < notes.logs + (index + 1) * notes.log_bytes
            if reader.position < reader.limit and has_room:
                continue
            store_64(note, -1)
            store_64(notes.pieces + 16 * reader.row + 8, note)
            if has_room and taken < notes.piece_count:
                _next_piece(address, reader, notes, taken, note + _NOTE)
                taken += 1
            else:
                make_idle(address, reader)
                _rebase(address, reader, note + _NOTE, IDLE)
                busy -= 1
    return taken


@inline
def _noted_position(scan: Record, note: int) -> int:
    return scan.start + (load_u32(note) - scan.start & 0xFFFFFFFF)


@inline
def _is_tidy(note: int) -> bool:
    return load_u8(note + 4) % BLOCK == 0


@routine
def _find_note(scan: Record, notes: Notes, piece: int, note: int, position: int) -> tuple[int, int, bool]:
    """Move on to the note of an MCU that starts at `position`, and say whether there is one."""
    while piece + 1 < notes.piece_count and _noted_position(scan, load_i64(notes.pieces + 16 * piece + 16)) <= position:
        piece += 1
        note = load_i64(notes.pieces + 16 * piece)
    first, last = load_i64(notes.pieces + 16 * piece), load_i64(notes.pieces + 16 * piece + 8)
    while note < last and _noted_position(scan, note) < position:
        note += _NOTE
    in_step = _is_tidy(note) and (note - first) % (_NOTE * scan.blocks_per_mcu) == 0
    return piece, note, note < last and in_step and _noted_position(scan, note) == position


@routine
def _skip_block(address: int, position: int, block: int) -> tuple[int, bool]:
    state, end = START + BLOCK * block, START + BLOCK * (block + 1)
    while state < end:
        entry = look_up(address, position, state)[1]
        if load_i8(entry + MASK) == 0:
            position, state, _ = step_slowly(address, position, state)
        else:
            position, state = position + load_u8(entry + USED), state + load_u8(entry + ADVANCE) & load_i8(entry + MASK)
    return position, state == end


@inline
def _failure(scan: Record, mcu: int, ran_out: bool) -> int:
    """Pillow would paint missing rows grey. Less than a row is missing after most other damage too."""
    return CUT_SHORT if ran_out and mcu <= (scan.mcus_down - 1) * scan.mcus_across else DAMAGED


@routine
def survey(address: int, notes: Notes, points: int) -> int:
    """Write a seek point for each MCU."""
    scan = scan_at(address, 0)
    notes = Notes(
        notes.pieces, _skim_pieces(address, notes) if notes.piece_count > 0 else 0, notes.logs, notes.log_bytes
    )
    position, piece, note, in_step = scan.start, 0, notes.logs, False
    segment, restart, blocks = 0, scan.restart_interval, scan.blocks_per_mcu
    luma_blocks, luma, cb, cr = max(blocks - 2, 1), 0, 0, 0
    for mcu in range(scan.mcus_down * scan.mcus_across):
        if mcu == restart:
            if position > segment_end(scan, segment) or segment + 1 == scan.segments:
                return _failure(scan, mcu, segment + 1 == scan.segments)
            position, segment, restart = segment_end(scan, segment), segment + 1, mcu + scan.restart_interval
            in_step, luma, cb, cr = False, 0, 0, 0
        point = points + POINT_BYTES * mcu
        store_32(point, position - scan.start)
        store_16(point + 4, luma)
        store_16(point + 6, cb)
        store_16(point + 8, cr)
        if not in_step and notes.piece_count > 0:
            piece, note, in_step = _find_note(scan, notes, piece, note, position)
        for block in range(blocks):
            bits, entry = look_up(address, position, START + BLOCK * block)
            difference = value_of(bits, entry)
            if load_i8(entry + MASK) == 0:
                difference = step_slowly(address, position, START + BLOCK * block)[2]
            luma += difference if block < luma_blocks else 0
            cb += difference if block == luma_blocks else 0
            cr += difference if block > luma_blocks else 0
            if in_step and _is_tidy(note + _NOTE):
                note += _NOTE
                position = _noted_position(scan, note)
                continue
            (position, tidy), in_step = _skip_block(address, position, block), False
            if not tidy:
                return _failure(scan, mcu, position > scan.end)
        if position > scan.end:
            return _failure(scan, mcu, True)
    return DONE

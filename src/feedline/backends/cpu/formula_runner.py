"""Run a formula's compiled loops over one sample."""

from typing import NamedTuple

from feedline.backends.cpu.copying import stream_bytes
from feedline.backends.cpu.frames import TILE_COLUMNS, frame_at
from feedline.backends.cpu.margins import (
    Margined,
    extend_row,
    fill_margined,
    list_copies,
    prepare_margins,
    reserve_margined,
)
from feedline.core.jit import inline, kernel, routine
from feedline.core.memory import Record, call_procedure
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import align, arena_at, overflowed, reserve

_STRIP_BYTES, _STREAMED_BYTES = 1 << 14, 1 << 12
_TILE_ROWS = 32


class _Run(NamedTuple):
    address: int  # of the frame
    target: int
    staging: int
    copies: int  # for the margins of the picture between


@inline
def _pack(picture: Record, origin: int) -> None:
    picture.origin, picture.row = origin, picture.width * picture.pixel
    picture.plane = picture.row * picture.height


@inline
def _reserve_between(frame: Record, arena: Record) -> int:
    between = frame.between
    edge = frame.beside * between.pixel
    between.plane = align(between.width * between.pixel + 2 * edge)
    between.row = between.plane * between.planes  # its rows are layers
    between.origin = reserve(arena, between.row * between.height + align(edge)) + align(edge)
    return reserve(arena, 16 * edge)


@routine
def _run_rows(frame: Record, run: _Run, top: int, bottom: int) -> None:
    if frame.down == 0:
        frame.top, frame.bottom = top, bottom
        call_procedure(frame.main, run.address)
        return
    between = frame.between
    size, edge, item = between.width * between.pixel, frame.beside * between.pixel, 1 if between.pixel & 3 else 4
    for y in range(top, bottom):
        frame.top, frame.bottom = y, y + 1
        call_procedure(frame.down, run.address)
        for line in range(between.height * between.planes):
            extend_row(between.origin + line * between.plane, size, edge, run.copies, item)
        call_procedure(frame.main, run.address)


@routine
def _run_strip(frame: Record, run: _Run, top: int, bottom: int) -> None:
    if not frame.streams:
        _run_rows(frame, run, top, bottom)
        return
    row = frame.target.row
    step = max(_STREAMED_BYTES // row, 1)
    for y in range(top, bottom, step):
        frame.target.origin = run.staging - y * row
        _run_rows(frame, run, y, min(y + step, bottom))
        stream_bytes(run.target + y * row, run.staging, min(step, bottom - y) * row)


@inline
def _run_tiles(frame: Record, run: _Run) -> None:
    """Along a whole row, a turned picture's source would leave the cache before the next row came back to it."""
    height, width = frame.target.height, frame.target.width
    for top in range(0, height, _TILE_ROWS):
        for left in range(0, width, TILE_COLUMNS):
            frame.left, frame.right = left, min(left + TILE_COLUMNS, width)
            _run_rows(frame, run, top, min(top + _TILE_ROWS, height))


@inline
def _run_strips(frame: Record, run: _Run, source: int, margined: Margined, strip: int) -> None:
    """Rows whose every tap lies in the picture are read where they are."""
    height, row, top = frame.target.height, frame.source.row, 0
    first, last = frame.margin_y, 0 if frame.margin_x else height - frame.margin_y
    while top < height:
        if first <= top < last:
            bottom, ahead = last, frame.margin_y * row + max(row, 2048)
            _pack(frame.source, source)
        else:
            bottom, ahead = min(top + strip, first if top < first < last else height), (strip + frame.margin_y) * row
            fill_margined(frame, margined, source, top, bottom)
        frame.ahead, frame.ahead_row = source + ahead, row
        _run_strip(frame, run, top, bottom)
        top = bottom


@kernel
def run_formula(address: int, source: int, target: int, arena_address: int) -> int:
    frame, arena = frame_at(address, 0), arena_at(arena_address, 0)
    _pack(frame.source, source)
    _pack(frame.target, target)
    strip = max(_STRIP_BYTES // (frame.source.row * frame.source.planes), 16 * frame.margin_y, 1)
    strip = frame.source.height if frame.gathers else min(strip, frame.target.height)
    has_margin = frame.margin_x + frame.margin_y > 0
    margined = reserve_margined(frame, strip if has_margin else 0, arena)
    run = _Run(address, target, reserve(arena, max(_STREAMED_BYTES, frame.target.row)), _reserve_between(frame, arena))
    if overflowed(arena):
        return NEEDS_ROOM
    frame.left, frame.right = 0, frame.target.width
    list_copies(run.copies, frame.beside, frame.between, frame.border)
    if frame.measuring != 0:
        frame.top, frame.bottom = 0, frame.source.height
        call_procedure(frame.measuring, address)
    if has_margin:
        prepare_margins(frame, margined)
    if frame.gathers:
        fill_margined(frame, margined, source, 0, strip)
        _run_tiles(frame, run)
    else:
        _run_strips(frame, run, source, margined, strip)
    return DONE

"""Run a formula's compiled loops over one sample."""

from feedline.backends.cpu.frames import frame_at
from feedline.backends.cpu.margins import fill_margined, prepare_margins, reserve_margined
from feedline.core.jit import inline, kernel
from feedline.core.memory import Record, call_procedure
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import align, arena_at, overflowed, reserve

_STRIP_BYTES = 1 << 14


@inline
def _pack(picture: Record, origin: int) -> None:
    picture.origin, picture.row = origin, picture.width * picture.pixel
    picture.plane = picture.row * picture.height


@inline
def _run_rows(frame: Record, address: int, top: int, bottom: int) -> None:
    if frame.down == 0:
        frame.top, frame.bottom = top, bottom
        call_procedure(frame.main, address)
        return
    for y in range(top, bottom):
        frame.top, frame.bottom = y, y + 1
        call_procedure(frame.down, address)
        call_procedure(frame.main, address)


@kernel
def run_formula(address: int, source: int, target: int, arena_address: int) -> int:
    frame, arena = frame_at(address, 0), arena_at(arena_address, 0)
    _pack(frame.source, source)
    _pack(frame.target, target)
    height, between = frame.target.height, frame.between
    strip = max(_STRIP_BYTES // (frame.source.row * frame.source.planes), 16 * frame.margin_y, 1)
    strip = frame.source.height if frame.gathers else min(strip, height)
    has_margin = frame.margin_x + frame.margin_y > 0
    margined = reserve_margined(frame, strip if has_margin else 0, arena)
    between.plane = align(between.width * between.pixel)
    between.row = between.plane * between.planes  # its rows are layers
    between.origin = reserve(arena, between.row * between.height)
    if overflowed(arena):
        return NEEDS_ROOM
    if frame.measuring != 0:
        frame.top, frame.bottom = 0, frame.source.height
        call_procedure(frame.measuring, address)
    if not has_margin:
        _run_rows(frame, address, 0, height)
        return DONE
    prepare_margins(frame, margined)
    if frame.gathers:
        fill_margined(frame, margined, source, 0, strip)
        _run_rows(frame, address, 0, height)
        return DONE
    for top in range(0, height, strip):
        fill_margined(frame, margined, source, top, min(top + strip, height))
        _run_rows(frame, address, top, min(top + strip, height))
    return DONE

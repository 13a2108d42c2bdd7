"""Write a picture's rows in order: in place, or past the CPU's caches if it is part of a large batch.

A streamed row is made in scratch, at the place within a cache line that it will have. Whole lines then leave, and the
rest waits for the next row. Bounds: the lines at either end, which other samples share, are written byte for byte.
"""

from typing import NamedTuple

from feedline.backends.cpu.copying import LINE
from feedline.core.jit import inline
from feedline.core.lanes import load_u8x32, store, store_past_cache
from feedline.core.memory import Record, copy_bytes, prefetch
from feedline.core.scratch import is_scratch, reserve

_SHORTEST_STREAMED_ROW = 4 * LINE
_BYTES_AHEAD = 3072


class Outflow(NamedTuple):
    start: int
    end: int
    row: int
    staging: int  # 0 if rows are made in place


@inline
def reserve_outflow(target: int, rows: int, row: int, is_large: int, arena: Record) -> Outflow:
    """`is_large` is of the batch. A target in scratch is never streamed, since the next link reads it at once."""
    streams = is_large and row >= _SHORTEST_STREAMED_ROW and not is_scratch(arena, target)
    return Outflow(target, target + rows * row, row, reserve(arena, row + 2 * LINE) if streams else 0)


@inline
def rows_ahead(row: int) -> int:
    """How far on to fetch a source, of which this many bytes a row are read."""
    return _BYTES_AHEAD // max(row, 1) + 1


@inline
def begin_row(out: Outflow, y: int) -> int:
    """Where to make it."""
    place = out.start + y * out.row
    return out.staging + place % LINE if out.staging else place


@inline
def finish_row(out: Outflow, y: int, ahead: int) -> None:
    """A later row of the source is fetched from `ahead` meanwhile."""
    if out.staging == 0:
        return
    end = out.start + (y + 1) * out.row
    first, last = end - out.row & -LINE, end & -LINE
    made = out.staging - first
    if first < out.start:
        first += LINE
        copy_bytes(out.start, made + out.start, first - out.start)
    for at in range(first, last, LINE):
        prefetch(ahead + at - first)
        store_past_cache(at, load_u8x32(made + at))
        store_past_cache(at + 32, load_u8x32(made + at + 32))
    if end == out.end:
        copy_bytes(last, made + last, end - last)
    store(out.staging, load_u8x32(made + last))
    store(out.staging + 32, load_u8x32(made + last + 32))

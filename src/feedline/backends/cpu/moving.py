"""Crops, flips and padding that have nothing to fuse with: they only copy, whatever the dtype.

Bounds: a geometry shows only pixels of its source, and a row's last vector overlaps the one before.
"""

from collections.abc import Callable

import numpy as np

from feedline.backends.cpu.copying import repeat_bytes
from feedline.backends.cpu.outflow import Outflow, begin_row, finish_row, reserve_outflow, rows_ahead
from feedline.core.jit import inline, kernel
from feedline.core.lanes import load_u8x16, load_u8x32, shuffler, store
from feedline.core.memory import Record, copy_bytes, load_u8, prefetch, record_reader, record_type, store_8
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import arena_at, overflowed, reserve
from feedline.plan.geometry import geometry_at

MOVE = record_type(
    geometry=np.int64,
    height=np.int64,  # these two of the source
    width=np.int64,
    pixel=np.int64,  # its bytes in each plane
    planes=np.int64,
    fill=np.int64,
    is_large=np.int64,
)
_move_at = record_reader(MOVE)


def _mirrorer(pixel: int) -> Callable[[int, int, int, int], None]:
    """Make a function that reverses a row of at least 32 bytes, of pixels whose size divides that."""
    reverse = shuffler(32 - pixel - at + 2 * (at % pixel) for at in range(32))

    def mirror(source: int, target: int, size: int, ahead: int) -> None:
        for start in range(0, size, 32):
            at = min(start, size - 32)
            prefetch(ahead + at)
            values = load_u8x32(source + size - 32 - at)
            store(target + at, reverse(values, values))

    return inline(mirror)


_mirror_ones, _mirror_twos, _mirror_fours = map(_mirrorer, (1, 2, 4))
_five_pixels = shuffler([*(13 - at + 2 * (at % 3) for at in range(15)), 0])
_last_five_pixels = shuffler([15, *(12 - at + 2 * (at % 3) for at in range(15))])


@inline
def _mirror_threes(source: int, target: int, size: int, ahead: int) -> None:
    """Each store's spare byte is put right by the next."""
    for at in range(0, size - 15, 15):
        prefetch(ahead + at)
        values = load_u8x16(source + size - 16 - at)
        store(target + at, _five_pixels(values, values))
    values = load_u8x16(source)
    store(target + size - 16, _last_five_pixels(values, values))
    store_8(target + size - 16, load_u8(source + 17))


@inline
def _mirror(source: int, target: int, size: int, pixel: int, ahead: int) -> None:
    """A later row is fetched from `ahead` meanwhile, since the CPU does not foresee rows that are read backwards."""
    if size < 32 or pixel > 4:
        for at in range(0, size, pixel):
            for byte in range(pixel):
                store_8(target + at + byte, load_u8(source + size - pixel - at + byte))
    elif pixel == 3:
        _mirror_threes(source, target, size, ahead)
    elif pixel == 1:
        _mirror_ones(source, target, size, ahead)
    elif pixel == 2:
        _mirror_twos(source, target, size, ahead)
    else:
        _mirror_fours(source, target, size, ahead)


@inline
def _move_plane(job: Record, plane: int, source: int, out: Outflow, fill: int) -> None:
    geometry, pixel, stride = geometry_at(job.geometry, 0), job.pixel, job.width * job.pixel
    rows, columns = geometry.rows, geometry.columns
    left, shown = columns.before * pixel, columns.count * pixel
    start = source + plane * job.height * stride
    start += min(columns.first, columns.first + columns.direction * (columns.count - 1)) * pixel
    ahead = rows.direction * rows_ahead(shown) * stride
    for y in range(rows.length):
        line = begin_row(out, plane * rows.length + y)
        if shown == 0 or not 0 <= y - rows.before < rows.count:
            copy_bytes(line, fill, out.row)
            finish_row(out, plane * rows.length + y, fill)
            continue
        pixels = start + (rows.first + rows.direction * (y - rows.before)) * stride
        if left > 0:
            copy_bytes(line, fill, left)
        if columns.direction > 0:
            copy_bytes(line + left, pixels, shown)
        else:
            _mirror(pixels, line + left, shown, pixel, pixels + ahead)
        if left + shown < out.row:
            copy_bytes(line + left + shown, fill, out.row - left - shown)
        finish_row(out, plane * rows.length + y, pixels + ahead)


@kernel
def move(address: int, source: int, target: int, arena_address: int) -> int:
    job, arena = _move_at(address, 0), arena_at(arena_address, 0)
    geometry = geometry_at(job.geometry, 0)
    row = geometry.columns.length * job.pixel
    may_stream = job.is_large if geometry.columns.direction > 0 else 0  # a mirror loses more by the second copy
    out = reserve_outflow(target, job.planes * geometry.rows.length, row, may_stream, arena)
    fill = reserve(arena, row)
    if overflowed(arena):
        return NEEDS_ROOM
    for plane in range(job.planes):
        repeat_bytes(fill, job.fill + plane * job.pixel, job.pixel, row)
        _move_plane(job, plane, source, out, fill)
    return DONE

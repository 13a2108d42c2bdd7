"""Copy a sample, and rectangles of other pictures over it.

Bounds: the rectangles have been clipped to both pictures.
"""

import numpy as np

from feedline.backends.cpu.copying import LINE, repeat_bytes
from feedline.backends.cpu.outflow import begin_row, finish_row, reserve_outflow, rows_ahead
from feedline.core.jit import inline, kernel
from feedline.core.memory import Record, copy_bytes, prefetch, record_reader, record_type
from feedline.core.planes import DONE, NEEDS_ROOM
from feedline.core.scratch import arena_at, overflowed

RECTANGLE = record_type(
    top=np.int64,
    rows=np.int64,
    left=np.int64,  # from here on, in bytes
    length=np.int64,
    source=np.int64,
    source_row=np.int64,
    source_plane=np.int64,
    colour=np.int64,  # if the source is one pixel, its bytes in each plane
)
PASTE = record_type(
    height=np.int64,
    row=np.int64,
    planes=np.int64,
    rectangles=np.int64,
    count=np.int64,
    is_large=np.int64,
    fill=np.int64,  # if not 0, a pixel that stands for the whole source
    pixel=np.int64,  # its bytes in each plane
)
_rectangle_at, _paste_at = record_reader(RECTANGLE), record_reader(PASTE)


@inline
def _is_covered(job: Record, y: int) -> bool:
    """Whether patches hide all of this row. It sees that only if they come from left to right, as tiles do."""
    reached = 0
    for number in range(job.count):
        patch = _rectangle_at(job.rectangles, number)
        if 0 <= y - patch.top < patch.rows and patch.left <= reached:
            reached = max(reached, patch.left + patch.length)
    return reached == job.row


@inline
def _paste_row(job: Record, plane: int, y: int, line: int, ahead: int) -> None:
    """The rows that are `ahead` further on are fetched meanwhile."""
    for number in range(job.count):
        patch = _rectangle_at(job.rectangles, number)
        if 0 <= y - patch.top < patch.rows and patch.length > 0:
            start = patch.source + plane * patch.source_plane + (y - patch.top) * patch.source_row
            if patch.colour:
                repeat_bytes(line + patch.left, start, patch.colour, patch.length)
                continue
            for at in range(0, patch.length + LINE - 1, LINE):
                prefetch(start + ahead * patch.source_row + at)
            copy_bytes(line + patch.left, start, patch.length)


@kernel
def paste(address: int, source: int, target: int, arena_address: int) -> int:
    job, arena = _paste_at(address, 0), arena_at(arena_address, 0)
    out, ahead = reserve_outflow(target, job.planes * job.height, job.row, job.is_large, arena), rows_ahead(job.row)
    if overflowed(arena):
        return NEEDS_ROOM
    for plane in range(job.planes):
        for y in range(job.height):
            number = plane * job.height + y
            line, own, is_covered = begin_row(out, number), source + number * job.row, _is_covered(job, y)
            if not is_covered and job.fill:
                repeat_bytes(line, job.fill + plane * job.pixel, job.pixel, job.row)
            elif not is_covered:
                copy_bytes(line, own, job.row)
            _paste_row(job, plane, y, line, ahead)
            finish_row(out, number, line if is_covered or job.fill else own + ahead * job.row)
    return DONE

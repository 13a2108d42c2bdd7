"""Copy a sample, and rectangles of other pictures over it.

Bounds: the rectangles have been clipped to both pictures.
"""

import numpy as np

from feedline.backends.cpu.copying import repeat_bytes
from feedline.core.jit import kernel
from feedline.core.memory import copy_bytes, record_reader, record_type
from feedline.core.planes import DONE

RECTANGLE = record_type(
    offset=np.int64,  # in the target; all but `rows` are in bytes
    rows=np.int64,
    length=np.int64,
    source=np.int64,
    source_row=np.int64,
    source_plane=np.int64,
    colour=np.int64,  # if the source is one pixel, its bytes in each plane
)
PASTE = record_type(
    row=np.int64,
    plane=np.int64,
    planes=np.int64,
    rectangles=np.int64,
    count=np.int64,
)
_rectangle_at, _paste_at = record_reader(RECTANGLE), record_reader(PASTE)


@kernel
def paste(address: int, source: int, target: int, _: int) -> int:
    job = _paste_at(address, 0)
    copy_bytes(target, source, job.plane * job.planes)
    for plane in range(job.planes):
        for number in range(job.count):
            patch = _rectangle_at(job.rectangles, number)
            to, start = target + plane * job.plane + patch.offset, patch.source + plane * patch.source_plane
            if patch.colour == 0:
                for y in range(patch.rows):
                    copy_bytes(to + y * job.row, start + y * patch.source_row, patch.length)
            elif patch.rows > 0 and patch.length > 0:
                repeat_bytes(to, start, patch.colour, patch.length)
                for y in range(1, patch.rows):
                    copy_bytes(to + y * job.row, to, patch.length)
    return DONE

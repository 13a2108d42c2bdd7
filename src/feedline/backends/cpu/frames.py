"""The table that a compiled loop works from: one row for each sample."""

import numpy as np

from feedline.core.memory import record_reader, record_type
from feedline.formulas.programs import MOST_OTHERS

BORDERS = ("constant", "replicate", "reflect", "reflect_101", "wrap")
CONSTANT, REPLICATE, REFLECT, REFLECT_101, WRAP = range(len(BORDERS))

TILE_COLUMNS = 256
"""The most that a loop which gathers from the source is given at a time."""

PICTURE = record_type(
    origin=np.int64,  # where pixel (0, 0) would be; strides and sizes are in bytes
    row=np.int64,
    plane=np.int64,
    width=np.int64,
    height=np.int64,
    pixel=np.int64,
    planes=np.int64,
)
PICTURES = ("target", "source", "between", *(f"other{number}" for number in range(MOST_OTHERS)))
"""In the order that programs number them."""
FRAME = record_type(
    top=np.int64,  # the rows that a loop is to run over
    bottom=np.int64,
    left=np.int64,  # and the columns of the target. A loop may start before `left`, to make a whole vector
    right=np.int64,
    ahead=np.int64,  # memory to fetch meanwhile: its row 0, and its rows' stride
    ahead_row=np.int64,
    streams=np.int64,  # whether the target is a batch that is too large for the CPU's caches
    numbers=np.int64,  # float32
    key=np.int64,
    main=np.int64,  # these three are compiled loops, or 0
    measuring=np.int64,
    down=np.int64,
    margin_x=np.int64,  # how far outside the source they read
    margin_y=np.int64,
    beside=np.int64,  # and outside the picture between
    gathers=np.int64,  # whether they may read any row of it
    border=np.int64,
    fill=np.int64,  # one pixel, plane after plane
    **dict.fromkeys(PICTURES, PICTURE),
)
frame_at = record_reader(FRAME)

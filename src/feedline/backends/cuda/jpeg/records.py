"""What the host tells the device about a batch of JPEGs."""

import numpy as np

from feedline.core.memory import record_type

PICTURE = record_type(
    # Places in the batch's buffers.
    target=np.int64,
    first_block=np.int64,
    first_segment=np.int64,
    scan_word=np.int64,  # where the scan's first word would be, though only the part that is needed is there
    last_word=np.int64,
    segments=np.int32,
    # The MCUs that are decoded.
    blocks=np.int32,
    mcus_across=np.int32,
    mcus=np.int32,
    blocks_per_mcu=np.int32,
    across=np.int32,  # luma blocks in an MCU
    down=np.int32,
    last_chroma_y=np.int32,  # this and what follows count from the corner of those MCUs
    last_chroma_x=np.int32,
    # The upright window: where its first pixel is stored, and the steps to its next row and column.
    y=np.int32,
    x=np.int32,
    row_step=np.int32,
    column_step=np.int32,
    is_turned=np.int32,  # whether its rows are stored as columns
    height=np.int32,
    width=np.int32,
    channels=np.int32,
)

SEGMENT = record_type(
    position=np.uint32,  # of a bit in the scan
    mcu=np.int32,  # the first that it keeps, counted within the picture's decoded MCUs
    skipped=np.int32,  # MCUs before that
    kept=np.int16,
    luma=np.int16,  # the DC predictors
    cb=np.int16,
    cr=np.int16,
)
"""One thread's run of MCUs. Those that it keeps lie in one row, and no restart marker comes between any."""

CODE_LISTS, CODE_LIST_BYTES = 6, 16 + 256
"""A picture has a DC and an AC list for each component, as in the file: 16 counts, then the symbols."""

"""The tables that drive the paint kernel: one row for the batch, and one for each sample."""

import numpy as np

from feedline.core.memory import record_reader, record_type

AS_STORED, RGB, BGR, GREY = range(4)
BYTES, SHORTS, HALVES, BRAIN_FLOATS, FLOATS = range(5)
JPEG, PIXELS, UNDECODED = range(3)
GAIN, BIAS, FILL, TONE_BYTES = 0, 4, 8, 12

JOB = record_type(
    style=np.int64,
    geometry=np.int64,
    source=np.int64,  # JPEG, PIXELS or UNDECODED
    encoded=np.int64,
    encoded_size=np.int64,
    header=np.int64,
    pixels=np.int64,
    row_stride=np.int64,
    column_stride=np.int64,
    channel_stride=np.int64,
    height=np.int64,  # these three as stored, before orientation and colour
    width=np.int64,
    channels=np.int64,
    orientation=np.int64,
    out_channels=np.int64,  # any past the source's are fill
    tones=np.int64,  # float32 (gain, bias, fill) for each output channel
    mixer=np.int64,  # 0, or a 3×4 float32 colour matrix that comes before those
    target=np.int64,
    window=(np.int64, 4),  # what the kernel lacked of an UNDECODED picture, as stored
    decoding=np.int64,  # the nanoseconds that it took
)
PASS = record_type(
    item=np.int64,  # the size of a source value: 1 for uint8, 4 for float32
    colour=np.int64,
    draft=np.int64,
    rounded=np.int64,  # whether filtered values are rounded and clamped to `levels`
    levels=(np.float32, 2),
    mixed_levels=(np.float32, 2),  # what a colour matrix's results are rounded and clamped to, unless equal
    format=np.int64,  # BYTES to FLOATS
    limits=(np.float32, 2),  # of an integer format
    interleaved=np.int64,
    copies=np.int64,  # whether bytes are only moved
    streaming=np.int64,  # whether the batch is too large for the CPU's caches
    seek_points=np.int64,  # this and the next are stores
    decoded=np.int64,
    seek_share=np.float64,
    variant=np.int64,  # tells apart the ways that one file may be decoded
)
job_at, pass_at = record_reader(JOB), record_reader(PASS)

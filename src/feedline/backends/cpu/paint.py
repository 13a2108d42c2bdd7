"""The kernel for warps and tones: decode or gather, resize, tone and store."""

from feedline.backends.cpu.clock import nanoseconds
from feedline.backends.cpu.down_first import filter_down_first, goes_down_first
from feedline.backends.cpu.gather import Strided
from feedline.backends.cpu.jobs import JPEG, job_at, pass_at
from feedline.backends.cpu.resample import paint_fill, resample
from feedline.backends.cpu.sample_planes import reversals, sample_planes, upright_size
from feedline.backends.cpu.scatter import scatter
from feedline.backends.cpu.taps import fill_taps, reserve_taps, span
from feedline.codecs.jpeg.header import ceil_div
from feedline.core.jit import inline, kernel
from feedline.core.memory import Record, copy_bytes, stack_bytes
from feedline.core.planes import DONE, NEEDS_ROOM, Window
from feedline.core.scratch import arena_at, overflowed
from feedline.plan.geometry import GEOMETRY, geometry_at

_GEOMETRY_BYTES = GEOMETRY.itemsize


@inline
def _reduce_axis(axis: Record, reduction: int, size: int, is_reversed: bool) -> None:
    # A size that does not divide leaves a part pixel, which a reversed axis has at its start.
    low = axis.low + (-size % reduction if is_reversed else 0)
    high = low + axis.extent
    axis.low, axis.extent = low // reduction, ceil_div(high, reduction) - low // reduction
    axis.shift, axis.scale = (
        (axis.shift + (low if axis.step > 0 else -high) % reduction) / reduction,
        axis.scale / reduction,
    )


@inline
def _reduce(job: Record, geometry: Record) -> int:
    """Choose the most reduction in decoding that leaves the resize still shrinking, and allow for it."""
    reduction = 1
    while 2 * reduction <= min(geometry.rows.scale, geometry.columns.scale, 8.0):
        reduction *= 2
    (height, width), (rows_reversed, columns_reversed) = upright_size(job), reversals(job.orientation)
    _reduce_axis(geometry.rows, reduction, height, rows_reversed)
    _reduce_axis(geometry.columns, reduction, width, columns_reversed)
    return reduction


@inline
def _is_plain_window(style: Record, geometry: Record, channels: int) -> bool:
    is_upright = geometry.rows.direction > 0 and geometry.columns.direction > 0
    return style.copies != 0 and is_upright and (channels in (1, 3) or not style.interleaved)


@inline
def _image_of(style: Record, target: int, window: Window, channels: int) -> Strided:
    height, width, column = window.bottom - window.top, window.right - window.left, channels if style.interleaved else 1
    return Strided(target - (window.top * width + window.left) * column, width * column, column, height * width)


@kernel
def paint(address: int, source: int, target: int, arena_address: int) -> int:
    """Without a `source`, the job says where its file or its pixels are."""
    job, arena, copy = job_at(address, 0), arena_at(arena_address, 0), stack_bytes()
    style, job.target = pass_at(job.style, 0), target
    if source != 0:
        job.pixels = source
    copy_bytes(copy, job.geometry, _GEOMETRY_BYTES)  # the sample may be painted again
    geometry = geometry_at(copy, 0)
    status, line = paint_fill(style, job, geometry, arena)
    if status != DONE or geometry.rows.count == 0 or geometry.columns.count == 0:
        return status
    reduction = _reduce(job, geometry) if style.draft and job.source == JPEG else 1
    rows, columns = reserve_taps(geometry.rows, arena), reserve_taps(geometry.columns, arena)
    if overflowed(arena):
        return NEEDS_ROOM
    fill_taps(geometry.rows, rows)
    fill_taps(geometry.columns, columns)
    (top, bottom), (left, right) = span(rows, geometry.rows.count), span(columns, geometry.columns.count)
    window = Window(top, bottom, left, right)
    started = nanoseconds() if job.encoded != 0 else 0
    status, planes, channels = sample_planes(style, job, window, reduction, arena)
    if job.encoded != 0:
        job.decoding += nanoseconds() - started
    if status == DONE and _is_plain_window(style, geometry, channels):
        scatter(planes, channels, window, _image_of(style, target, window, channels))
        return DONE
    if status == DONE and style.item == 1 and goes_down_first(geometry, rows):
        status, planes = filter_down_first(geometry, planes, channels, rows, window, arena)
    if status != DONE:
        return status
    return resample(style, job, geometry, planes, channels, rows, columns, line, arena)

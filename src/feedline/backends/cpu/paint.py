"""The one kernel that runs a picture pass: decode or gather, resize, tone and store."""

from feedline.backends.cpu.jobs import AXIS, JPEG, job_at, pass_at
from feedline.backends.cpu.resample import filter_bytes_down, paint_fill, resample
from feedline.backends.cpu.sample_planes import reversals, sample_planes, upright_size
from feedline.backends.cpu.taps import fill_taps, overshoots, reserve_taps, span
from feedline.codecs.jpeg.scan import ceil_div
from feedline.core.jit import inline, kernel
from feedline.core.memory import Record, fence, fetch_add, record_reader, stack_bytes
from feedline.core.planes import DONE, NEEDS_ROOM, Window
from feedline.core.scratch import arena_at, overflowed

FINISHED = -1

_axis_at = record_reader(AXIS)


@inline
def _reduction(style: Record, job: Record) -> int:
    """In draft, the most that leaves the resize still shrinking."""
    reduction = 1
    while style.draft and job.source == JPEG and 2 * reduction <= min(job.rows.scale, job.columns.scale, 8.0):
        reduction *= 2
    return reduction


@inline
def _reduce_axis(axis: Record, reduction: int, size: int, is_reversed: bool, reduced: Record) -> None:
    # A size that does not divide leaves a part pixel, which a reversed axis has at its start.
    low = axis.low + (-size % reduction if is_reversed else 0)
    high = low + axis.extent
    reduced.low, reduced.extent = low // reduction, ceil_div(high, reduction) - low // reduction
    reduced.shift = (axis.shift + (low if axis.step > 0 else -high) % reduction) / reduction
    reduced.scale, reduced.step, reduced.filter, reduced.antialias = axis.scale / reduction, axis.step, axis.filter, axis.antialias
    reduced.count, reduced.first, reduced.direction = axis.count, axis.first, axis.direction


@inline
def _paint_sample(style: Record, job: Record, arena: Record) -> int:
    arena.used = 0
    status, line = paint_fill(style, job, arena)
    if status != DONE or job.rows.count == 0 or job.columns.count == 0:
        return status
    reduction, axes = _reduction(style, job), stack_bytes()
    row_axis, column_axis = _axis_at(axes, 0), _axis_at(axes, 1)
    (height, width), (rows_reversed, columns_reversed) = upright_size(job), reversals(job.orientation)
    _reduce_axis(job.rows, reduction, height, rows_reversed, row_axis)
    _reduce_axis(job.columns, reduction, width, columns_reversed, column_axis)
    rows, columns = reserve_taps(row_axis, arena), reserve_taps(column_axis, arena)
    if overflowed(arena):
        return NEEDS_ROOM
    fill_taps(row_axis, rows)
    fill_taps(column_axis, columns)
    (top, bottom), (left, right) = span(rows, row_axis.count), span(columns, column_axis.count)
    window = Window(top, bottom, left, right)
    status, planes, channels = sample_planes(style, job, window, reduction, arena)
    if status == DONE and job.down_first and style.item == 1 and (overshoots(row_axis) or overshoots(column_axis)):
        status, planes = filter_bytes_down(job, planes, channels, rows, window, arena)
    if status != DONE:
        return status
    return resample(style, job, planes, channels, rows, column_axis, columns, line, arena)


@kernel
def paint(style_address: int, arena_address: int, index: int, claims: int) -> int:
    """Paint sample `index`, if it is not negative, then all that can be claimed from `claims`, if it is not 0.

    Any number of threads may run this on one pass. Returns `FINISHED`, or a sample that needs more scratch.
    """
    style, arena = pass_at(style_address, 0), arena_at(arena_address, 0)
    index = index if index >= 0 else fetch_add(claims, 1)
    while index < style.count:
        job = job_at(style.jobs, index)
        job.status = _paint_sample(style, job, arena)
        fence()
        if job.status == NEEDS_ROOM:
            return index
        index = fetch_add(claims, 1) if claims != 0 else style.count
    return FINISHED

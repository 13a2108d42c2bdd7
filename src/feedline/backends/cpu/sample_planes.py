"""Get the window of one sample as planes: decoded, gathered or cached, then turned upright and into its colours."""

from feedline.backends.cpu.gather import Strided, gather, plane_bytes, reserve_planes, to_grey
from feedline.backends.cpu.jobs import BGR, GREY, JPEG, PIXELS, RGB
from feedline.caches.store import NO_STORE, get, has_room, locate, needs_buffer, put
from feedline.codecs.jpeg.header import ceil_div, header_at
from feedline.codecs.jpeg.seek import decode_with_index
from feedline.core.digest import digest
from feedline.core.jit import inline
from feedline.core.memory import Record, clear_bytes
from feedline.core.planes import DONE, NEEDS_ROOM, PENDING, Planes, Window
from feedline.core.scratch import overflowed, reserve


@inline
def reversals(orientation: int) -> tuple[bool, bool]:
    """Whether the upright picture's rows, and its columns, run against the stored ones."""
    return orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)


@inline
def stored_window(window: Window, orientation: int, height: int, width: int) -> Window:
    """`height` and `width` are the upright picture's."""
    rows_reversed, columns_reversed = reversals(orientation)
    top, bottom = (height - window.bottom, height - window.top) if rows_reversed else (window.top, window.bottom)
    left, right = (width - window.right, width - window.left) if columns_reversed else (window.left, window.right)
    return Window(left, right, top, bottom) if orientation >= 5 else Window(top, bottom, left, right)


@inline
def upright_view(planes: Planes, item: int, orientation: int, height: int, width: int) -> Strided:
    rows_reversed, columns_reversed = reversals(orientation)
    origin, (row, column) = planes.origin, (item, planes.row) if orientation >= 5 else (planes.row, item)
    if rows_reversed:
        origin, row = origin + (height - 1) * row, -row
    if columns_reversed:
        origin, column = origin + (width - 1) * column, -column
    return Strided(origin, row, column, planes.plane)


@inline
def upright_size(job: Record) -> tuple[int, int]:
    return (job.width, job.height) if job.orientation >= 5 else (job.height, job.width)


@inline
def _stored_planes(style: Record, job: Record, window: Window, reduction: int, arena: Record) -> tuple[int, Planes]:
    whole = Window(0, job.height, 0, job.width)
    row, plane = plane_bytes(whole, style.item)
    size, key, keep = plane * job.channels, 0, False
    if style.decoded != NO_STORE and reduction == 1:
        key = digest(job.encoded, job.encoded_size, style.variant)
        entry = locate(style.decoded, key)
        buffer = reserve(arena, size if entry.size == size and needs_buffer(style.decoded) else 0)
        if overflowed(arena):
            return NEEDS_ROOM, Planes(0, 0, 0)
        found = (
            get(style.decoded, key, entry, buffer, size if entry.size == size else -1) if job.source != PIXELS else 0
        )
        if found != 0:
            return DONE, Planes(found, row, plane)
        asked = (job.window[1] - job.window[0]) * (job.window[3] - job.window[2])  # of a library, which gave no more
        keep = has_room(style.decoded, size) and asked in (0, job.height * job.width)
        window = whole if keep else window

    source, planes = Strided(job.pixels, job.row_stride, job.column_stride, job.channel_stride), Planes(0, 0, 0)
    if job.source == JPEG:
        header, index = header_at(job.header, 0), NO_STORE if keep else style.seek_points
        status, planes = decode_with_index(
            job.encoded, job.encoded_size, header, window, reduction, index, style.seek_share, arena
        )
        if status != DONE or not keep:
            return status, planes
        source = Strided(planes.origin, planes.row, 1, planes.plane)
    elif job.source != PIXELS:
        job.window[0], job.window[1], job.window[2], job.window[3] = window
        return PENDING, planes
    planes = reserve_planes(arena, window, job.channels, style.item)
    if overflowed(arena):
        return NEEDS_ROOM, planes
    if keep:
        clear_bytes(planes.origin, size)  # so that no other picture's pixels reach a cache file in the padding
    gather(source, window, job.channels, style.item, planes)
    if keep:
        put(style.decoded, key, planes.origin, size)
    return DONE, planes


@inline
def sample_planes(style: Record, job: Record, window: Window, reduction: int, arena: Record) -> tuple[int, Planes, int]:
    """Returns a status, the planes and how many there are. `window` is in the upright, reduced picture."""
    height, width = upright_size(job)
    height, width, channels = ceil_div(height, reduction), ceil_div(width, reduction), job.channels
    status, planes = _stored_planes(style, job, stored_window(window, job.orientation, height, width), reduction, arena)
    if status == DONE and job.orientation > 1:
        source = upright_view(planes, style.item, job.orientation, height, width)
        planes = reserve_planes(arena, window, channels, style.item)
        if overflowed(arena):
            return NEEDS_ROOM, planes, 0
        gather(source, window, channels, style.item, planes)
    if status == DONE and style.colour == GREY and channels == 3:
        grey = reserve_planes(arena, window, 1, 1)
        if overflowed(arena):
            return NEEDS_ROOM, planes, 0
        to_grey(planes, window, grey)
        return DONE, grey, 1
    if style.colour in (RGB, BGR) and channels == 1:
        return status, Planes(planes.origin, planes.row, 0), 3
    if style.colour == BGR:
        return status, Planes(planes.origin + 2 * planes.plane, planes.row, -planes.plane), 3
    return status, planes, channels

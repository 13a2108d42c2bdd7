"""Copy a window of pixels, however they are laid out, into planes.

Bounds: reads only the window's own pixels, since the source may be a user's array; the last vector of a row overlaps
the one before. Writes whole vectors into padded scratch.
"""

from collections.abc import Callable
from typing import NamedTuple

from feedline.core.jit import inline, routine
from feedline.core.lanes import Lanes, load_u8x8, load_u8x16, load_u8x32, shuffler, store, to_i32, to_u8
from feedline.core.memory import Record, copy_bytes, load_i32, load_u8, store_8, store_32
from feedline.core.planes import Planes, Window
from feedline.core.scratch import align, reserve

_reverse = shuffler(range(15, -1, -1))
_join_8, _join_16 = shuffler(range(16)), shuffler(range(32))
_first_rows, _last_rows = (shuffler(8 * x + y for y in range(first, first + 4) for x in range(8)) for first in (0, 4))
_row_0, _row_1, _row_2, _row_3 = (shuffler(range(8 * row, 8 * row + 8)) for row in range(4))


class Strided(NamedTuple):
    """Any layout, in bytes."""

    origin: int
    row: int
    column: int
    channel: int


@inline
def plane_bytes(window: Window, item: int) -> tuple[int, int]:
    """The strides of a window's rows and planes."""
    row = align((window.right - window.left) * item)
    return row, row * (window.bottom - window.top)


@inline
def reserve_planes(arena: Record, window: Window, channels: int, item: int) -> Planes:
    row, plane = plane_bytes(window, item)
    return Planes(reserve(arena, channels * plane) - window.top * row - window.left * item, row, plane)


def _splitter(item: int, step: int) -> Callable[[int, int, int, int], None]:
    """Make a function that splits the first three of every `step` values of a row into planes."""
    second = 16 * step - 32
    red, green, blue = (
        shuffler(
            at if at < 32 else at + 32 - second
            for at in (item * (byte // item * step + channel) + byte % item for byte in range(16))
        )
        for channel in range(3)
    )

    def split(source: int, target: int, plane: int, size: int) -> None:
        for start in range(0, size, 16):
            at = min(start, size - 16)
            front, back = load_u8x32(source + step * at), load_u8x32(source + step * at + second)
            store(target + at, red(front, back))
            store(target + plane + at, green(front, back))
            store(target + 2 * plane + at, blue(front, back))

    return inline(split)


_split_bytes, _split_padded_bytes, _split_floats = _splitter(1, 3), _splitter(1, 4), _splitter(4, 3)


@inline
def _four_columns(at: int, column: int) -> Lanes:
    near = _join_8(load_u8x8(at), load_u8x8(at + column))
    return _join_16(near, _join_8(load_u8x8(at + 2 * column), load_u8x8(at + 3 * column)))


@inline
def _store_four_rows(at: int, row: int, rows: Lanes) -> None:
    store(at, _row_0(rows, rows))
    store(at + row, _row_1(rows, rows))
    store(at + 2 * row, _row_2(rows, rows))
    store(at + 3 * row, _row_3(rows, rows))


@inline
def _transpose(origin: int, source: Strided, window: Window, target: int, row: int) -> None:
    """A plane whose rows are one byte apart, in blocks of 8×8."""
    for top in range(window.top, window.bottom, 8):
        y = min(top, window.bottom - 8) + (0 if source.row > 0 else 7)
        for left in range(window.left, window.right, 8):
            x = min(left, window.right - 8)
            at, to = origin + y * source.row + x * source.column, target + y * row + x
            near, far = _four_columns(at, source.column), _four_columns(at + 4 * source.column, source.column)
            _store_four_rows(to, row * source.row, _first_rows(near, far))
            _store_four_rows(to + 4 * row * source.row, row * source.row, _last_rows(near, far))


@inline
def _copy_row(source: int, column: int, target: int, width: int, item: int) -> None:
    if column == item:
        copy_bytes(target, source, width * item)
    elif column == -1 and width >= 16:
        for start in range(0, width, 16):
            x = min(start, width - 16)
            values = load_u8x16(source - x - 15)
            store(target + x, _reverse(values, values))
    elif item == 1:
        for x in range(width):
            store_8(target + x, load_u8(source + x * column))
    else:
        for x in range(width):
            store_32(target + 4 * x, load_i32(source + x * column))


@routine
def gather(source: Strided, window: Window, channels: int, item: int, planes: Planes) -> None:
    """Three channels four bytes apart are Pillow's RGBX: their last pixel must have its fourth byte too."""
    width = window.right - window.left
    if item == 1 and abs(source.row) == 1 and min(width, window.bottom - window.top) >= 8:
        for channel in range(channels):
            _transpose(
                source.origin + channel * source.channel,
                source,
                window,
                planes.origin + channel * planes.plane,
                planes.row,
            )
        return
    woven = channels >= 3 and source.channel == item and width * item >= 16
    for y in range(window.top, window.bottom):
        start, target = (
            source.origin + y * source.row + window.left * source.column,
            planes.origin + y * planes.row + window.left * item,
        )
        done = 3
        if woven and item == 1 and source.column == 3:
            _split_bytes(start, target, planes.plane, width)
        elif woven and item == 1 and source.column == 4:
            _split_padded_bytes(start, target, planes.plane, width)
        elif woven and item == 4 and source.column == 12:
            _split_floats(start, target, planes.plane, 4 * width)
        else:
            done = 0
        for channel in range(done, channels):
            _copy_row(start + channel * source.channel, source.column, target + channel * planes.plane, width, item)


@inline
def luma_of(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    """Pillow's ITU-R 601 luma, of vectors or of numbers. It keeps greys."""
    return red * 19595 + green * 38470 + blue * 7471 + 0x8000 >> 16


@routine
def to_grey(colour: Planes, window: Window, grey: Planes) -> None:
    for y in range(window.top, window.bottom):
        for x in range(window.left, window.right, 8):
            at = colour.origin + y * colour.row + x
            red, green, blue = load_u8x8(at), load_u8x8(at + colour.plane), load_u8x8(at + 2 * colour.plane)
            luma = luma_of(to_i32(red), to_i32(green), to_i32(blue))
            store(grey.origin + y * grey.row + x, to_u8(luma))

"""Copy rows of a picture into scratch with a margin about them, so that loops can read past its edges.

Bounds: every place is folded into the picture before it is read.
"""

from typing import NamedTuple

from feedline.backends.cpu.copying import LINE, repeat_bytes
from feedline.backends.cpu.frames import CONSTANT, REFLECT, REPLICATE, WRAP
from feedline.core.jit import inline
from feedline.core.memory import Record, copy_bytes, load_i32, load_i64, load_u8, store_8, store_32, store_64
from feedline.core.scratch import align, reserve


class Margined(NamedTuple):
    start: int
    row: int
    plane: int
    edge: int  # the bytes of one side's margin
    copies: int
    fill: int  # a whole row for each plane


@inline
def reserve_margined(frame: Record, rows: int, arena: Record) -> Margined:
    source = frame.source
    edge = frame.margin_x * source.pixel
    # An odd number of lines keeps rows in different cache sets.
    row = align(source.width * source.pixel + 2 * edge) | LINE
    plane = row * (rows + 2 * frame.margin_y)
    start = reserve(arena, plane * source.planes)
    return Margined(start, row, plane, edge, reserve(arena, 16 * edge), reserve(arena, row * source.planes))


@inline
def folded(place: int, length: int, border: int) -> int:
    if border == REPLICATE or length == 1:
        return min(max(place, 0), length - 1)
    if border == WRAP:
        return place % length
    period = 2 * length if border == REFLECT else 2 * length - 2
    place %= period
    return place if place < length else period - place - (border == REFLECT)


@inline
def list_copies(copies: int, margin: int, picture: Record, border: int) -> None:
    """For each byte of a row's two margins, the one of the row that it copies."""
    for place in range(2 * margin):
        x = folded(place - margin + (picture.width if place >= margin else 0), picture.width, border)
        for byte in range(picture.pixel):
            store_64(copies + 8 * (place * picture.pixel + byte), x * picture.pixel + byte)


@inline
def extend_row(row: int, size: int, edge: int, copies: int, item: int) -> None:
    """`item` is 1, or 4 if whole words can be copied."""
    for byte in range(0, edge, item):
        before, after = row + load_i64(copies + 8 * byte), row + load_i64(copies + 8 * (edge + byte))
        if item == 1:
            store_8(row - edge + byte, load_u8(before))
            store_8(row + size + byte, load_u8(after))
        else:
            store_32(row - edge + byte, load_i32(before))
            store_32(row + size + byte, load_i32(after))


@inline
def prepare_margins(frame: Record, margined: Margined) -> None:
    pixel = frame.source.pixel
    if frame.border == CONSTANT:
        for plane in range(frame.source.planes):
            repeat_bytes(margined.fill + plane * margined.row, frame.fill + plane * pixel, pixel, margined.row)
        return
    list_copies(margined.copies, frame.margin_x, frame.source, frame.border)


@inline
def _copy_row(frame: Record, margined: Margined, source: int, fill: int, target: int) -> None:
    size, edge = frame.source.width * frame.source.pixel, margined.edge
    copy_bytes(target + edge, source, size)
    if frame.border == CONSTANT:
        copy_bytes(target, fill, edge)
        copy_bytes(target + edge + size, fill, edge)
        return
    extend_row(target + edge, size, edge, margined.copies, 1)


@inline
def fill_margined(frame: Record, margined: Margined, source: int, top: int, bottom: int) -> None:
    """With these rows and their margins, and point the frame's source at them."""
    picture, first = frame.source, top - frame.margin_y
    for plane in range(picture.planes):
        fill = margined.fill + plane * margined.row
        for y in range(first, bottom + frame.margin_y):
            target = margined.start + plane * margined.plane + (y - first) * margined.row
            is_inside = 0 <= y < picture.height
            if frame.border == CONSTANT and not is_inside:
                copy_bytes(target, fill, margined.row)
                continue
            row = plane * picture.height + (y if is_inside else folded(y, picture.height, frame.border))
            _copy_row(frame, margined, source + row * picture.width * picture.pixel, fill, target)
    picture.origin = margined.start - first * margined.row + margined.edge
    picture.row, picture.plane = margined.row, margined.plane

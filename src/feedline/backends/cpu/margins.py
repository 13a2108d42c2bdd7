"""Copy rows of a picture into scratch with a margin about them, so that loops can read past its edges.

Bounds: every place is folded into the picture before it is read.
"""

from typing import NamedTuple

from feedline.backends.cpu.frames import CONSTANT, REFLECT, REPLICATE, WRAP
from feedline.core.jit import inline
from feedline.core.memory import Record, copy_bytes, load_i64, load_u8, store_8, store_64
from feedline.core.scratch import align, reserve


class Margined(NamedTuple):
    start: int
    row: int
    plane: int
    edge: int  # the bytes of one side's margin
    copies: int  # for each byte of both margins, the one of the row that it copies
    fill: int  # a whole row for each plane


@inline
def reserve_margined(frame: Record, rows: int, arena: Record) -> Margined:
    source = frame.source
    edge = frame.margin_x * source.pixel
    row = (
        align(source.width * source.pixel + 2 * edge) | 64
    )  # an odd number of lines keeps rows in different cache sets
    plane = row * (rows + 2 * frame.margin_y)
    start = reserve(arena, plane * source.planes)
    return Margined(start, row, plane, edge, reserve(arena, 16 * edge), reserve(arena, row * source.planes))


@inline
def _folded(place: int, length: int, border: int) -> int:
    if border == REPLICATE or length == 1:
        return min(max(place, 0), length - 1)
    if border == WRAP:
        return place % length
    period = 2 * length if border == REFLECT else 2 * length - 2
    place %= period
    return place if place < length else period - place - (border == REFLECT)


@inline
def repeat_bytes(target: int, pattern: int, done: int, size: int) -> None:
    """Fill `size` bytes from a pattern of `done`, which is no longer."""
    copy_bytes(target, pattern, done)
    while done < size:
        copy_bytes(target + done, target, min(done, size - done))
        done *= 2


@inline
def prepare_margins(frame: Record, margined: Margined) -> None:
    pixel, width = frame.source.pixel, frame.source.width
    if frame.border == CONSTANT:
        for plane in range(frame.source.planes):
            repeat_bytes(margined.fill + plane * margined.row, frame.fill + plane * pixel, pixel, margined.row)
        return
    for place in range(2 * frame.margin_x):
        x = _folded(place - frame.margin_x + (width if place >= frame.margin_x else 0), width, frame.border)
        for byte in range(pixel):
            store_64(margined.copies + 8 * (place * pixel + byte), x * pixel + byte)


@inline
def _copy_row(frame: Record, margined: Margined, source: int, fill: int, target: int) -> None:
    size, edge = frame.source.width * frame.source.pixel, margined.edge
    copy_bytes(target + edge, source, size)
    if frame.border == CONSTANT:
        copy_bytes(target, fill, edge)
        copy_bytes(target + edge + size, fill, edge)
        return
    for byte in range(edge):
        store_8(target + byte, load_u8(source + load_i64(margined.copies + 8 * byte)))
        store_8(target + edge + size + byte, load_u8(source + load_i64(margined.copies + 8 * (edge + byte))))


@inline
def fill_margined(frame: Record, margined: Margined, source: int, top: int, bottom: int) -> None:
    """With these rows and their margins, and point the frame's source at them."""
    picture, first = frame.source, top - frame.margin_y
    for plane in range(picture.planes):
        fill = margined.fill + plane * margined.row
        for y in range(first, bottom + frame.margin_y):
            target, is_inside = (
                margined.start + plane * margined.plane + (y - first) * margined.row,
                0 <= y < picture.height,
            )
            if frame.border == CONSTANT and not is_inside:
                copy_bytes(target, fill, margined.row)
                continue
            row = plane * picture.height + (y if is_inside else _folded(y, picture.height, frame.border))
            _copy_row(frame, margined, source + row * picture.width * picture.pixel, fill, target)
    picture.origin = margined.start - first * margined.row + margined.edge
    picture.row, picture.plane = margined.row, margined.plane

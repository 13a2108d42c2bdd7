"""Rows of tiles, with titles at the left and captions above and below."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from feedline.previewing.tiles import SIDE, font

_MARGIN, _GAP, _FRAME_GAP, _LINE = 170, 10, 2, 15
_PAPER, _OUTPUT_PAPER, _INK, _FAINT_INK = "#ffffff", "#e4ecf5", "#101010", "#606060"


class Cell(NamedTuple):
    frames: list[Image.Image]
    captions: list[str]


class Row(NamedTuple):
    title: str
    remarks: list[str]
    cells: list[Cell]
    is_output: bool


def lettering(text: str) -> str:
    """As Pillow's own font can draw it."""
    letters = unicodedata.normalize("NFKD", text.replace("×", "x"))
    return "".join(
        letter if " " <= letter <= "~" else "" if unicodedata.combining(letter) else "?" for letter in letters
    )


def _write(pen: ImageDraw.ImageDraw, place: tuple[int, int], text: str, room: int, size: int, ink: str) -> None:
    """What is too long loses its middle, since files' names differ at their ends."""
    whole = shown = lettering(text)
    kept = min(len(whole) // 2, room // 4)
    while kept and pen.textlength(shown, font(size)) > room:
        shown, kept = f"{whole[:kept]}..{whole[-kept:]}", kept - 1
    pen.text(place, shown, ink, font(size))


def _height(row: Row) -> int:
    tallest = max((frame.height for cell in row.cells for frame in cell.frames), default=0)
    return (
        max(
            tallest + _LINE * max(len(cell.captions) for cell in row.cells),
            _LINE * (len(row.title.splitlines()) + len(row.remarks)),
        )
        + _GAP
    )


def sheet(headings: Sequence[Sequence[str]], rows: Sequence[Row]) -> Image.Image:
    """`headings` has some lines for each column."""
    frames = max(max(len(cell.frames) for row in rows for cell in row.cells), 1)
    room = frames * (SIDE + _FRAME_GAP) - _FRAME_GAP
    lefts = [_MARGIN + column * (room + _GAP) for column in range(len(headings) + 1)]
    top = _GAP + _LINE * max(map(len, headings))
    page = Image.new("RGB", (lefts.pop(), top + sum(map(_height, rows))), _PAPER)
    pen = ImageDraw.Draw(page)
    for left, lines in zip(lefts, headings, strict=True):
        for number, line in enumerate(lines):
            _write(pen, (left, _GAP // 2 + number * _LINE), line, room, 12, _INK)
    for row in rows:
        pen.rectangle((0, top, page.width, top + _height(row)), _OUTPUT_PAPER if row.is_output else _PAPER)
        y = top + _GAP // 2
        texts = [(line, 13, _INK) for line in row.title.splitlines()] + [(line, 11, _FAINT_INK) for line in row.remarks]
        for number, (line, size, ink) in enumerate(texts):
            _write(pen, (_GAP // 2, y + number * _LINE), line, _MARGIN - _GAP, size, ink)
        for left, (pictures, captions) in zip(lefts, row.cells, strict=True):
            for number, picture in enumerate(pictures):
                page.paste(picture, (left + number * (picture.width + _FRAME_GAP), y))
            below = y + (pictures[0].height if pictures else 0) + 1
            for number, line in enumerate(captions):
                _write(pen, (left, below + number * _LINE), line, room, 11, _FAINT_INK)
        top += _height(row)
    return page

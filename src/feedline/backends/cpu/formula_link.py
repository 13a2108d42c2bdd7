"""Fill in the frames that a formula's compiled loops work from.

Bounds: a picture that is read at the output's own place has the output's size, the source's margin covers every tap,
and a loop gets only rows that are as long as its vectors.
"""

import functools
from typing import Any

import numpy as np

from feedline.backends.cpu.formula_runner import run_formula
from feedline.backends.cpu.frames import BORDERS, FRAME, PICTURES
from feedline.backends.cpu.links import Link, check_same_size, picture_addresses, pixels_of, row_addresses
from feedline.backends.cpu.loop_access import gather_span
from feedline.backends.cpu.loop_code import compiled, lanes_of
from feedline.core.errors import refuse
from feedline.formulas.pixels import Format
from feedline.formulas.programs import Program
from feedline.formulas.tape import BETWEEN, FIRST_OTHER, SOURCE
from feedline.graph.stages import FORMULA_TYPES, Formula, Picture

_MOST_BYTES = 1 << 32  # a gather's offsets have 32 bits
_CARRIERS = {1: np.uint8, 2: np.uint16, 4: np.float32, 8: np.float32}


def carried(form: Format) -> Format:
    """Other types are only ever moved, so their bits pass for one that formulas know."""
    if form.dtype.name in FORMULA_TYPES:
        return form
    carrier = np.dtype(_CARRIERS[form.dtype.itemsize])
    return form._replace(dtype=carrier, channels=form.channels * form.dtype.itemsize // carrier.itemsize)


class _Prepared:
    """All that follows from the program alone."""

    def __init__(self, program: Program) -> None:
        self.frame, loops = np.zeros(1, FRAME), program.loops
        named = {name: getattr(program, name) for name in ("main", "measuring", "down")}
        self.loops = {name: loop for name, loop in named.items() if loop is not None}
        self.narrowest = {
            name: -(-lanes_of(loop) // (loop.formats[loop.over].channels if loop.by_value else 1))
            for name, loop in self.loops.items()
        }
        for name, form in zip(PICTURES, program.main.formats, strict=False):
            self.frame[name]["pixel"], self.frame[name]["planes"] = form.pixel_bytes, form.planes
        self.frame["between"]["height"], self.frame["beside"] = program.layers, program.beside
        reads, (least, most) = [tap for loop in loops for tap in loop.taps("read", SOURCE)], gather_span(program.main)
        self.frame["gathers"] = gathers = bool(program.main.taps("gather", SOURCE))
        reach = most - least + 1 if gathers else 0
        self.margins = max(reach, 0, *(abs(tap.dx) for tap in reads)), max(reach, 0, *(abs(tap.dy) for tap in reads))
        self.frame["margin_x"], self.frame["margin_y"] = self.margins
        for name, loop in self.loops.items():
            self.frame[name] = compiled(loop, lanes_of(loop))

    def frames(self, count: int) -> np.ndarray:
        return self.frame.view(np.int64)[np.newaxis].repeat(count, axis=0).view(FRAME)[:, 0]  # records copy slowly


_prepared = functools.lru_cache(maxsize=1024)(_Prepared)


def _check_bytes(picture: Picture, margins: tuple[int, int], where: Any) -> None:
    row = (picture.width + 2 * margins[0]) * picture.form.pixel_bytes + 128
    size = (picture.height + 2 * margins[1]) * row * picture.form.planes
    refuse((size >= _MOST_BYTES) & where, "it would take {} bytes, past the limit of 4 GiB", size, remedy="Resize it")


def numbers_of(formula: Formula, program: Program, count: int) -> np.ndarray:
    numbers, start = np.empty((count, max(program.numbers, 1)), np.float32), 0
    for value in formula.numbers.values():
        if not isinstance(value, Picture):
            rows = value.reshape(len(value), -1)
            numbers[:, start : start + rows.shape[1]], start = rows, start + rows.shape[1]
    return numbers


def check_sizes(formula: Formula, program: Program, source: Picture, target: Picture) -> None:
    others = (value for value in formula.numbers.values() if isinstance(value, Picture))
    for number, picture in ((SOURCE, source), *enumerate(others, FIRST_OTHER)):
        if number in program.read_in_place and picture.height is not target.height:
            check_same_size(target.size, picture.size, True if formula.where is None else formula.where)


def formula_link(
    formula: Formula, source: Picture, target: Picture, keys: Any, planar: bool | None
) -> tuple[Link, Format]:
    """And the format that it gives. Of `target`, only the size counts."""
    form, where = carried(source.form), True if formula.where is None else formula.where
    program = formula.program(form, planar)
    check_sizes(formula, program, source, target)
    prepared, count = _prepared(program), len(source.height)
    frames, numbers, fill = prepared.frames(count), numbers_of(formula, program, count), None
    frames["numbers"], frames["key"], frames["border"] = row_addresses(numbers), keys, BORDERS.index(formula.border)
    if formula.border == "constant":
        frames["fill"] = row_addresses(fill := pixels_of(formula.fill, source))
    others = [value for value in formula.numbers.values() if isinstance(value, Picture)]
    pictures = (target, source, source, *others)
    for number, (name, picture) in enumerate(zip(PICTURES, pictures, strict=False)):
        fields = frames[name]
        fields["width"] = picture.width
        if number == BETWEEN:
            continue
        fields["height"] = picture.height
        if number >= FIRST_OTHER:
            _check_bytes(picture, (0, 0), where)
            fields["origin"], fields["row"] = picture_addresses(picture), picture.width * picture.form.pixel_bytes
            fields["plane"] = fields["row"] * picture.height
    if any(prepared.margins):
        _check_bytes(source, prepared.margins, where)
    for name, loop in prepared.loops.items():
        if (width := pictures[loop.over].width).min() < prepared.narrowest[name]:
            frames[name][width < prepared.narrowest[name]] = compiled(loop, 1)
    return Link(run_formula, frames, (numbers, fill, others)), program.result if form is source.form else source.form

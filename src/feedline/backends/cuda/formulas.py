"""Launch a formula's loops over a batch."""

import functools
from typing import Any

import numpy as np

from feedline.backends.cpu.formula_link import carried, check_sizes, numbers_of
from feedline.backends.cpu.links import pixels_of
from feedline.backends.cuda.batches import Images, of_rows, table_of
from feedline.backends.cuda.device import Buffer, Device
from feedline.backends.cuda.formula_code import body_of
from feedline.backends.cuda.scalars import maximum, minimum
from feedline.formulas.pixels import Format
from feedline.formulas.programs import Loop, Program
from feedline.formulas.sampling import Border
from feedline.formulas.tape import BETWEEN
from feedline.graph.stages import Formula, Picture, Size

_WAYS = ("mean", "minimum", "maximum")
_MEAN, _MINIMUM, _ = range(3)


def _finish_measures(sample: int, item: int, table: Any, measures: Any, columns: Any, numbers: Any) -> None:
    """The table has each sample's start, width and height; `measures`, each one's way and place."""
    if item < len(measures):
        way, width = measures[item, 0], table[sample, 1]
        start, share = table[sample, 0] + item * width, np.float32(1) / np.float32(width * table[sample, 2])
        result, lost = columns[start], np.float32(0)
        for at in range(start + 1, start + width):
            if way == _MEAN:  # Kahan's sum, since float32 would drift
                addend = columns[at] - lost
                total = result + addend
                result, lost = total, (total - result) - addend
            else:
                result = minimum(columns[at], result) if way == _MINIMUM else maximum(columns[at], result)
        numbers[sample, measures[item, 1]] = result * share if way == _MEAN else result


@functools.lru_cache(maxsize=1024)
def _bodies(program: Program, border: Border) -> dict[int, Any]:
    """By the `id` of each loop, which is slow to hash."""
    return {id(loop): body_of(loop, border) for loop in program.loops}


def _as(device: Device, images: Images, form: Format) -> Images:
    """The same bytes, in a format that carries them."""
    if images.dtype == form.dtype:
        return images
    starts = images.starts * images.dtype.itemsize // form.dtype.itemsize
    return images._replace(values=device.view(images.values, form.dtype), starts=starts)


def computed(
    device: Device,
    formula: Formula,
    source: Images,
    wholes: tuple[Picture, Picture],
    rows: np.ndarray,
    keys: Any,
    planar: bool | None,
) -> Images:
    """Of these rows of the batch, whose pictures before and after are `wholes`."""
    form = carried(wholes[0].form)
    program = formula.program(form, planar)
    check_sizes(formula, program, *wholes)
    result, size = (
        program.result if form is wholes[0].form else wholes[0].form,
        Size(*(each[rows] for each in wholes[1].size)),
    )
    target = Images.empty(device, size, result.channels, result.dtype, result.planar)
    others = [
        Images.of_other(device, each).only(rows) for each in formula.numbers.values() if isinstance(each, Picture)
    ]
    source, between = _as(device, source, form), program.main.formats[BETWEEN]
    layers = (
        Images.empty(device, source.size, program.layers * between.channels, between.dtype, False)
        if program.down
        else source
    )
    numbers = device.upload(numbers_of(formula, program, len(wholes[0].height))[rows])
    fills = device.upload(of_rows(pixels_of(formula.fill, wholes[0]), rows).view(form.dtype))

    def launch(loop: Loop, first: Images, items: np.ndarray) -> None:
        pictures = [first, source, layers, *others]
        columns = (part for each in pictures for part in (each.starts, each.width, each.height))
        table, body = table_of(device, *columns, of_rows(keys, rows)), _bodies(program, formula.border)[id(loop)]
        most = int(items.max()) * (loop.formats[loop.over].channels if loop.by_value else 1)
        device.launch(body, len(rows), most, table, numbers, fills, *(each.values for each in pictures))

    if (measuring := program.measuring) is not None:
        columns = Images.empty(device, Size(len(measuring.measures), source.width), 1, np.dtype(np.float32), True)
        launch(measuring, columns, source.width)
        _finish(device, measuring, columns, source, numbers)
    stored = _as(device, target, program.result)
    if program.down is not None:
        launch(program.down, stored, source.pixels)
    launch(program.main, stored, target.pixels)
    return target


def _finish(device: Device, loop: Loop, columns: Images, source: Images, numbers: Buffer) -> None:
    table = table_of(device, columns.starts, source.width, source.height)
    measures = device.upload(np.array([(_WAYS.index(way), place) for way, place in loop.measures], np.int64))
    device.launch(_finish_measures, len(source.starts), len(loop.measures), table, measures, columns.values, numbers)

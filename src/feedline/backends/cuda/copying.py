"""Kernels that copy or convert whole pictures, and that paste rectangles."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.backends.cpu.links import pixels_of
from feedline.backends.cpu.stage_links import clipped
from feedline.backends.cuda.batches import Images, OnDevice, held_as, of_rows, table_of
from feedline.backends.cuda.device import Device
from feedline.backends.cuda.scalars import brain_float_bits, from_bits, from_half_bits, half_bits, split
from feedline.graph.stages import Paste, Patch, Picture

_FLOAT32 = np.dtype(np.float32)


def _copy(sample: int, item: int, table: Any, target: Any, source: Any) -> None:
    if item < table[sample, 0]:
        target[table[sample, 1] + item] = source[table[sample, 2] + item]


def _narrow(sample: int, item: int, table: Any, target: Any, source: Any, is_half: int) -> None:
    if item < table[sample, 0]:
        value = source[table[sample, 2] + item]
        target[table[sample, 1] + item] = half_bits(value) if is_half else brain_float_bits(value)


def _widen(sample: int, item: int, table: Any, target: Any, source: Any, is_half: int) -> None:
    if item < table[sample, 0]:
        bits = source[table[sample, 2] + item]
        target[table[sample, 1] + item] = from_half_bits(bits) if is_half else from_bits(np.int32(bits) << 16)


def for_each_value(device: Device, body: Any, target: Images, source: Images, *arguments: Any) -> Images:
    table = table_of(device, source.lengths, target.starts, source.starts)
    device.launch(body, len(source.starts), int(source.lengths.max()), table, target.values, source.values, *arguments)
    return target


def copy(device: Device, target: Images, source: Images) -> Images:
    return for_each_value(device, _copy, target, source) if len(source.starts) else target


def narrowed(device: Device, source: Images, dtype: np.dtype) -> Images:
    """From float32 to a 16-bit float."""
    return for_each_value(device, _narrow, source.alike(device, dtype), source, int(dtype == np.float16))


def widened(device: Device, source: Images) -> Images:
    return for_each_value(device, _widen, source.alike(device, _FLOAT32), source, int(source.dtype == np.float16))


def _paste(sample: int, item: int, table: Any, target: Any, source: Any) -> None:
    """The table has rows, columns and channels; then a start and three strides, of the target and of the source."""
    if item < table[sample, 0] * table[sample, 1]:
        y, x = split(item, table[sample, 1])
        to = table[sample, 3] + y * table[sample, 4] + x * table[sample, 5]
        at = table[sample, 7] + y * table[sample, 8] + x * table[sample, 9]
        for channel in range(table[sample, 2]):
            target[to + channel * table[sample, 6]] = source[at + channel * table[sample, 10]]


def _placed(images: Images, top: np.ndarray, left: np.ndarray) -> tuple[Any, ...]:
    row, column, _ = images.strides
    return images.starts + top.astype(np.int64) * row + left.astype(np.int64) * column, *images.strides


def _paste_patch(device: Device, patch: Patch, target: Images, whole: Picture, rows: np.ndarray) -> None:
    shows = Images.of_other(device, patch.shows).only(rows) if isinstance(patch.shows, Picture) else None
    room = (np.inf, np.inf) if shows is None else shows.size
    top, left, height, width, y, x = (of_rows(part, rows) for part in (*patch[:4], *patch[5:]))
    (top, height, y), (left, width, x) = (
        clipped(top, height, y, target.height, room[0]),
        clipped(left, width, x, target.width, room[1]),
    )
    if shows is None:
        colours = of_rows(pixels_of(patch.shows, whole), rows)
        values = device.upload(colours.view(held_as(target.dtype)).reshape(-1))
        origin: tuple[Any, ...] = np.arange(len(rows)) * colours.shape[1], 0, 0, 1
    else:
        values, origin = shows.values, _placed(shows, y, x)
    if most := int((height * width).max()):
        table = table_of(device, height, width, target.channels, *_placed(target, top, left), *origin)
        device.launch(_paste, len(rows), most, table, target.values, values)


def _uploaded(device: Device, patches: Sequence[Patch]) -> Iterator[Patch]:
    """Each batch once, however many patches show it."""
    batches: dict[int, OnDevice] = {}
    for patch in patches:
        if isinstance(shows := patch.shows, Picture):
            if id(shows.batch) not in batches:
                batches[id(shows.batch)] = OnDevice.of(device, shows.batch)
            patch = patch._replace(shows=shows._replace(batch=batches[id(shows.batch)]))
        yield patch


def pasted(device: Device, stage: Paste, source: Images, whole: Picture, rows: np.ndarray) -> Images:
    target = copy(device, source.alike(device), source)
    for patch in _uploaded(device, stage.patches):
        _paste_patch(device, patch, target, whole, rows)
    return target

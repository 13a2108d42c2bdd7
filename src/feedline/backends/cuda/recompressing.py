"""What saving as a JPEG with 4:2:0 chroma and loading again does, in libjpeg's own integers.

A picture's planes are padded to whole MCUs: luma, and then the two chroma planes, one above the other.
"""

from typing import Any

import numpy as np

from feedline.backends.cpu.recompressing import CB, CHROMA_ROUNDING, CR, LUMA, LUMA_ROUNDING, WIDEST_UNSMOOTHED
from feedline.backends.cuda.batches import Images
from feedline.backends.cuda.device import Device
from feedline.backends.cuda.jpeg.colour import chroma_at, to_rgb
from feedline.backends.cuda.jpeg.idct import transform
from feedline.backends.cuda.linking import Linker
from feedline.backends.cuda.scalars import clamp, split
from feedline.codecs.jpeg import idct, quantising
from feedline.core.memory import record_type
from feedline.core.ragged import starts_of

_PICTURE = record_type(
    **dict.fromkeys(("source", "target", "width", "height", "channels", "column", "channel", "quality"), np.int64),
    **dict.fromkeys(("start", "luma", "values", "mcus_across"), np.int64),
    **dict.fromkeys(("across", "down", "last_chroma_x", "last_chroma_y"), np.int64),  # for upsampling
)
_FORWARD_ACROSS, _FORWARD_DOWN, _BACK_DOWN, _BACK_ACROSS = range(4)
_SHIFTS = (quantising.ROW_SHIFT, quantising.COLUMN_SHIFT, idct.COLUMN_SHIFT, idct.ROW_SHIFT)


def _weighed(picture: Any, source: Any, y: int, x: int, plane: int) -> Any:
    """Luma, Cb or Cr. The picture's edges are repeated."""
    at = picture.source + (min(y, picture.height - 1) * picture.width + min(x, picture.width - 1)) * picture.column
    if picture.channels == 1:
        return np.int64(source[at])
    green, weights = np.int64(source[at + picture.channel]), LUMA if plane == 0 else CB if plane == 1 else CR
    total = (green - np.int64(source[at])) * weights[0] + (
        green - np.int64(source[at + 2 * picture.channel])
    ) * weights[1]
    return green + (total + LUMA_ROUNDING >> 16) if plane == 0 else total + CHROMA_ROUNDING >> 16


def _separate(sample: int, item: int, pictures: Any, planes: Any, source: Any) -> None:
    picture = pictures[sample]
    if item < picture.luma:
        y, x = split(item, 16 * picture.mcus_across)
        planes[picture.start + item] = _weighed(picture, source, y, x, 0) - 128
    elif item < picture.values:
        plane, within = split(item - picture.luma, picture.luma // 4)
        y, x = split(within, 8 * picture.mcus_across)
        top, total = 2 * min(y, picture.last_chroma_y), 1 + (x & 1)
        for corner in range(4):
            total += _weighed(picture, source, top + (corner >> 1), 2 * x + (corner & 1), plane + 1)
        planes[picture.start + item] = (total >> 2) - 128


def _transform_axis(
    sample: int, item: int, pictures: Any, target: Any, source: Any, tables: Any, turn: int, shift: int
) -> None:
    picture, (basis, steps) = pictures[sample], tables
    if item >= picture.values:
        return
    is_chroma = item >= picture.luma
    stride = picture.mcus_across * (8 if is_chroma else 16)
    y, x = split(item - (picture.luma if is_chroma else 0), stride)
    place, step = (y & 7, stride) if turn in (_FORWARD_DOWN, _BACK_DOWN) else (x & 7, 1)
    first, total = picture.start + item - place * step, 1 << shift - 1
    for other in range(8):
        total += np.int64(source[first + other * step]) * (
            basis[place, other] if turn < _BACK_DOWN else basis[other, place]
        )
    total >>= shift
    if turn == _FORWARD_DOWN:  # it is 8 times too large, and halves round away from zero
        size = quantising.scaled_step(steps[1 if is_chroma else 0, y & 7, x & 7], picture.quality)
        multiple = split(abs(total) + 4 * size, 8 * size)[0] * size
        total = multiple if total > 0 else -multiple
    target[picture.start + item] = clamp(total + 128, 0, 255) if turn == _BACK_ACROSS else total


def _join(sample: int, item: int, pictures: Any, target: Any, planes: Any) -> None:
    picture = pictures[sample]
    if item >= picture.width * picture.height:
        return
    (y, x), at = split(item, picture.width), picture.target + item * picture.column
    luma = np.int64(planes[picture.start + 16 * y * picture.mcus_across + x])
    if picture.channels == 1:
        target[at] = luma
        return
    if picture.across == 1:
        y, x = y >> 1, x >> 1
    start = picture.start + picture.luma
    cb, cr = chroma_at(picture, planes, start, y, x), chroma_at(picture, planes, start + picture.luma // 4, y, x)
    target[at], target[at + picture.channel], target[at + 2 * picture.channel] = to_rgb(luma, cb, cr)


def _basis() -> np.ndarray:
    """A row for each frequency. The forward transform has the same numbers as the inverse."""
    in_python = Linker(lambda function: function, {}).link(transform)
    return np.array([in_python(unit, 0) for unit in np.eye(8, dtype=int).tolist()], np.int32)


_BASIS = _basis()


def recompressed(device: Device, source: Images, quality: np.ndarray) -> Images:
    target, table = source.alike(device), np.empty(len(quality), _PICTURE)
    table["source"], table["target"], table["quality"], table["channels"] = (
        source.starts,
        target.starts,
        quality,
        source.channels,
    )
    (table["height"], table["width"]), (_, table["column"], table["channel"]) = source.size, source.strides
    table["mcus_across"] = (source.width + 15) // 16
    table["luma"] = 256 * table["mcus_across"] * ((source.height + 15) // 16)
    table["values"] = table["luma"] * (1 + source.channels // 3 / 2)
    table["start"] = starts_of(table["values"])
    table["last_chroma_y"], table["last_chroma_x"] = (source.height - 1) // 2, (source.width - 1) // 2
    table["across"] = table["down"] = 1 + (source.width > WIDEST_UNSMOOTHED)
    pictures, grid = device.upload(table), (len(table), int(table["values"].max()))
    planes, spare = (device.empty(int(table["values"].sum()), np.int32) for _ in range(2))
    tables = device.upload(_BASIS), device.upload(quantising.STANDARD_STEPS.astype(np.int32))
    device.launch(_separate, *grid, pictures, planes, source.values)
    for turn, shift in enumerate(_SHIFTS):
        device.launch(_transform_axis, *grid, pictures, spare, planes, tables, turn, shift)
        planes, spare = spare, planes
    device.launch(_join, len(table), int(source.pixels.max()), pictures, target.values, planes)
    return target

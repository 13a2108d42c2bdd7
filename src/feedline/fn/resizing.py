"""Resizing, with the sizes of torchvision and the filters of Pillow."""

import functools
from collections.abc import Sequence

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.fn.cropping import random_window
from feedline.graph.arguments import Numbers, PerSample, at_most_one, one_of_these, scalar, several
from feedline.graph.families import warp
from feedline.graph.pictures import Axis, Filter, Size, Warp
from feedline.types import INTERP_LINEAR, INTERP_TRIANGULAR, InterpType

_resizer = functools.partial(warp, hints=("minibatch_size", "temp_buffer_hint"), takes_dtype=True)


def _filter(
    interp_type: InterpType, min_filter: InterpType | None, mag_filter: InterpType | None, antialias: bool
) -> Filter:
    shrinking = InterpType(min_filter or interp_type)
    return Filter(shrinking, InterpType(mag_filter or interp_type), bool(antialias) or shrinking is INTERP_TRIANGULAR)


def _in_proportion(size: Size, target: Size, by_height: np.ndarray) -> Size:
    """One side meets its target, and the other is rounded down."""
    height = np.where(by_height, target.height, np.floor(target.width * size.height / size.width))
    width = np.where(by_height, np.floor(target.height * size.width / size.height), target.width)
    unknown = 0.0 * (size.height + size.width + target.height + target.width)
    return Size(np.maximum(height, 1.0) + unknown, np.maximum(width, 1.0) + unknown)


def _fitted(size: Size, target: Size, mode: str) -> Size:
    """A side of 0 in `target` is not given."""
    height, width = target
    both = (height != 0) & (width != 0)
    if mode == "stretch":
        return Size(np.where(height == 0, size.height, height), np.where(width == 0, size.width, width))
    taller = height * size.width >= width * size.height
    free = _in_proportion(size, target, np.where(both, taller == (mode == "not_smaller"), height != 0))
    if mode != "default":
        return free
    return Size(np.where(height == 0, free.height, height), np.where(width == 0, free.width, width))


def _limited(wanted: Size, limit: Size, keeps_ratio: bool) -> Size:
    refuse((limit.height < 1) | (limit.width < 1), "`max_size` must be 1 or more")
    if not keeps_ratio:
        return Size(*map(np.minimum, wanted, limit))
    shrunk = _in_proportion(wanted, limit, wanted.height * limit.width >= wanted.width * limit.height)
    fits = (wanted.height <= limit.height) & (wanted.width <= limit.width)
    return Size(*(np.where(fits, side, less) for side, less in zip(wanted, shrunk, strict=True)))


def _region(image: Size, start: Numbers, end: Numbers, relative: bool) -> tuple[Size, Size]:
    """The origin and the signed extent."""
    if start is None and end is None:
        return Size(0.0, 0.0), image
    if start is None or end is None:
        raise PipelineError("`roi_start` and `roi_end` must be given together.")
    starts, extents = [], []
    for length, first, last in zip(image, several("roi_start", start, 2), several("roi_end", end, 2), strict=True):
        first, last = (first * length, last * length) if relative else (first, last)
        outside = (np.minimum(first, last) < 0) | (np.maximum(first, last) > length) | (first == last)
        refuse(outside, "the region from {} to {} is not a part of its {} pixels", first, last, length)
        starts.append(first)
        extents.append(last - first)
    return Size(*starts), Size(*extents)


def _stretched(length: Numbers, start: Numbers, span: Numbers, side: Numbers) -> Axis:
    if np.count_nonzero(mirrors := side < 0):
        start, span = start + span * mirrors, np.where(mirrors, -span, span)
    return Axis(length := np.rint(length), start, span / length)


@_resizer
def resize(
    image: Size,
    *,
    size: PerSample[int | Sequence[int]] = None,
    resize_x: PerSample[int] = None,
    resize_y: PerSample[int] = None,
    resize_shorter: PerSample[int] = None,
    resize_longer: PerSample[int] = None,
    mode: str | None = None,
    max_size: PerSample[int | Sequence[int]] = None,
    roi_start: PerSample[Sequence[float]] = None,
    roi_end: PerSample[Sequence[float]] = None,
    roi_relative: bool = False,
    interp_type: InterpType = INTERP_LINEAR,
    min_filter: InterpType | None = None,
    mag_filter: InterpType | None = None,
    antialias: bool = True,
) -> Warp:
    """Resize to `size` (height, width), or by one side, keeping the aspect ratio. A negative side mirrors."""
    for name, side in (("resize_x", resize_x), ("resize_y", resize_y)):
        at_most_one(size=size, resize_shorter=resize_shorter, resize_longer=resize_longer, **{name: side})
    at_most_one(mode=mode, resize_shorter=resize_shorter, resize_longer=resize_longer)
    mode = (
        "not_smaller"
        if resize_shorter is not None
        else "not_larger"
        if resize_longer is not None
        else mode or "default"
    )
    one_of_these("mode", mode, "default", "stretch", "not_larger", "not_smaller")
    both = next((value for value in (size, resize_shorter, resize_longer) if value is not None), None)
    sides = [np.zeros(1) if side is None else scalar("resize_x and resize_y", side) for side in (resize_y, resize_x)]
    asked = Size(*(sides if both is None else several("size", both, 2)))
    refuse((asked.height == 0) & (asked.width == 0), "no size is given: pass `size`, `resize_shorter` or the like")
    refuse(np.isinf(asked.height) | np.isinf(asked.width), "its size must be finite")

    origin, extent = _region(image, roi_start, roi_end, roi_relative)
    target = Size(*(np.maximum(np.rint(np.abs(side)), side != 0) for side in asked))
    wanted = _fitted(Size(np.abs(extent.height), np.abs(extent.width)), target, mode)
    if max_size is not None:
        keeps_ratio = mode in ("not_larger", "not_smaller")
        wanted = _limited(wanted, Size(*np.floor(several("max_size", max_size, 2))), keeps_ratio)
    rows, columns = map(_stretched, wanted, origin, extent, asked)
    return Warp(rows, columns, _filter(interp_type, min_filter, mag_filter, antialias))


@_resizer
def random_resized_crop(
    image: Size,
    draws: Draws,
    *,
    size: PerSample[int | Sequence[int]],
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    interp_type: InterpType = INTERP_LINEAR,
    min_filter: InterpType | None = None,
    mag_filter: InterpType | None = None,
    antialias: bool = True,
) -> tuple[Warp, Warp]:
    """Take a window of random area and aspect ratio, as torchvision does, and resize it to `size` (height, width)."""
    crop = random_window(
        image, draws, random_area=random_area, random_aspect_ratio=random_aspect_ratio, num_attempts=num_attempts
    )
    height, width = np.rint(several("size", size, 2))
    refuse((height < 1) | (width < 1), "`size` is {}×{}", width, height)
    rows, columns = Axis(height, scale=crop.rows.length / height), Axis(width, scale=crop.columns.length / width)
    return crop, Warp(rows, columns, _filter(interp_type, min_filter, mag_filter, antialias))

"""Resizing, with the sizes of torchvision and the filters of Pillow."""

import functools
from collections.abc import Sequence

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.jit import brief_kernel
from feedline.core.random import Draws
from feedline.fn.cropping import random_window
from feedline.graph.arguments import Numbers, PerSample, at_most_one, one_of_these, scalar, several
from feedline.graph.families import warp
from feedline.graph.pictures import Axis, Filter, Size, Warp
from feedline.types import INTERP_LINEAR, INTERP_TRIANGULAR, InterpType

_resizer = functools.partial(warp, hints=("minibatch_size", "temp_buffer_hint"), takes_dtype=True)
_MODES = ("default", "stretch", "not_larger", "not_smaller")
_DEFAULT, _STRETCH, _NOT_LARGER, _NOT_SMALLER = range(len(_MODES))
_NO_LIMIT = 1e15  # stands for an infinite `max_size`


def _filter(
    interp_type: InterpType, min_filter: InterpType | None, mag_filter: InterpType | None, antialias: bool
) -> Filter:
    shrinking = InterpType(min_filter or interp_type)
    return Filter(shrinking, InterpType(mag_filter or interp_type), bool(antialias) or shrinking is INTERP_TRIANGULAR)


@brief_kernel
def _fit(sides: np.ndarray, mode: int) -> bool:
    """Rows 0 and 1 come as the size and leave fitted to rows 2 and 3, where 0 is not given. False if any is unfit."""
    all_fit = True
    for column in range(sides.shape[1]):
        old_height, old_width = abs(sides[0, column]), abs(sides[1, column])
        height = 0.0 if sides[2, column] == 0 else np.maximum(np.rint(abs(sides[2, column])), 1.0)
        width = 0.0 if sides[3, column] == 0 else np.maximum(np.rint(abs(sides[3, column])), 1.0)
        all_fit &= not (height + width == 0 or np.isinf(height) or np.isinf(width))
        free_height, free_width = old_height, old_width
        if mode != _STRETCH:  # one side meets its target, and the other is rounded down
            is_taller = height * old_width >= width * old_height
            by_height = is_taller == (mode == _NOT_SMALLER) if height != 0 and width != 0 else height != 0
            unknown = 0.0 * (old_height + old_width + height + width)
            free_height = np.maximum(height if by_height else np.floor(width * old_height / old_width), 1.0) + unknown
            free_width = np.maximum(np.floor(height * old_width / old_height) if by_height else width, 1.0) + unknown
        keeps_ratio = mode in (_NOT_LARGER, _NOT_SMALLER)
        sides[0, column] = free_height if keeps_ratio or height == 0 else height
        sides[1, column] = free_width if keeps_ratio or width == 0 else width
    return all_fit


def _fitted(size: Size, asked: Size, mode: str) -> Size:
    """A kernel, since NumPy's cost for each call would be a tenth of a single picture's time."""
    sides = np.empty((4, max(map(len, (*size, *asked)))))
    sides[0], sides[1], sides[2], sides[3] = *size, *asked
    if not _fit(sides, _MODES.index(mode)):
        refuse((asked.height == 0) & (asked.width == 0), "no size is given: pass `size`, `resize_shorter` or the like")
        refuse(np.isinf(asked.height) | np.isinf(asked.width), "its size must be finite")
    return Size(sides[0], sides[1])


def _limited(wanted: Size, limit: Size, keeps_ratio: bool) -> Size:
    refuse((limit.height < 1) | (limit.width < 1), "`max_size` must be 1 or more")
    if not keeps_ratio:
        return Size(*map(np.minimum, wanted, limit))
    shrunk = _fitted(wanted, Size(*np.minimum(limit, _NO_LIMIT)), "not_larger")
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
    one_of_these("mode", mode, *_MODES)
    both = next((value for value in (size, resize_shorter, resize_longer) if value is not None), None)
    if both is None:
        asked = Size(
            *(np.zeros(1) if side is None else scalar("resize_x and resize_y", side) for side in (resize_y, resize_x))
        )
    else:
        asked = Size(*several("size", both, 2))
    origin, extent = _region(image, roi_start, roi_end, roi_relative)
    wanted = _fitted(extent, asked, mode)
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

"""Operators that take a window of an image, or mirror it."""

import math
from collections.abc import Sequence

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.jit import brief_kernel
from feedline.core.random import Draws, Stream, random_unit
from feedline.graph.arguments import Numbers, PerSample, at_most_one, one_of_these, scalar, several, whole_number
from feedline.graph.families import warp
from feedline.graph.pictures import Axis, Size, Warp


def mirrored(length: Numbers, flag: np.ndarray) -> Axis:
    flipped = flag != 0
    return Axis(length, length * flipped, 1.0 - 2.0 * flipped)


@warp
def flip(size: Size, *, horizontal: PerSample[bool] = True, vertical: PerSample[bool] = False) -> Warp:
    """Mirror left to right, top to bottom, or both."""
    return Warp(
        mirrored(size.height, scalar("vertical", vertical)), mirrored(size.width, scalar("horizontal", horizontal))
    )


def window(size: Size, rows: Axis, columns: Axis, policy: str, fill_values: Numbers) -> Warp:
    """What to do if it leaves the image is DALI's `out_of_bounds_policy`."""
    one_of_these("out_of_bounds_policy", policy, "error", "pad", "constant", "trim_to_shape")
    if policy == "trim_to_shape":
        rows, columns = trimmed(rows, size.height), trimmed(columns, size.width)
    return Warp(rows, columns, fill=fill_values if policy in ("pad", "constant") else None)


def trimmed(axis: Axis, length: Numbers) -> Axis:
    start = np.maximum(axis.shift, 0.0)
    return Axis(np.minimum(axis.shift + axis.length, length) - start, start)


def crop_window(
    size: Size,
    *,
    crop: PerSample[Sequence[int]] = None,
    crop_h: PerSample[int] = None,
    crop_w: PerSample[int] = None,
    crop_pos_x: PerSample[float] = 0.5,
    crop_pos_y: PerSample[float] = 0.5,
    rounding: str = "round",
    out_of_bounds_policy: str = "error",
    fill_values: PerSample[float | Sequence[float]] = 0,
) -> Warp:
    """Take `crop` (height, width) pixels. Positions run from 0 (at the top or left) to 1 (at the far edge)."""
    at_most_one(crop=crop, crop_h=crop_h)
    at_most_one(crop=crop, crop_w=crop_w)
    one_of_these("rounding", rounding, "round", "truncate")
    wanted = (crop_h, crop_w) if crop is None else several("crop", crop, 2)
    axes = []
    for length, extent, name, position in zip(
        size, wanted, ("crop_pos_y", "crop_pos_x"), (crop_pos_y, crop_pos_x), strict=True
    ):
        position = scalar(name, position)
        refuse((position < 0) | (position > 1), f"`{name}` is {{}}, not between 0 and 1", position)
        extent = length if extent is None else np.trunc(scalar("crop", extent))
        extent = np.where(extent == 0, length, extent)  # DALI's way to say "all of it"
        axes.append(Axis(extent, (np.rint if rounding == "round" else np.trunc)(position * (length - extent))))
    return window(size, axes[0], axes[1], out_of_bounds_policy, fill_values)


crop = warp(crop_window, name="crop", takes_dtype=True)


@warp
def center_crop(size: Size, *, crop: PerSample[int | Sequence[int]], fill_values: PerSample[float] = 0) -> Warp:
    """torchvision's centre crop to (height, width). An image that is too small is padded."""
    spare = [(extent, length - extent) for length, extent in zip(size, np.trunc(several("crop", crop, 2)), strict=True)]
    rows, columns = (Axis(extent, np.where(left >= 0, np.rint(left / 2), np.ceil(left / 2))) for extent, left in spare)
    return Warp(rows, columns, fill=fill_values)


@warp
def crop_or_pad(image: Size, *, size: PerSample[int | Sequence[int]], fill_values: PerSample[float] = 0) -> Warp:
    """TensorFlow's `resize_with_crop_or_pad` to (height, width): about the centre, the odd pixel at the far edge."""
    extents = zip(image, np.trunc(several("size", size, 2)), strict=True)
    rows, columns = (Axis(extent, np.trunc((length - extent) / 2)) for length, extent in extents)
    return Warp(rows, columns, fill=fill_values)


@brief_kernel
def _draw_windows(
    seed: int,
    number: int,
    epoch: int,
    positions: np.ndarray,
    first: int,
    attempts: int,
    ranges: tuple[float, ...],
    windows: np.ndarray,
) -> None:
    """`windows` comes with each image's size in its rows 0 and 1, and leaves as height, width, top and left."""
    source, (least_area, most_area, least_ratio, most_ratio) = Stream(seed, number, epoch), ranges
    for row in range(len(positions)):
        position, height, width = positions[row], windows[0, row], windows[1, row]
        # If no attempt fits: the middle of the image, as much as the ratios allow.
        rows = max(min(height, np.rint(width / least_ratio)), 1.0)
        columns = max(min(width, np.rint(height * most_ratio)), 1.0)
        top, left = (height - rows) // 2, (width - columns) // 2
        for draw in range(first + 2, first + 2 + 2 * attempts, 2):
            area = height * width * (least_area + (most_area - least_area) * random_unit(source, position, draw))
            ratio = least_ratio * math.exp(math.log(most_ratio / least_ratio) * random_unit(source, position, draw + 1))
            down, across = np.rint(math.sqrt(area / ratio)), np.rint(math.sqrt(area * ratio))
            if 0 < down <= height and 0 < across <= width:
                rows, columns = down, across
                top = np.floor((height - rows + 1) * random_unit(source, position, first))
                left = np.floor((width - columns + 1) * random_unit(source, position, first + 1))
                break
        windows[0, row], windows[1, row], windows[2, row], windows[3, row] = rows, columns, top, left


def positive_range(name: str, values: float | Sequence[float]) -> tuple[float, float]:
    least, most = np.broadcast_to(values, 2).tolist()
    if not 0 < least <= most < math.inf:
        raise PipelineError(f"`{name}` must be a positive range, lowest first, not {values}.")
    return float(least), float(most)


def random_window(
    size: Size, draws: Draws, *, random_area: Sequence[float], random_aspect_ratio: Sequence[float], num_attempts: int
) -> Warp:
    """The crop of torchvision's `RandomResizedCrop`."""
    ranges = (*positive_range("random_area", random_area), *positive_range("random_aspect_ratio", random_aspect_ratio))
    attempts, windows = whole_number("num_attempts", num_attempts, 1), np.empty((4, len(draws.positions)))
    windows[0], windows[1] = size
    if attempts > 10_000:
        raise PipelineError("`num_attempts` is past the limit of 10,000.")
    if draws.is_rehearsal:
        windows[:] = np.nan
    else:
        _draw_windows(*draws.stream, draws.positions, draws.take(2 * attempts + 2), attempts, ranges, windows)
    return Warp(Axis(windows[0], windows[2]), Axis(windows[1], windows[3]))

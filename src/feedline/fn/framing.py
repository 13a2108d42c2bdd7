"""The ways in which detectors and pose models fit an image to their input."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.annotations.instances import Rows
from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.fn.annotating import box_convert
from feedline.graph.arguments import Numbers, PerSample, scalar, several, whole_number
from feedline.graph.families import warp
from feedline.graph.joint import Sample, apply_jointly, boxes_of, check_sample
from feedline.graph.params import batch_wide
from feedline.graph.pictures import Axis, Filter, Size, Warp, warped
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator
from feedline.types import INTERP_LINEAR, InterpType


def _scaled(image: Size, factor: Numbers, interp_type: InterpType) -> Warp:
    height, width = (np.maximum(np.rint(length * factor), 1) for length in image)
    kind = InterpType(interp_type)
    return Warp(
        Axis(height, scale=image.height / height), Axis(width, scale=image.width / width), Filter(kind, kind, True)
    )


def _frame(size: Numbers) -> Size:
    sides = several("size", size, 2)
    refuse(np.isinf(sides).any(axis=0), "its size must be finite")
    return Size(*np.trunc(sides))


@warp
def letterbox(
    image: Size,
    *,
    size: PerSample[int | Sequence[int]],
    position: PerSample[float] = 0.5,
    scale_up: bool = True,
    fill_values: PerSample[float | Sequence[float]] = 0,
    interp_type: InterpType = INTERP_LINEAR,
) -> tuple[Warp, Warp]:
    """Resize to fit in `size` (height, width), in proportion, and fill the rest. `position` 0 is top left."""
    frame, place = _frame(size), scalar("position", position)
    refuse((place < 0) | (place > 1), "`position` is {}, not between 0 and 1", place)
    factor = np.minimum(np.minimum(frame.height / image.height, frame.width / image.width), np.inf if scale_up else 1)
    fitted = _scaled(image, factor, interp_type)
    rows, columns = (
        Axis(length, -np.floor(place * (length - axis.length))) for length, axis in zip(frame, fitted[:2], strict=True)
    )
    return fitted, Warp(rows, columns, fill=fill_values)


@warp
def large_scale_jitter(
    image: Size,
    draws: Draws,
    *,
    size: PerSample[int | Sequence[int]],
    scale: Sequence[float] = (0.1, 2.0),
    fill_values: PerSample[float | Sequence[float]] = 0,
    interp_type: InterpType = INTERP_LINEAR,
) -> tuple[Warp, Warp]:
    """Resize to a random `scale` of what fits in `size`; then take `size` at random, or fill out the far edges."""
    if len(scale) != 2 or not 0 < scale[0] <= scale[1]:
        raise PipelineError(f"`scale` must be a positive range, lowest first, not {scale}.")
    frame, factor = _frame(size), scale[0] + (scale[1] - scale[0]) * draws.uniform()
    scaled = _scaled(image, factor * np.minimum(frame.height / image.height, frame.width / image.width), interp_type)
    rows, columns = (
        Axis(length, np.floor(draws.uniform() * (np.maximum(axis.length - length, 0) + 1)))
        for length, axis in zip(frame, scaled[:2], strict=True)
    )
    return scaled, Warp(rows, columns, fill=fill_values)


@warp
def pad_to_multiple(image: Size, *, multiple: int = 32, fill_values: PerSample[float | Sequence[float]] = 0) -> Warp:
    """Fill out the bottom and the right until each side is a multiple."""
    rows, columns = (Axis(np.ceil(length / whole_number("multiple", multiple, 1)) * multiple) for length in image)
    return Warp(rows, columns, fill=fill_values)


def _around_box(
    image: Size,
    *,
    box: PerSample[float],
    size: PerSample[int],
    padding: PerSample[float],
    shift: PerSample[float],
    fill_values: PerSample[float],
    interp_type: InterpType,
) -> tuple[Warp, Warp, Warp]:
    frame, (x, y, width, height), (right, down) = _frame(size), box.T, several("shift", shift, 2)  # type: ignore[union-attr]
    factor = np.minimum(frame.height / height, frame.width / width) / scalar("padding", padding)
    refuse((factor <= 0) | np.isinf(factor), "its box has no area, or `padding` is not positive")
    centres, parts = (y + down * height, x + right * width), []
    for length, centre, wanted in zip(image, centres, frame, strict=True):  # only what the frame will show is resized
        start = np.minimum(np.maximum(np.floor(centre - wanted / factor / 2) - 1, 0), length - 1)
        parts.append(Axis(np.maximum(np.minimum(np.ceil(centre + wanted / factor / 2) + 1, length) - start, 1), start))
    scaled = _scaled(Size(parts[0].length, parts[1].length), factor, interp_type)
    rows, columns = (
        Axis(wanted, np.rint((centre - part.shift) / axis.scale - wanted / 2))
        for wanted, centre, part, axis in zip(frame, centres, parts, scaled[:2], strict=True)
    )
    return Warp(parts[0], parts[1]), scaled, Warp(rows, columns, fill=fill_values)


def _only_box(_: Any, batch: Any) -> np.ndarray:
    rows = Rows.of(batch)
    refuse(rows.counts != 1, "it has {} boxes, not one", rows.counts, remedy="Read it with per_instance=True")
    return rows.values


@functools.partial(operator, takes_samples=True, by_frame=True)
def instance_crop(
    sample: Sample,
    *,
    size: PerSample[int | Sequence[int]],
    padding: PerSample[float] = 1.25,
    shift: PerSample[float | Sequence[float]] = 0,
    fill_values: PerSample[float | Sequence[float]] = 0,
    interp_type: InterpType = INTERP_LINEAR,
) -> Sample:
    """The top-down pose crop: a sample's one box, grown by `padding` and to the shape of `size`, fills the output.

    `shift` moves its centre, by (x, y) parts of the box.
    """
    if (boxes := boxes_of(check_sample(sample))) is None:
        raise PipelineError('the sample needs "boxes".')
    centred = box_convert(boxes, format="cxcywh", relative=False, image=sample["image"])
    box = batch_wide(Spec(np.dtype(np.float32), (4,)), _only_box, centred)
    arguments = {
        "box": box,
        "size": size,
        "padding": padding,
        "shift": shift,
        "fill_values": fill_values,
        "interp_type": interp_type,
    }
    return apply_jointly(sample, lambda image: warped(_around_box, image, **arguments))

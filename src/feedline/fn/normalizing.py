"""Subtracting a mean and dividing by a deviation."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.dtypes import PIXEL_TYPES, convert
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch
from feedline.core.sums import sums
from feedline.fn.arithmetic import aligned, broadcast_spec, is_per_channel, spec_of
from feedline.fn.axes import chosen_axes, require_node
from feedline.fn.cropping import crop_window, flip
from feedline.fn.tensors import stack
from feedline.graph.arguments import PerSample, anywhere, by_channel, one_of_these, real_number, whole_number
from feedline.graph.node import Node, mixing, nodes_in
from feedline.graph.params import Context, batch_wide, each
from feedline.graph.pictures import Axis, LayoutOp, Size, Tone, Warp, toned, warped
from feedline.graph.sequences import sequence_of
from feedline.graph.spec import SEQUENCE_LAYOUTS, Spec
from feedline.graph.tracing import image_operator, operator
from feedline.types import FLOAT, DTypeLike, numpy_dtype


def _check_units(data: Node, mean: Any, deviation: Any) -> None:
    if data.spec.levels and not nodes_in([mean, deviation]) and 0 < np.max(mean) < 1 and np.max(deviation) <= 1:
        raise PipelineError(
            f"a mean of {mean} and a deviation of {deviation} are for pixels from 0 to 1, but these run from 0 to 255. "
            "Multiply both by 255, or divide the images by 255 first."
        )


def _standardise(
    *, mean: PerSample[float], deviation: PerSample[float], scale: float, shift: float, dtype: np.dtype
) -> Tone:
    centre, spread = by_channel(mean), by_channel(deviation)
    refuse((spread <= 0).any(axis=1), "the standard deviation must be more than 0")
    return Tone(dtype, scale / spread, shift - centre * scale / spread)


def _about(result: Node, mean: Any, scale: float, shift: float) -> Node:
    """Where the graph shows no more, values from which a mean was taken lie within about two deviations of `shift`."""
    if nodes_in(mean) or (result.spec.span is None and np.max(mean) > 0):
        result.spec = dataclasses.replace(result.spec, span=(shift - 2 * abs(scale), shift + 2 * abs(scale)))
    return result


def _padded_channels(size: Size, *, channels: int) -> Warp:
    return Warp(Axis(size.height), Axis(size.width), fill=np.zeros((1, 1)), channels=channels)


@image_operator
def crop_mirror_normalize(
    images: Node,
    *,
    crop: PerSample[int | Sequence[int]] = None,
    crop_h: PerSample[int] = None,
    crop_w: PerSample[int] = None,
    crop_pos_x: PerSample[float] = 0.5,
    crop_pos_y: PerSample[float] = 0.5,
    rounding: str = "round",
    out_of_bounds_policy: str = "error",
    fill_values: PerSample[float | Sequence[float]] = 0,
    mirror: PerSample[bool] = False,
    mean: PerSample[float | Sequence[float]] = 0,
    std: PerSample[float | Sequence[float]] = 1,
    scale: float = 1,
    shift: float = 0,
    dtype: DTypeLike = FLOAT,
    output_layout: str = "CHW",
    pad_output: bool = False,
) -> Node:
    """`fn.crop`, `fn.flip`, then `scale * (pixel - mean) / std + shift`. `fill_values` are not normalised."""
    require_node(images)
    channels, wanted = images.spec.picture_shape()[2], numpy_dtype(dtype)
    if not images.spec.is_pixels or wanted.name not in PIXEL_TYPES:
        raise PipelineError(f"works on {', '.join(sorted(PIXEL_TYPES))}, not from {images.spec.dtype} to {wanted}.")
    one_of_these("output_layout", output_layout, "CHW", "HWC", "", *SEQUENCE_LAYOUTS * (images.frames is not None))
    _check_units(images, mean, std)
    scale, shift = real_number("scale", scale), real_number("shift", shift)
    images = toned(_standardise, images, mean=mean, deviation=std, scale=scale, shift=shift, dtype=wanted)
    images = _about(images, mean, scale, shift)
    if any(extent is not None for extent in (crop, crop_h, crop_w)):
        position = {"crop_pos_x": crop_pos_x, "crop_pos_y": crop_pos_y, "rounding": rounding}
        outside = {"out_of_bounds_policy": out_of_bounds_policy, "fill_values": fill_values}
        images = warped(crop_window, images, crop=crop, crop_h=crop_h, crop_w=crop_w, **position, **outside)
    if mirror is not False:
        images = flip(images, horizontal=mirror)
    images = LayoutOp(images, output_layout.replace("F", "") or images.spec.layout).outputs[0]
    if pad_output:
        if channels is None:
            raise PipelineError("`pad_output` needs a known number of channels. Decode to RGB, BGR or GRAY.")
        images = warped(_padded_channels, images, channels=1 << (channels - 1).bit_length())
    return sequence_of(images, output_layout) if "F" in output_layout else images


def _mean_over(data: Node, axes: list[int], whole_batch: bool, ddof: int, centre: Any = None) -> Node:
    """The mean of the values, or of their squared distance from `centre`."""
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(data.spec.shape))
    if None in shape and whole_batch:
        raise PipelineError("with `batch=True`, the axes that are not reduced must have one size in every sample.")

    def measured(values: np.ndarray, middle: np.ndarray) -> tuple[np.ndarray, int]:
        values, middle = aligned([values, middle])
        total = sums(values, tuple(1 + axis for axis in axes), None if centre is None else middle)
        return total, math.prod(values.shape[1 + axis] for axis in axes)

    def of_each(values: np.ndarray, middle: np.ndarray) -> np.ndarray:
        total, count = measured(values, middle)
        return total / max(count - ddof, 1)

    def of_all(_: Context, batch: Batch, middle: np.ndarray) -> np.ndarray:
        parts = [
            measured(sample[np.newaxis], middle[row % len(middle)][np.newaxis]) for row, sample in enumerate(batch)
        ]
        return sum(total for total, _ in parts) / max(sum(count for _, count in parts) - ddof, 1)  # type: ignore[return-value]

    spec, operands = Spec(np.dtype(np.float64), shape), (data, 0 if centre is None else centre)
    return mixing(batch_wide(spec, of_all, *operands)) if whole_batch else each(spec, of_each, *operands)


def _is_given_by_channel(given: dict[str, Any]) -> bool:
    parts = [given.get("mean"), given.get("stddev")]
    is_plain = all(part is not None and (not nodes_in(part) or isinstance(part, Node)) for part in parts)
    names_axes = given.get("axes") is not None or given.get("axis_names") is not None
    return is_plain and not names_axes and all(len(spec_of(part).shape) <= 1 for part in parts)


@functools.partial(operator, by_frame=_is_given_by_channel)
def normalize(
    data: Node,
    *,
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    mean: PerSample[float | Sequence[float]] = None,
    stddev: PerSample[float | Sequence[float]] = None,
    batch: bool = False,
    scale: float = 1,
    shift: float = 0,
    epsilon: float = 0,
    ddof: int = 0,
    dtype: DTypeLike = FLOAT,
) -> Node:
    """`scale * (value - mean) / stddev + shift`. Whichever is not given is measured over `axes` of each sample."""
    numbers, wanted = chosen_axes(data, axes, axis_names), numpy_dtype(dtype)
    if real_number("epsilon", epsilon) < 0:
        raise PipelineError(f"`epsilon` must be 0 or more, not {epsilon}.")
    whole_number("ddof", ddof, 0)
    if mean is not None and stddev is not None:
        _check_units(data, mean, stddev)
    mean, stddev = (_along_channels(data, value) for value in (mean, stddev))
    given = mean if stddev is None else stddev
    if axes is None and axis_names is None and given is not None:
        if len(spec_of(given).shape) > len(numbers):
            raise PipelineError(f"the given mean or deviation has more axes than {data.spec}.")
        # As in DALI, the other is measured over the axes along which this one does not vary.
        extents = (1,) * len(numbers) + spec_of(given).shape
        numbers = [axis for axis in numbers if extents[axis - len(numbers)] == 1]
    mean = _mean_over(data, numbers, batch, 0) if mean is None else mean
    if stddev is None:
        variance = _mean_over(data, numbers, batch, ddof, mean)
        # Where nothing varies the result is `shift`, as in DALI.
        stddev = each(
            variance.spec, lambda value: np.where(value + epsilon > 0, np.sqrt(value + epsilon), np.inf), variance
        )
    elif epsilon:
        stddev = (stddev**2 + epsilon) ** 0.5
    scale, shift = real_number("scale", scale), real_number("shift", shift)
    settings = {"scale": scale, "shift": shift, "dtype": wanted}
    if (
        data.spec.is_image
        and wanted.name in PIXEL_TYPES
        and all(is_per_channel(spec_of(value).shape, data.spec) for value in (mean, stddev))
    ):
        return _about(toned(_standardise, data, mean=mean, deviation=stddev, **settings), mean, scale, shift)

    def apply(*operands: np.ndarray) -> np.ndarray:
        values, centre, deviation = aligned(operands)
        refuse(anywhere(deviation <= 0), "the standard deviation must be more than 0")
        return convert((values.astype(np.float64) - centre) * (scale / deviation) + shift, wanted)

    return _about(each(broadcast_spec(wanted, [data, mean, stddev]), apply, data, mean, stddev), mean, scale, shift)


def _along_channels(data: Node, value: Any) -> Any:
    """A plain list goes with an image's channels, wherever they lie."""
    if value is None or nodes_in(value):
        return stack(value) if isinstance(value, list | tuple) else value
    constant = np.asarray(value, np.float64)
    return constant.reshape(-1, 1, 1) if constant.ndim == 1 and data.spec.layout == "CHW" else constant

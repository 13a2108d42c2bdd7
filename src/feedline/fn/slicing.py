"""`fn.slice`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.codecs.pillow import MAX_PIXELS
from feedline.core.dtypes import convert, is_float
from feedline.core.errors import PipelineError, refuse
from feedline.fn.arithmetic import spec_of
from feedline.fn.axes import chosen_axes, names_only_space, spatial_names
from feedline.fn.cropping import trimmed, window
from feedline.fn.tensors import cast
from feedline.graph.arguments import Numbers, PerSample, at_most_one, one_of_these, per_sample, several, unknown_batch
from feedline.graph.node import Node
from feedline.graph.params import each
from feedline.graph.pictures import Axis, Size, Warp, warped
from feedline.graph.tracing import operator
from feedline.types import DTypeLike


@dataclasses.dataclass(frozen=True)
class _Spelling:
    """How the two arguments that bound a slice are meant."""

    relative_start: bool
    relative_stop: bool
    stop_is_end: bool  # otherwise it is the extent

    def axes(self, lengths: Sequence[Numbers], start: Numbers, stop: Numbers) -> list[Axis]:
        starts, stops = several("start", start, len(lengths)), several("end or shape", stop, len(lengths))
        axes = []
        for length, first, other in zip(lengths, starts, stops, strict=True):
            first, other = (
                first * length if self.relative_start else first,
                other * length if self.relative_stop else other,
            )
            extent = np.rint(other if self.stop_is_end else first + other) - np.rint(first)
            if not (self.stop_is_end or self.relative_stop):
                extent = np.where(other == np.rint(other), other, extent)  # exact, wherever it starts
            axes.append(Axis(extent, np.rint(first)))
        return axes


def _slice_window(
    size: Size,
    *,
    names: str,
    spelling: _Spelling,
    start: PerSample[float],
    stop: PerSample[float],
    policy: str,
    fill: PerSample[float],
) -> Warp:
    whole = {"H": Axis(size.height), "W": Axis(size.width)}
    axes = whole | dict(zip(names, spelling.axes([whole[name].length for name in names], start, stop), strict=True))
    return window(size, axes["H"], axes["W"], policy, fill)


def _is_float(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_float, value))
    return is_float(value.spec.dtype if isinstance(value, Node) else np.asarray(value).dtype)


@functools.partial(operator, by_frame=functools.partial(names_only_space, by_default="WH"))
def slice(
    data: Node,
    anchor: PerSample[float | Sequence[float]] = None,
    extent: PerSample[float | Sequence[float]] = None,
    *,
    start: PerSample[float | Sequence[float]] = None,
    rel_start: PerSample[float | Sequence[float]] = None,
    end: PerSample[float | Sequence[float]] = None,
    rel_end: PerSample[float | Sequence[float]] = None,
    shape: PerSample[float | Sequence[float]] = None,
    rel_shape: PerSample[float | Sequence[float]] = None,
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    normalized_anchor: bool = True,
    normalized_shape: bool = True,
    out_of_bounds_policy: str = "error",
    fill_values: PerSample[float | Sequence[float]] = 0,
    dtype: DTypeLike | None = None,
) -> Node:
    """Take part of each sample. The axes are x then y unless named; floats in `anchor` and `extent` are relative."""
    at_most_one(anchor=anchor, start=start, rel_start=rel_start)
    at_most_one(extent=extent, end=end, rel_end=rel_end, shape=shape, rel_shape=rel_shape)
    data = data if dtype is None else cast(data, dtype=dtype)
    if axes is None and axis_names is None:
        axes, axis_names = (None, "WH") if getattr(data, "spec", None) and data.spec.picture_layout else ((1, 0), None)
    numbers = chosen_axes(data, axes, axis_names)
    first = next((value for value in (anchor, start, rel_start) if value is not None), 0)
    stop = next((value for value in (extent, end, rel_end, shape, rel_shape) if value is not None), None)
    spelling = _Spelling(
        relative_start=rel_start is not None or (anchor is not None and normalized_anchor and _is_float(anchor)),
        relative_stop=end is None and shape is None and (extent is None or (normalized_shape and _is_float(extent))),
        stop_is_end=extent is None and shape is None and rel_shape is None,
    )
    bounds = {"start": first, "stop": 1 if stop is None else stop}
    if names := spatial_names(data, numbers):
        return warped(
            _slice_window, data, names=names, spelling=spelling, policy=out_of_bounds_policy, fill=fill_values, **bounds
        )
    return _slice_any(data, numbers, spelling, bounds, out_of_bounds_policy, fill_values)


def _slice_any(
    data: Node, numbers: list[int], spelling: _Spelling, bounds: dict[str, Any], policy: str, fill: Any
) -> Node:
    one_of_these("out_of_bounds_policy", policy, "error", "pad", "constant", "trim_to_shape")
    given = [per_sample(name, value) for name, value in bounds.items()]
    probes = [unknown_batch(value) if isinstance(value, Node) else value for value in given]
    shape = list(data.spec.shape)
    for number, axis in zip(numbers, spelling.axes([shape[n] or np.nan for n in numbers], *probes), strict=True):
        shape[number] = None if np.isnan(axis.length[0]) or policy == "trim_to_shape" else max(int(axis.length[0]), 0)

    if not spec_of(fill).is_fixed:
        raise PipelineError("`fill_values` must have one shape for every sample.")
    channel_axis = data.spec.layout.index("C") if "C" in data.spec.layout else len(shape) - 1

    def take(batch: np.ndarray, start: np.ndarray, stop: np.ndarray, filler: np.ndarray) -> np.ndarray:
        filler = filler.reshape(len(filler), *(-1 if axis == channel_axis else 1 for axis in range(len(shape))))
        lengths = [batch.shape[1 + number] for number in numbers]
        for number, axis in zip(numbers, spelling.axes(lengths, start, stop), strict=True):
            batch = _take_along(batch, 1 + number, axis, policy, convert(filler, batch.dtype))
        return batch

    operands = [value[0] if isinstance(value, np.ndarray) else value for value in given]
    return each(dataclasses.replace(data.spec, shape=tuple(shape), encoded=False), take, data, *operands, fill)


def _take_along(batch: np.ndarray, number: int, axis: Axis, policy: str, filler: np.ndarray) -> np.ndarray:
    """Every sample's slice is equally long."""
    length = batch.shape[number]
    refuse(~(np.abs(axis.shift) < 1e15) | ~(axis.length >= 0), "a slice of {} from {} makes no sense", *axis[:2])
    if policy == "error":
        outside = (axis.shift < 0) | (axis.shift + axis.length > length)
        refuse(outside, "a slice of {} from {} does not fit in its {}", *axis[:2], length)
    elif policy == "trim_to_shape":
        axis = trimmed(axis, length)
    refuse(axis.length > MAX_PIXELS, f"a slice of {{}} is past the limit of {MAX_PIXELS:,}", axis.length)
    places = axis.shift.astype(np.int64)[:, np.newaxis] + np.arange(int(axis.length[0]))
    places = np.expand_dims(places, [other for other in range(1, batch.ndim) if other != number])
    inside = (places >= 0) & (places < length)
    if not length:  # there is nothing to take, only fill
        batch = np.zeros((*batch.shape[:number], 1, *batch.shape[number + 1 :]), batch.dtype)
    taken = np.take_along_axis(batch, places * inside, number)
    return taken if inside.all() else np.where(inside, taken, filler)

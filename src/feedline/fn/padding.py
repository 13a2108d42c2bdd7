"""`fn.pad`."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from feedline.core.dtypes import convert
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch, Ragged, shapes_of
from feedline.fn.arithmetic import spec_of
from feedline.fn.axes import chosen_axes, names_only_space, spatial_names
from feedline.graph.arguments import Numbers, PerSample, per_sample, several
from feedline.graph.node import Node, mixing, nodes_in
from feedline.graph.params import Context, batch_wide
from feedline.graph.pictures import Axis, Size, Warp, warped
from feedline.graph.tracing import operator

_MOST_VALUES = 1 << 31


def _padded(lengths: Numbers, least: float, multiple: float) -> Numbers:
    return np.ceil(np.maximum(lengths, np.max(lengths) if least < 0 else least) / multiple) * multiple


def _pad_window(size: Size, *, targets: dict[str, tuple[float, float]], fill: PerSample[float]) -> Warp:
    rows, columns = (Axis(_padded(length, *targets.get(name, (0, 1)))) for name, length in zip("HW", size, strict=True))
    return Warp(rows, columns, fill=fill)


@functools.partial(operator, by_frame=names_only_space)
def pad(
    data: Node,
    *,
    axes: int | Sequence[int] | None = None,
    axis_names: str | None = None,
    shape: int | Sequence[int] = -1,
    align: int | Sequence[int] = 1,
    fill_value: PerSample[float] = 0,
) -> Node:
    """Fill out the end of each axis to `shape` (-1: the batch's largest), then to a multiple of `align`."""
    numbers = chosen_axes(data, axes, axis_names)
    if nodes_in([shape, align]):
        raise PipelineError("`shape` and `align` must be constants, not nodes.")
    least, multiples = (
        several(name, per_sample(name, value), len(numbers))[:, 0]
        for name, value in (("shape", shape), ("align", align))
    )
    if (multiples < 1).any() or not all(map(float.is_integer, multiples)):
        raise PipelineError(f"`align` must be whole numbers, 1 or more, not {align}.")
    known = [np.nan if length is None else length for length in data.spec.shape]
    targets = dict(zip(numbers, zip(least, multiples, strict=True), strict=True))
    changing = [number for number in numbers if _padded(known[number], *targets[number]) != known[number]]
    if names := spatial_names(data, changing or numbers[:1]):
        by_name = {name: targets[data.spec.layout.index(name)] for name in names}
        return mixing(warped(_pad_window, data, targets=by_name, fill=fill_value), bool((least < 0).any()))

    if not set(spec_of(fill_value).shape) <= {1}:
        raise PipelineError("`fill_value` must be one number.")

    def pad_all(_: Context, batch: Batch, fill: np.ndarray) -> Ragged:
        extents = shapes_of(batch).astype(np.float64)
        for number, target in targets.items():
            extents[:, number] = _padded(extents[:, number], *target)
        refuse(extents.prod(axis=1) > _MOST_VALUES, f"padding takes it past the limit of {_MOST_VALUES:,} values")
        shapes = extents.astype(np.int64)
        padded = Ragged(np.empty(shapes.prod(axis=1).sum(), batch.dtype), shapes)
        fills = convert(fill.reshape(-1), batch.dtype)
        for row, sample in enumerate(batch):
            padded[row][...] = fills[row % len(fills)]
            padded[row][tuple(map(slice, sample.shape))] = sample
        return padded

    lengths = (_padded(length, *targets.get(number, (0, 1))) for number, length in enumerate(known))
    spec = dataclasses.replace(data.spec, shape=tuple(None if np.isnan(n) else int(n) for n in lengths), encoded=False)
    return mixing(batch_wide(spec, pad_all, data, fill_value), bool((least < 0).any()))

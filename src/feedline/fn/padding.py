"""`fn.pad`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.dtypes import convert
from feedline.core.errors import PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.fn.axes import chosen_axes, spatial_names
from feedline.graph.arguments import Numbers, PerSample, several
from feedline.graph.node import Node, mixing
from feedline.graph.params import Context, batch_wide
from feedline.graph.pictures import Axis, Size, Warp, warped
from feedline.graph.tracing import operator


def _padded(lengths: Numbers, least: float, multiple: float) -> Numbers:
    return np.ceil(np.maximum(lengths, np.max(lengths) if least < 0 else least) / multiple) * multiple


def _pad_window(size: Size, *, targets: dict[str, tuple[float, float]], fill: PerSample[float]) -> Warp:
    rows, columns = (Axis(_padded(length, *targets.get(name, (0, 1)))) for name, length in zip("HW", size, strict=True))
    return Warp(rows, columns, fill=fill)


@operator
def pad(
    data: Node,
    *,
    axes: int | Sequence[int] | None = None,
    axis_names: str | None = None,
    shape: int | Sequence[int] = -1,
    align: int | Sequence[int] = 1,
    fill_value: Any = 0,
) -> Node:
    """Fill out the end of each axis to `shape` (-1: the batch's largest), then to a multiple of `align`."""
    numbers = chosen_axes(data, axes, axis_names)
    least, multiples = (
        several(name, np.array([value], np.float64), len(numbers))[:, 0]
        for name, value in (("shape", shape), ("align", align))
    )
    if (multiples < 1).any():
        raise PipelineError(f"`align` must be 1 or more, not {align}.")
    known = [np.nan if length is None else length for length in data.spec.shape]
    targets = dict(zip(numbers, zip(least, multiples, strict=True), strict=True))
    changing = [number for number in numbers if _padded(known[number], *targets[number]) != known[number]] or numbers[
        :1
    ]
    if names := spatial_names(data, changing):
        by_name = {name: targets[number] for name, number in zip(names, changing, strict=True)}
        return mixing(warped(_pad_window, data, targets=by_name, fill=fill_value), bool((least < 0).any()))

    def pad_all(_: Context, batch: Batch, fill: np.ndarray) -> Ragged:
        shapes = np.array([sample.shape for sample in batch], np.int64)
        for number, target in targets.items():
            shapes[:, number] = _padded(shapes[:, number], *target)
        padded = Ragged(np.empty(shapes.prod(axis=1).sum(), batch.dtype), shapes)
        for row, sample in enumerate(batch):
            padded[row][...] = convert(fill[row % len(fill), ...], batch.dtype)
            padded[row][tuple(map(slice, sample.shape))] = sample
        return padded

    lengths = (_padded(length, *targets.get(number, (0, 1))) for number, length in enumerate(known))
    spec = dataclasses.replace(data.spec, shape=tuple(None if np.isnan(n) else int(n) for n in lengths), encoded=False)
    return mixing(batch_wide(spec, pad_all, data, fill_value), bool((least < 0).any()))

"""Changing a value's type or shape."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.dtypes import PIXEL_TYPES, convert
from feedline.core.errors import PipelineError, refuse
from feedline.fn.arithmetic import common_type, spec_of
from feedline.fn.axes import chosen_axes, require_node
from feedline.graph.arguments import whole_number
from feedline.graph.node import Node
from feedline.graph.params import each, elementwise
from feedline.graph.pictures import LayoutOp, toned
from feedline.graph.sequences import frames_of, sequence_of
from feedline.graph.spec import SEQUENCE_LAYOUTS, Spec
from feedline.graph.stage_ops import unchanged
from feedline.graph.tracing import image_operator, operator
from feedline.types import FLOAT, DTypeLike, numpy_dtype


@image_operator
def cast(data: Node, *, dtype: DTypeLike) -> Node:
    """Convert, rounding to the nearest and saturating."""
    require_node(data)
    wanted = numpy_dtype(dtype)
    if data.spec.is_image and wanted.name in PIXEL_TYPES:
        return toned(unchanged, data, dtype=wanted)
    return elementwise(
        dataclasses.replace(data.spec, dtype=wanted, encoded=False), lambda values: convert(values, wanted), data
    )


@operator
def transpose(
    data: Node, *, perm: Sequence[int] | None = None, output_layout: str | None = None, transpose_layout: bool = True
) -> Node:
    """Put axis `perm[i]` at place i. Without `perm` the axes are reversed."""
    order, spec = chosen_axes(data, perm, None)[:: -1 if perm is None else 1], data.spec
    if len(order) != len(spec.shape) or len(output_layout or order) != len(order):
        raise PipelineError(f"`perm` and `output_layout` must name every axis of {spec}.")
    moved = "".join(spec.layout[axis] for axis in order) if spec.layout else ""
    layout = output_layout or (moved if transpose_layout else spec.layout)
    if spec.is_image and layout == moved and layout in ("HWC", "CHW"):
        return LayoutOp(data, layout).outputs[0]
    if (
        spec.layout in SEQUENCE_LAYOUTS
        and layout == moved
        and layout in SEQUENCE_LAYOUTS
        and frames_of(data).spec.is_image
    ):
        return sequence_of(frames_of(data), layout)
    result = dataclasses.replace(spec, shape=tuple(spec.shape[axis] for axis in order), layout=layout)
    return each(result, lambda values: values.transpose(0, *(1 + axis for axis in order)), data)


def _with_axis(layout: str, rank: int, place: int, name: str | None) -> str:
    if name is not None and len(name) != 1:
        raise PipelineError(f"`axis_name` must be one letter, not {name!r}.")
    return f"{layout[:place]}{name}{layout[place:]}" if name is not None and len(layout) == rank else ""


@operator
def one_hot(
    labels: Node,
    *,
    num_classes: int,
    axis: int = -1,
    axis_name: str | None = None,
    dtype: DTypeLike = FLOAT,
    on_value: float = 1,
    off_value: float = 0,
) -> Node:
    """Add an axis of `num_classes`, with `on_value` at each label. A label outside it is an error."""
    require_node(labels)
    count, spec = whole_number("num_classes", num_classes, 1), labels.spec
    shape = () if axis == -1 and set(spec.shape) <= {1} else spec.shape  # as in DALI, one label has no axes
    if not -len(shape) - 1 <= axis <= len(shape):
        raise PipelineError(f"`axis` is {axis}, but the labels are {spec}.")
    place, (off, on) = axis % (len(shape) + 1), convert(np.array([off_value, on_value], np.float64), numpy_dtype(dtype))

    def encode(values: np.ndarray) -> np.ndarray:
        flat = values.reshape(len(values), -1)
        wrong = ~((flat >= 0) & (flat < count)) | (flat != np.floor(flat))
        if np.count_nonzero(wrong):
            first = flat[np.arange(len(flat)), wrong.argmax(axis=1)]
            refuse(
                wrong.any(axis=1), f"its label {{}} is not one of 0 to {count - 1}", first, remedy="Check `num_classes`"
            )
        encoded = np.full((flat.size, count), off)
        encoded[np.arange(flat.size), flat.reshape(-1).astype(np.int64)] = on
        return np.moveaxis(encoded.reshape(len(values), *(values.shape[1:] if shape else ()), count), -1, 1 + place)

    layout = _with_axis(spec.layout, len(shape), place, axis_name)
    return each(Spec(numpy_dtype(dtype), (*shape[:place], count, *shape[place:]), layout), encode, labels)


def _stack(parts: Sequence[Any], *, axis: int = 0, axis_name: str | None = None) -> Node:
    specs = [spec_of(part) for part in parts]
    if len({len(spec.shape) for spec in specs}) != 1:
        raise PipelineError(f"cannot stack {', '.join(map(str, specs)) or 'nothing'}.")
    known = [set(lengths) - {None} for lengths in zip(*(spec.shape for spec in specs), strict=True)]
    if any(len(lengths) > 1 for lengths in known) or not -len(known) - 1 <= axis <= len(known):
        raise PipelineError(f"cannot stack {', '.join(map(str, specs))} along axis {axis}.")
    shape, dtype = [next(iter(lengths), None) for lengths in known], common_type(parts)
    place = axis % (len(shape) + 1)

    def join(*values: np.ndarray) -> np.ndarray:
        count = max(map(len, values))
        batches = [np.broadcast_to(value, (count, *value.shape[1:])) for value in values]
        return np.stack(batches, axis=1 + place, dtype=dtype, casting="unsafe")

    layout = _with_axis(specs[0].layout, len(shape), place, axis_name)
    levels = all(spec.levels for spec in specs)
    return each(Spec(dtype, (*shape[:place], len(parts), *shape[place:]), layout, levels=levels), join, *parts)


_stack = operator(_stack, name="stack")


def stack(*parts: Any, **arguments: Any) -> Node:
    """Join values of one shape, or one list of them, along a new `axis` (0), whose letter is `axis_name`."""
    is_list = len(parts) == 1 and isinstance(parts[0], list | tuple)
    return _stack(list(parts[0] if is_list else parts), **arguments)

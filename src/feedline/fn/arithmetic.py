"""Python's operators on nodes, with DALI's rules for types."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core.collate import Shape
from feedline.core.dtypes import is_float
from feedline.core.errors import PipelineError, refuse
from feedline.fn.axes import require_node
from feedline.graph.arguments import PerSample, anywhere, by_channel
from feedline.graph.node import Node, nodes_in
from feedline.graph.params import each, elementwise
from feedline.graph.pictures import Tone, toned
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator

_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(np.bool_)
_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
_BITWISE = frozenset({"bitwise_and", "bitwise_or", "bitwise_xor", "invert"})
_DIVISIONS = frozenset({"floor_divide", "remainder"})
_LINEAR = frozenset({"add", "subtract", "multiply", "divide"})
_OTHERS = frozenset({"power", "left_shift", "right_shift", "negative", "positive", "absolute"})
_LIKE_C: dict[str, Callable[..., np.ndarray]] = {
    "floor_divide": lambda top, bottom: (top - np.fmod(top, bottom)) // bottom,
    "remainder": np.fmod,
}
"""DALI divides as C does: towards zero."""


def spec_of(value: Any) -> Spec:
    """Constants are int32 or float32, unless they are too large for that."""
    if isinstance(value, Node):
        require_node(value)
        return value.spec
    constant = np.asarray(value) if not nodes_in(value) else np.asarray(None)
    if constant.dtype.kind not in "biuf":
        raise PipelineError(f"needs numbers or a node, not {value!r}.")
    if constant.dtype == np.int64 and np.abs(constant).max(initial=0) < 1 << 31:
        return Spec(np.dtype(np.int32), constant.shape)
    return Spec(_FLOAT32 if constant.dtype == np.float64 else constant.dtype, constant.shape)


def common_type(values: Sequence[Any]) -> np.dtype:
    dtypes = [spec_of(value).dtype for value in values]
    floats = {dtype for dtype in dtypes if is_float(dtype)}
    if floats:  # a float wins over any integer
        return floats.pop() if len(floats) == 1 else max([_FLOAT32, *floats], key=lambda dtype: dtype.itemsize)
    dtype = functools.reduce(np.promote_types, dtypes)
    return np.dtype(np.int64) if is_float(dtype) else dtype


def broadcast_spec(dtype: np.dtype, values: Sequence[Any]) -> Spec:
    specs, shape = [spec_of(value) for value in values], []
    for extents in itertools.zip_longest(*(reversed(spec.shape) for spec in specs), fillvalue=1):
        known = set(extents) - {1, None}
        if len(known) > 1:
            raise PipelineError(f"the shapes of {' and '.join(map(str, specs))} do not go together.")
        shape.append(known.pop() if known else None if None in extents else 1)
    return Spec(
        dtype, tuple(reversed(shape)), next((spec.layout for spec in specs if len(spec.layout) == len(shape)), "")
    )


def aligned(values: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Give each the same rank, behind its batch axis."""
    rank = max(value.ndim for value in values)
    return [value.reshape(len(value), *[1] * (rank - value.ndim), *value.shape[1:]) for value in values]


def is_per_channel(shape: Shape, image: Spec) -> bool:
    """Whether values of this shape, broadcast against the image, vary by channel at most."""
    spatial = [extent for extent, name in zip(reversed(shape), reversed(image.layout), strict=False) if name != "C"]
    fits = len(shape) <= len(image.shape) and None not in shape and all(extent == 1 for extent in spatial)
    return fits and set(shape) <= {1, image.picture_shape()[2]}


def _linear_tone(*, operation: str, image_first: bool, other: PerSample[float]) -> Tone:
    values = by_channel(other)
    if operation == "subtract":
        return Tone(_FLOAT32, 1.0, -values) if image_first else Tone(_FLOAT32, -1.0, values)
    with np.errstate(divide="ignore"):
        return (
            Tone(_FLOAT32, bias=values)
            if operation == "add"
            else Tone(_FLOAT32, values if operation == "multiply" else 1 / values)
        )


def _is_alike_for_all_frames(given: dict[str, Any]) -> bool:
    sequence, *others = sorted(map(spec_of, given["operands"]), key=lambda spec: not spec.is_sequence)
    return all(len(spec.shape) < len(sequence.shape) - sequence.layout.index("F") for spec in others)


@functools.partial(operator, by_frame=_is_alike_for_all_frames)
def arithmetic(operation: str, operands: Sequence[Any]) -> Node:
    """What `a + b` and the like stand for."""
    if operation not in _COMPARISONS | _BITWISE | _DIVISIONS | _LINEAR | _OTHERS:
        raise PipelineError(f"has no operation {operation!r}.")
    working = common_type(operands)
    if operation == "floor_divide" and is_float(working):
        operation = "divide"  # as in DALI
    if operation == "divide" and not is_float(working):
        working = _FLOAT32
    elif working == _BOOL and operation not in _COMPARISONS | _BITWISE | {"multiply"}:
        working = np.dtype(np.int32)
    function = _LIKE_C.get(operation) or getattr(np, operation)
    function(*[np.ones(1, working)] * len(operands))  # so that a wrong type fails here, at the user's line
    spec = broadcast_spec(_BOOL if operation in _COMPARISONS else working, operands)

    if operation in _LINEAR and working == _FLOAT32:
        for image, other in [operands] if operation == "divide" else [operands, operands[::-1]]:
            if spec_of(image).is_image and is_per_channel(spec_of(other).shape, image.spec):
                return toned(_linear_tone, image, operation=operation, image_first=image is operands[0], other=other)

    if operation in ("add", "subtract") and all(isinstance(operand, Node) for operand in operands):  # as with noise
        spec = dataclasses.replace(spec, span=operands[0].spec.known_span)

    def apply(*values: np.ndarray) -> np.ndarray:
        parts = [value.astype(working, copy=False) for value in aligned(values)]
        if operation in _DIVISIONS and not is_float(working):
            refuse(anywhere(parts[1] == 0), "a whole number is divided by zero")
        if operation == "power" and not is_float(working):
            refuse(anywhere(parts[1] < 0), "a whole number is raised to a negative power", remedy="Cast it to FLOAT")
        with np.errstate(all="ignore"):
            return function(*parts)

    may_refuse = operation in _DIVISIONS or operation == "power"
    return (each if may_refuse else elementwise)(spec, apply, *operands)


def _is_constant_index(part: Any) -> bool:
    if isinstance(part, slice):
        bounds = (part.start, part.stop, part.step)
        return all(bound is None or _is_constant_index(bound) for bound in bounds) and part.step != 0
    return isinstance(part, int | np.integer) and not isinstance(part, bool)


@operator
def subscript(data: Node, key: Any) -> Node:
    """What `node[key]` stands for, with constant whole numbers and slices."""
    parts, rank = list(key) if isinstance(key, tuple) else [key], len(data.spec.shape)
    if not all(part is Ellipsis or _is_constant_index(part) for part in parts) or parts.count(Ellipsis) > 1:
        raise PipelineError("an index must be constant whole numbers and slices. fn.slice takes nodes.")
    at = parts.index(Ellipsis) if Ellipsis in parts else len(parts)
    parts[at : at + 1] = [slice(None)] * (rank - len(parts) + (Ellipsis in parts))
    if len(parts) != rank:
        raise PipelineError(f"{key} has too many indices for {data.spec}.")
    shape, layout = [], ""
    for axis, (part, length) in enumerate(zip(parts, data.spec.shape, strict=True)):
        if isinstance(part, slice):
            shape.append(None if length is None else len(range(length)[part]))
            layout += data.spec.layout[axis : axis + 1]
        elif length is not None and not -length <= part < length:
            raise PipelineError(f"the index {part} is outside {data.spec}.")
    spec = Spec(data.spec.dtype, tuple(shape), layout, levels=data.spec.levels, span=data.spec.span)
    return each(spec, lambda values: values[(slice(None), *parts)].copy(), data)

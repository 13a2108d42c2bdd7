"""The spec of the user's own values, from one of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.collate import BYTES, as_array
from feedline.core.errors import PipelineError
from feedline.graph.spec import ENCODED, TEXT, Spec
from feedline.types import DTypeLike, numpy_dtype

MOST_TRIED = 16
"""Samples, in search of a whole one to learn from."""
_MOST_CHANNELS = 4


def _guess_layout(shape: tuple[int, ...]) -> str:
    if len(shape) != 3:
        return ""
    return "HWC" if shape[2] <= _MOST_CHANNELS else "CHW" if shape[0] <= _MOST_CHANNELS else ""


def spec_like(
    example: Any, layout: str | None = None, shape: Sequence[int | None] | None = None, dtype: DTypeLike | None = None
) -> Spec:
    """Without a `shape`, later samples may differ in every extent but an image's channels."""
    if isinstance(example, BYTES) and not layout and shape is None:
        return ENCODED
    array = as_array(example)
    guessed = layout is None
    layout = _guess_layout(array.shape) if layout is None else layout
    extents = tuple(
        length if name == "C" else None for length, name in zip(array.shape, layout.ljust(array.ndim), strict=False)
    )
    extents = (
        extents if shape is None else tuple(None if length is None or length < 0 else int(length) for length in shape)
    )
    if not guessed and layout and len(layout) != len(extents):
        raise PipelineError(f"the layout {layout!r} does not go with samples of shape {array.shape}.")
    if array.dtype.kind == "U":
        return Spec(TEXT.dtype, extents)
    is_python_float = array.dtype == np.float64 and not hasattr(example, "dtype")
    own = (
        numpy_dtype(dtype)
        if dtype is not None
        else np.dtype(np.float32)
        if is_python_float
        else array.dtype.newbyteorder("=")
    )
    return Spec(own, extents, layout, levels=own == np.uint8 and len(extents) > 1)


def for_each_output(name: str, value: Any, keys: Sequence[Any]) -> list[Any]:
    """An argument that is one value for all outputs, a list with one for each of the first, or a dict by name."""
    if isinstance(value, dict):
        if unknown := set(value) - set(keys):
            raise PipelineError(f"`{name}` names {unknown.pop()!r}, which is not an output.")
        return [value.get(key) for key in keys]
    is_one_shape = (
        name == "shape"
        and isinstance(value, list | tuple)
        and not any(isinstance(part, list | tuple) for part in value)
    )
    if not isinstance(value, list | tuple) or is_one_shape:
        return [value] * len(keys)
    if len(value) > len(keys):
        raise PipelineError(f"`{name}` has {len(value)} entries for {len(keys)} output(s).")
    return [*value, *[None] * (len(keys) - len(value))]

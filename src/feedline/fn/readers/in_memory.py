"""Data that the program already has."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from feedline.core.collate import BYTES, as_array
from feedline.core.errors import PipelineError
from feedline.fn.readers.order import order_options, reader
from feedline.graph.examples import MOST_TRIED, for_each_output, spec_like
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node
from feedline.graph.spec import Spec
from feedline.sources.in_memory import ArraySource, DatasetSource, parts_of, plain_value

_COLOUR_MODES = frozenset({"RGB", "CMYK", "YCbCr", "HSV", "LAB"})


def _shaped_like(keys: Sequence[Any], nodes: list[Node]) -> Any:
    return (
        nodes[0]
        if keys == [None]
        else tuple(nodes)
        if isinstance(keys[0], int)
        else dict(zip(keys, nodes, strict=True))
    )


def _column(values: Any) -> Any:
    """An array, unless the samples differ in shape or are text or bytes."""
    if isinstance(values, str | BYTES | Node) or not hasattr(values, "__len__") or len(values) == 0:
        raise PipelineError(f"needs arrays or lists of one or more samples, not {values!r:.80}.")
    if hasattr(values, "__array__") and np.asarray(values).dtype.kind not in "OST":
        return np.asarray(values)
    samples = list(values)
    if isinstance(samples[0], str | os.PathLike):
        return [os.fspath(sample) for sample in samples]
    if isinstance(samples[0], BYTES) or len({as_array(sample).shape for sample in samples}) > 1:
        return samples
    stacked = as_array(samples)
    return stacked.astype(np.float32) if stacked.dtype == np.float64 and not hasattr(samples[0], "dtype") else stacked


def _column_spec(column: Any, layout: str | None) -> Spec:
    if isinstance(column, np.ndarray):
        return spec_like(column[0], layout, column.shape[1:])
    if isinstance(column[0], str | BYTES):
        return spec_like(column[0], layout)
    filled = [sample for sample in column if np.shape(sample) != (0,)] or column
    shape = [lengths[0] if len(set(lengths)) == 1 else None for lengths in zip(*map(np.shape, filled), strict=False)]
    example = next((sample for sample in filled if as_array(sample).dtype.kind == "f"), filled[0])
    return spec_like(example, layout, [None, *shape[1:]] if len(filled) < len(column) else shape)


@reader
def arrays(*columns: Any, layout: Any = None, **order: Any) -> Any:
    """Give row i of each array or list, as `from_tensor_slices` does: of several, of a tuple, or of a dict of them."""
    given = columns[0] if len(columns) == 1 and isinstance(columns[0], Mapping | tuple) else columns
    named = (
        dict(given)
        if isinstance(given, Mapping)
        else {None: given[0]}
        if len(columns) == 1 == len(given)
        else dict(enumerate(given))
    )
    values = [_column(column) for column in named.values()]
    if len({len(column) for column in values}) != 1:
        raise PipelineError(f"needs columns of one length, not {[len(column) for column in values]}.")
    layouts = for_each_output("layout", [layout] if isinstance(layout, str) else layout, list(named))
    specs = [_column_spec(column, each) for column, each in zip(values, layouts, strict=True)]
    op = ReadOp(
        lambda _: ArraySource(values, [(spec.dtype, spec.shape) for spec in specs]), order_options(**order), *specs
    )
    return _shaped_like(list(named), op.outputs)


def _first_item(source: Any) -> dict[Any, Any]:
    """That can be had, since a bad one is for `on_error` to deal with."""
    for index in range(min(len(source), MOST_TRIED)):
        with contextlib.suppress(Exception):
            return parts_of(source[index])
    return parts_of(source[0])


@reader
def dataset(
    source: Any,
    *,
    keys: Sequence[Any] | None = None,
    layout: Any = None,
    shape: Any = None,
    image_mode: Any = None,
    parallel: bool = True,
    **order: Any,
) -> Any:
    """Give `source[i]`: one value, a tuple or a dict, or only its `keys`. Item 0 is read at once, to learn their types.

    Values are numbers, arrays, tensors, text, bytes or Pillow images. Unless `parallel` is False, several threads
    call `__getitem__` at once.
    """
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__")) or len(source) == 0:
        raise PipelineError(
            "needs an object with __len__, __getitem__ and an item. For a stream, use fn.external_source."
        )
    first = _first_item(source)
    names = list(first if keys is None else keys)
    if not names or not set(names) <= set(first):
        raise PipelineError(f"`keys` must be some of {list(first)}.")
    layouts, shapes, modes = (
        for_each_output(name, [value] if isinstance(value, str) else value, names)
        for name, value in (("layout", layout), ("shape", shape), ("image_mode", image_mode))
    )
    for number, name in enumerate(names):  # colour data sets have the odd grey picture
        if isinstance(first[name], Image.Image) and first[name].mode in _COLOUR_MODES:
            modes[number] = modes[number] or "RGB"
    specs = [
        spec_like(plain_value(first[name], mode), *stated)
        for name, mode, *stated in zip(names, modes, layouts, shapes, strict=True)
    ]
    forms = [(spec.dtype, spec.shape) for spec in specs]
    op = ReadOp(lambda _: DatasetSource(source, names, forms, modes, parallel), order_options(**order), *specs)
    return _shaped_like(names, op.outputs)

"""Caffe's and Caffe2's LMDB databases. The first record is read at once, to see whether pictures are encoded or raw."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples, DataError, PipelineError
from feedline.core.urls import Url
from feedline.fn.readers.order import order_options, reader
from feedline.graph.arguments import one_of_these, whole_number
from feedline.graph.examples import MOST_TRIED
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node
from feedline.graph.pictures import LayoutOp
from feedline.graph.spec import ENCODED, INT64, Spec, in_layout
from feedline.sources.formats import caffe as formats
from feedline.sources.lmdb import Database, LmdbSource
from feedline.sources.paths import Paths, as_list, expand

_FLOAT32 = np.dtype(np.float32)
_LABELS, _BOXES = Spec(INT64.dtype, (None,)), Spec(_FLOAT32, (None, 4))

Output = tuple[Spec, Callable[[Any], Any]]
"""What it is, and how to get it from the parsed records."""


def _local(path: Paths) -> list[str]:
    paths = as_list(path)
    if url := next((each for each in paths if isinstance(each, Url)), None):
        raise PipelineError(f"LMDB maps its file into memory, so it cannot read {url}. Copy it to a local disk.")
    return paths


def _ask_the_first(paths: list[str], question: Callable[[Blobs], Any]) -> Any:
    """Of the first record that is whole."""
    reason = None
    for record in (record for path in expand(paths) for record in Database.at(path).first(MOST_TRIED)):
        try:
            return question(record)
        except BadSamples as bad:
            reason = bad
    if reason is None:
        raise DataError(f"{paths[0]} holds no records.")
    raise DataError(f"{paths[0]}, record 0 and those after it: {reason}. Is it a database of this kind?")


def _pictures(paths: list[str], parse: Callable[[Blobs], Any], layout: str, raw_order: str) -> Output:
    one_of_these("raw_order", raw_order, "BGR", "RGB")
    channels = int(_ask_the_first(paths, lambda record: parse(record).pictures().raw_channels()[0]))
    spec = (
        Spec(np.dtype(np.uint8), in_layout(layout, None, None, channels), layout, levels=True) if channels else ENCODED
    )
    return spec, lambda parsed: parsed.pictures().output(channels, raw_order == "BGR")


def _read(paths: list[str], parse: Callable[[Blobs], Any], outputs: list[Output], order: dict[str, Any]) -> Any:
    def fields(records: Blobs) -> tuple[Any, ...]:
        parsed = parse(records)
        return tuple(get(parsed) for _, get in outputs)

    if not outputs:
        raise ValueError("has nothing to give.")
    op = ReadOp(
        lambda cache_dir: LmdbSource(paths, fields, cache_dir), order_options(**order), *(spec for spec, _ in outputs)
    )
    nodes = [LayoutOp(node, "HWC").outputs[0] if node.spec.layout == "CHW" else node for node in op.outputs]
    return tuple(nodes) if len(nodes) > 1 else nodes[0]


@reader
def caffe(
    path: Paths,
    *,
    image_available: bool = True,
    label_available: bool = True,
    bbox: bool = False,
    raw_order: str = "BGR",
    **order: Any,
) -> tuple[Node, ...] | Node:
    """Give each record's picture and label; with `bbox`, its picture, labels and boxes, as they are stored.

    Raw pictures, stored in `raw_order`, come as RGB HWC. `fn.decoders.image` takes either kind.
    """
    paths = _local(path)
    outputs = [_pictures(paths, formats.Datums, "CHW", raw_order)] if image_available else []
    if label_available:
        outputs.append((_LABELS, lambda datums: datums.objects()[0]) if bbox else (INT64, formats.Datums.labels))
    if bbox:
        outputs.append((_BOXES, lambda datums: datums.objects()[1]))
    return _read(paths, formats.Datums, outputs, order)


@reader
def caffe2(
    path: Paths,
    *,
    image_available: bool = True,
    label_type: int = formats.SINGLE_LABEL,
    num_labels: int = 1,
    additional_inputs: int = 0,
    bbox: bool = False,
    raw_order: str = "BGR",
    **order: Any,
) -> tuple[Node, ...] | Node:
    """As `caffe`. `label_type` is DALI's, and `additional_inputs` tensors come between the labels and the boxes."""
    paths, classes, labels_at = _local(path), whole_number("num_labels", num_labels, 1), int(image_available)
    one_of_these("label_type", label_type, *range(5))
    outputs = [_pictures(paths, formats.Tensors, "HWC", raw_order)] if image_available else []
    per_box = bbox and label_type == formats.SINGLE_LABEL
    if per_box:
        outputs.append((_LABELS, lambda tensors: tensors.values(labels_at, np.int64)))
    else:
        is_sparse = label_type in (formats.MULTI_LABEL_SPARSE, formats.MULTI_LABEL_WEIGHTED_SPARSE)
        spec = INT64 if label_type == formats.SINGLE_LABEL else Spec(_FLOAT32, (classes if is_sparse else None,))
        outputs.append((spec, lambda tensors: tensors.labels(labels_at, label_type, classes)))
    extras_at = labels_at + 1 + (label_type == formats.MULTI_LABEL_WEIGHTED_SPARSE)
    boxes_at = extras_at + whole_number("additional_inputs", additional_inputs, 0)
    outputs += [_additional(paths, place) for place in range(extras_at, boxes_at)]
    if bbox:
        outputs.append(
            (
                _BOXES,
                lambda tensors: tensors.boxes(
                    boxes_at, tensors.values(labels_at, np.int64).shapes[:, 0] if per_box else None
                ),
            )
        )
    return _read(paths, formats.Tensors, outputs, order)


def _additional(paths: list[str], place: int) -> Output:
    dtype = (
        _FLOAT32 if _ask_the_first(paths, lambda record: formats.Tensors(record).holds_floats(place)) else INT64.dtype
    )
    return Spec(dtype, (None,)), lambda tensors: tensors.values(place, dtype)

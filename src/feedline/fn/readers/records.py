"""Many samples a file. A `path` is a file, a glob, a pattern such as `shard-{000..127}`, or a list of those."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline import tfrecord as features_of
from feedline.core.blobs import MAX_RECORD_BYTES
from feedline.core.errors import PipelineError, refuse
from feedline.core.urls import StorageOptions
from feedline.fn.readers.order import order_options, reader
from feedline.graph.arguments import one_of_these, whole_number
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node
from feedline.graph.params import each
from feedline.graph.pictures import LayoutOp
from feedline.graph.spec import ENCODED, INT64, Spec
from feedline.sources.fixed_length import CIFAR_10, CIFAR_100, CIFAR_SHAPE, Cifar, CifarSource, FixedLengthSource
from feedline.sources.paths import Paths, as_list, expand
from feedline.sources.recordio import RecordIOSource, has_label_arrays
from feedline.sources.tfrecord import TFRecordSource
from feedline.sources.webdataset import Part, WebDatasetSource
from feedline.types import DTypeLike, numpy_dtype

_NUMBER_EXTENSIONS = frozenset({"cls", "cls2", "class", "index", "inx", "id"})
_MOST_EXTENSIONS = 62


def _feature_spec(name: str, feature: features_of.Feature) -> Spec:
    if not isinstance(feature, features_of.Feature):
        raise PipelineError(f"the feature {name!r} must be a feedline.tfrecord.FixedLenFeature or VarLenFeature.")
    is_string = feature.dtype == features_of.string
    if is_string and not feature.is_list and np.prod(feature.shape) == 1:
        if not isinstance(feature.default, str | bytes | None):
            raise PipelineError(f"the default of {name!r} must be text or bytes, not {feature.default!r}.")
        return ENCODED
    spec = Spec(np.dtype(object if is_string else feature.dtype), (None,) * feature.is_list + feature.shape)
    if feature.default is not None and np.array(feature.default, spec.dtype).size not in (1, np.prod(feature.shape)):
        raise PipelineError(f"the default of {name!r} must be one value, or have its shape.")
    return spec


def _from_zero(labels: Node, first_label: int, num_classes: int | None) -> Node:
    first = whole_number("first_label", first_label, 0)
    last = first + whole_number("num_classes", num_classes, 1) - 1
    reason = f"its label {{}} is not one of {first} to {last}"

    def renumber(stored: np.ndarray) -> np.ndarray:
        for column in stored.reshape(len(stored), -1).T:
            refuse((column < first) | (column > last), reason, column, remedy="Check `first_label` and `num_classes`")
        return stored - first

    return each(labels.spec, renumber, labels)


@reader
def tfrecord(
    path: Paths,
    features: Mapping[str, features_of.Feature] | None = None,
    *,
    index_path: Paths | None = None,
    label_key: str | None = None,
    first_label: int | None = None,
    num_classes: int | None = None,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> dict[str, Node] | Node:
    """Give a dict of each `tf.train.Example`'s `features`; or, without them, each record's bytes.

    The feature `label_key` must be one of `num_classes` numbers from `first_label` (0) on, and is given from 0.
    """
    paths, indexes, wanted = (
        as_list(path, storage_options),
        None if index_path is None else as_list(index_path, storage_options),
        dict(features or {}),
    )
    specs = [_feature_spec(name, feature) for name, feature in wanted.items()] or [ENCODED]
    op = ReadOp(
        lambda cache_dir: TFRecordSource(paths, indexes, wanted or None, cache_dir), order_options(**order), *specs
    )
    example = dict(zip(wanted, op.outputs, strict=False))
    if (label_key, first_label, num_classes) != (None, None, None):
        if label_key not in example or wanted[label_key].dtype != features_of.int64:
            raise PipelineError(f"`label_key` must name an int64 feature, not {label_key!r}.")
        example[label_key] = _from_zero(example[label_key], first_label or 0, num_classes)
    return example or op.outputs[0]


@reader
def mxnet(
    path: Paths,
    index_path: Paths | None = None,
    *,
    label_dtype: DTypeLike | None = None,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> tuple[Node, Node]:
    """Give each RecordIO record's encoded image, and its label (int64) or label array (float32)."""
    paths, indexes = (
        as_list(path, storage_options),
        None if index_path is None else as_list(index_path, storage_options),
    )
    as_arrays = has_label_arrays(expand(paths)[0])
    dtype = numpy_dtype(label_dtype or (np.float32 if as_arrays else np.int64))
    one_of_these("label_dtype", dtype.name, "int64", "float32")
    specs = ENCODED, Spec(dtype, (None,) * as_arrays)
    images, labels = ReadOp(
        lambda cache_dir: RecordIOSource(paths, indexes, dtype, as_arrays, cache_dir), order_options(**order), *specs
    ).outputs
    return images, labels


@reader
def webdataset(
    paths: Paths,
    ext: str | Sequence[str],
    *,
    missing_component_behavior: str = "empty",
    case_sensitive_extensions: bool = False,
    dtypes: DTypeLike | Sequence[DTypeLike] | None = None,
    index_paths: Paths | None = None,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> list[Node] | Node:
    """Give a member of each sample for each of `ext`, such as `["jpg;png", "cls"]`: bytes, or for `.cls` a number.

    DALI's `index_paths` are accepted, but the headers of the tar files are what is read.
    """
    patterns, if_missing = as_list(paths, storage_options), missing_component_behavior.lower() or "empty"
    one_of_these("missing_component_behavior", if_missing, "empty", "skip", "error")
    choices = [
        [name.strip().removeprefix(".") for name in names.split(";")]
        for names in ([ext] if isinstance(ext, str) else ext)
    ]
    types: list[Any] = (
        [None] * len(choices) if dtypes is None else list(dtypes) if isinstance(dtypes, list | tuple) else [dtypes]
    )
    if not 0 < sum(map(len, choices)) <= _MOST_EXTENSIONS or len(types) != len(choices):
        raise PipelineError(
            f"`ext` must have 1 to {_MOST_EXTENSIONS} extensions, and `dtypes` an entry for each output."
        )
    parts = [
        Part(
            names,
            None
            if dtype is None and {name.rpartition(".")[2].lower() for name in names} <= _NUMBER_EXTENSIONS
            else numpy_dtype(dtype or np.uint8),
        )
        for names, dtype in zip(choices, types, strict=True)
    ]
    specs = [INT64 if dtype is None else ENCODED if dtype == np.uint8 else Spec(dtype, (None,)) for _, dtype in parts]
    op = ReadOp(
        lambda cache_dir: WebDatasetSource(patterns, parts, if_missing, not case_sensitive_extensions, cache_dir),
        order_options(**order),
        *specs,
    )
    return op.outputs if len(specs) > 1 else op.outputs[0]


@reader
def fixed_length(
    path: Paths,
    record_bytes: int,
    *,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    storage_options: StorageOptions | None = None,
    **order: Any,
) -> Node:
    """Give each run of `record_bytes` bytes between a file's header and its footer, as uint8."""
    paths, size = as_list(path, storage_options), whole_number("record_bytes", record_bytes, 1)
    margins = whole_number("header_bytes", header_bytes, 0), whole_number("footer_bytes", footer_bytes, 0)
    if size > MAX_RECORD_BYTES:
        raise PipelineError(f"`record_bytes` is past the limit of {MAX_RECORD_BYTES:,}.")
    spec = Spec(np.dtype(np.uint8), (size,))
    return ReadOp(
        lambda cache_dir: FixedLengthSource(paths, size, *margins, cache_dir), order_options(**order), spec
    ).outputs[0]


def _cifar(
    path: Paths, kind: Cifar, train: bool, storage_options: StorageOptions | None, order: dict[str, Any]
) -> tuple[Node, Node]:
    paths, planes = as_list(path, storage_options), Spec(np.dtype(np.uint8), CIFAR_SHAPE, "CHW", levels=True)
    images, labels = ReadOp(
        lambda cache_dir: CifarSource(paths, kind, train, cache_dir), order_options(**order), planes, INT64
    ).outputs
    return LayoutOp(images, "HWC").outputs[0], labels


@reader
def cifar10(
    path: Paths, *, train: bool = True, storage_options: StorageOptions | None = None, **order: Any
) -> tuple[Node, Node]:
    """Give 32×32 RGB images (HWC) and labels, from binary batches or their folder, in which `train` chooses."""
    return _cifar(path, CIFAR_10, train, storage_options, order)


@reader
def cifar100(
    path: Paths, *, train: bool = True, label: str = "fine", storage_options: StorageOptions | None = None, **order: Any
) -> tuple[Node, Node]:
    """As `cifar10`, with the "fine" label (100 classes) or the "coarse" one (20)."""
    one_of_these("label", label, *CIFAR_100)
    return _cifar(path, CIFAR_100[label], train, storage_options, order)

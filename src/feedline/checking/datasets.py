"""A data set as the outputs of the reader that takes it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline import fn, tfrecord
from feedline.checking.oddities import UNKNOWN, describe
from feedline.checking.sniffing import Format, sniff
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, DataError
from feedline.core.ragged import Ragged
from feedline.core.tasks import run_here
from feedline.graph.examples import MOST_TRIED
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Node, ops_behind
from feedline.graph.params import batch_wide
from feedline.graph.spec import Spec
from feedline.sources.formats import caffe
from feedline.sources.formats.protobuf import Messages
from feedline.sources.listing import IMAGE_PATTERNS, list_tree, matcher
from feedline.sources.lmdb import Database
from feedline.sources.paths import absolute, as_list, is_folder, join, parent
from feedline.sources.source import Source

_LABEL_KEYS = ("image/class/label", "label", "image/object/class/label", "labels", "class", "target")
_BOX_KEYS = [f"image/object/bbox/{name}" for name in ("xmin", "ymin", "xmax", "ymax")]
_SIZE_KEYS = ["image/height", "image/width"]
_BYTES_LIST, _INT64_LIST = 1, 3  # their fields in a Feature
_NO_RECORDS = "holds no records."
_EVERY_BOX = -1e38
"""As a `size_threshold`."""


@dataclass(frozen=True)
class Hints:
    """What the user has said."""

    format: Format | None = None
    file_root: str | None = None
    image_key: str | None = None
    label_key: str | None = None
    masks: bool = False


@dataclass
class Dataset:
    reader: str
    images: Node
    """Encoded, raw pixels, videos, or if `has_images` is false whole records."""
    labels: Node | None = None
    boxes: Node | None = None
    box_layout: str | None = None
    """If the format fixes it: "xywh" in pixels, or "ltrb" from 0 to 1."""
    masks: Node | None = None
    recorded_size: list[Node] = field(default_factory=list)
    """A height and a width that no pipeline relies on."""
    has_images: bool = True
    is_listed: bool = False
    """Whether a list names its files."""
    other_files: Callable[[Source], Iterator[str]] = lambda _: iter(())
    if_empty: str = ""
    """Why the reader may find no records."""

    @functools.cached_property
    def read_op(self) -> ReadOp:
        return _read_op(self.images)

    def open(self) -> Source:
        try:
            return self.read_op.open_source(None)
        except DataError as error:
            if self.if_empty and (text := str(error)).endswith(_NO_RECORDS):
                raise DataError(text.removesuffix(_NO_RECORDS) + self.if_empty) from None
            raise


def _read_op(node: Node) -> ReadOp:
    return next(op for op in ops_behind([node]) if isinstance(op, ReadOp))


def _only(paths: list[str]) -> str:
    if len(paths) > 1:
        raise DataError("Only files of records can be checked together. Check each of these apart.")
    return paths[0]


def _folder(paths: list[str], _: Hints) -> Dataset:
    root, is_image = _only(paths), matcher(IMAGE_PATTERNS, case_sensitive=False)

    def others(_: Source) -> Iterator[str]:
        return (str(join(root, name)) for name in list_tree(root, lambda name: not is_image(name)))

    return Dataset("file", *fn.readers.file(file_root=root), other_files=others)


def _videos(paths: list[str], _: Hints) -> Dataset:
    clips, labels = fn.readers.video(file_root=_only(paths), sequence_length=1, clips=1)
    return Dataset("video", _read_op(clips).outputs[0], labels)


def _file_list(paths: list[str], hints: Hints) -> Dataset:
    return Dataset("file", *fn.readers.file(file_list=_only(paths), file_root=hints.file_root), is_listed=True)


def _coco_images(annotations: str) -> str:
    """As COCO's own downloads lie: annotations/instances_val2017.json goes with val2017."""
    folder, split = parent(annotations), os.path.splitext(os.path.basename(annotations))[0].rpartition("_")[2]
    near = [join(above, name) for above in (parent(folder), folder) for name in (split, f"images/{split}", "images")]
    return next(filter(is_folder, near), folder)


def _coco(paths: list[str], hints: Hints) -> Dataset:
    path = _only(paths)
    root = absolute(hints.file_root) if hints.file_root else _coco_images(path)
    files, boxes, labels, *masks = fn.readers.coco(
        file_root=root, annotations_file=path, size_threshold=_EVERY_BOX, avoid_class_remapping=True, masks=hints.masks
    )

    def others(source: Source) -> Iterator[str]:
        listed = {hash(os.path.normpath(source.name(index))) for index in range(len(source))}
        found = list_tree(root, matcher(IMAGE_PATTERNS, case_sensitive=False)) if is_folder(root) else ()
        return (path for name in found if hash(os.path.normpath(path := str(join(root, name)))) not in listed)

    return Dataset("coco", files, labels, boxes, "xywh", next(iter(masks), None), is_listed=True, other_files=others)


def _first_features(records: Node) -> dict[str, Messages]:
    """Of the first few records that are whole, since any may lack some."""
    source, features = _read_op(records).open_source(None), dict[str, Messages]()
    for index in range(min(len(source), MOST_TRIED)):
        with contextlib.suppress(BadSamples):
            (record,) = run_here(source.read(np.array([index]), BufferPool()))
            entries = Messages.of(record).every(1)[0].every(1)[0]
            keys, values = entries.one(1).blobs, entries.one(2)
            for row in range(len(keys)):
                key, value = keys[row].decode(errors="replace"), values[np.array([row])]
                features[key] = features[key] if key in features and _holds_image(features[key]) else value
    return features


def _holds(feature: Messages | None, kind: int) -> bool:
    with contextlib.suppress(BadSamples):
        return feature is not None and len(feature.every(kind)[0]) > 0
    return False


def _holds_image(feature: Messages) -> bool:
    with contextlib.suppress(BadSamples):
        return describe(feature.one(_BYTES_LIST).one(1).blobs[0]) != UNKNOWN
    return False


def _corners(_: Any, *sides: Ragged) -> Ragged:
    lengths = np.hstack([side.shapes for side in sides])
    if len(rows := np.flatnonzero((lengths != lengths[:, :1]).any(axis=1))):
        raise BadSamples(dict.fromkeys(rows.tolist(), "its lists of xmin, ymin, xmax and ymax differ in length"))
    values = np.column_stack([side.values for side in sides])
    return Ragged(values.reshape(-1), np.column_stack([lengths[:, 0], np.full(len(lengths), 4)]))


def _tfrecord(paths: list[str], hints: Hints) -> Dataset:
    records: Any = fn.readers.tfrecord(paths)
    stored = _first_features(records)
    for key in {hints.image_key, hints.label_key} - {None, *stored}:
        raise DataError(f"The first records have no feature {key!r}. They have {', '.join(sorted(stored))}.")
    candidates = sorted(stored, key=lambda key: key != "image/encoded")
    image = hints.image_key or next(
        (key for key in candidates if key == "image/encoded" or _holds_image(stored[key])), None
    )
    if image is None:
        return Dataset("tfrecord", records, has_images=False)
    label = hints.label_key or next((key for key in _LABEL_KEYS if _holds(stored.get(key), _INT64_LIST)), None)
    sides = _BOX_KEYS if all(key in stored for key in _BOX_KEYS) else []
    sizes = _SIZE_KEYS if all(_holds(stored.get(key), _INT64_LIST) for key in _SIZE_KEYS) else []
    features = {key: tfrecord.VarLenFeature(tfrecord.float32) for key in sides}
    features |= {key: tfrecord.VarLenFeature(tfrecord.int64) for key in [*sizes, label] if key}
    read: Any = fn.readers.tfrecord(paths, features | {image: tfrecord.FixedLenFeature((), tfrecord.string)})
    boxes = batch_wide(Spec(np.dtype(np.float32), (None, 4)), _corners, *map(read.get, sides)) if sides else None
    return Dataset("tfrecord", read[image], read.get(label), boxes, "ltrb", recorded_size=[*map(read.get, sizes)])


def _tar(paths: list[str], hints: Hints) -> Dataset:
    extensions = [
        hints.image_key or ";".join(each.removeprefix("*.") for each in IMAGE_PATTERNS),
        hints.label_key or "cls",
    ]
    images, labels = fn.readers.webdataset(paths, extensions)
    if labels.spec.shape:
        raise DataError(f"The reader does not take .{hints.label_key} members for numbers, as it does .cls ones.")
    sought = f".{hints.image_key}" if hints.image_key else "with an image's extension"
    return Dataset(
        "webdataset", images, labels, if_empty=f"has no member {sought}. Name the extension with --image-key."
    )


def _recordio(paths: list[str], _: Hints) -> Dataset:
    images, labels = fn.readers.mxnet(paths, label_dtype=np.float32)
    return Dataset("mxnet", images, None if labels.spec.shape else labels)


def _way_to_read(record: Blobs) -> tuple[str, dict[str, Any]] | None:
    """A reader and its arguments. Caffe2 is tried first, since its records can pass for Caffe's."""
    with contextlib.suppress(BadSamples):
        tensors = caffe.Tensors(record)
        tensors.pictures().raw_channels()
        with contextlib.suppress(BadSamples):
            tensors.boxes(2, tensors.values(1, np.int64).shapes[:, 0])
            return "caffe2", {"bbox": True}
        with contextlib.suppress(BadSamples):
            tensors.labels(1, caffe.SINGLE_LABEL, 1)
            return "caffe2", {}
        return "caffe2", {"label_type": caffe.MULTI_LABEL_DENSE}
    with contextlib.suppress(BadSamples):
        datums = caffe.Datums(record)
        datums.pictures().raw_channels()
        with contextlib.suppress(BadSamples):
            datums.labels()
            return "caffe", {}
        return "caffe", {"bbox": True}
    return None


def _lmdb(paths: list[str], _: Hints) -> Dataset:
    if (way := next(filter(None, map(_way_to_read, Database.at(paths[0]).first(MOST_TRIED))), None)) is None:
        raise DataError(f"The first records of {paths[0]} are neither Caffe's nor Caffe2's.")
    reader, arguments = way
    images, labels, *boxes = getattr(fn.readers, reader)(paths, **arguments)
    return Dataset(reader, images, None if "label_type" in arguments else labels, *boxes)


_OPENERS: dict[Format, Callable[[list[str], Hints], Dataset]] = {
    "folder": _folder,
    "videos": _videos,
    "list": _file_list,
    "coco": _coco,
    "tfrecord": _tfrecord,
    "tar": _tar,
    "lmdb": _lmdb,
    "recordio": _recordio,
}


def dataset_at(paths: list[str], hints: Hints) -> Dataset:
    """Within a call, as operations are made."""
    found, files = sniff(as_list(paths), hints.format)
    return _OPENERS[found](files, hints)

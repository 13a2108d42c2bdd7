"""TFRecord files of `tf.train.Example`."""

import math
from typing import Any

import numpy as np

from feedline import tfrecord
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import refuse
from feedline.core.ragged import Ragged
from feedline.sources.formats.framing import BROKEN, TFRECORD, find_records, starts_tfrecord
from feedline.sources.formats.protobuf import Messages
from feedline.sources.indexed import IndexedSource

_LISTS = {tfrecord.string: 1, tfrecord.float32: 2, tfrecord.int64: 3}  # their fields in a Feature


class TFRecordSource(IndexedSource):
    framing = TFRECORD

    def __init__(
        self,
        patterns: list[str],
        index_patterns: list[str] | None,
        features: dict[str, tfrecord.Feature] | None,
        cache_dir: str | None,
    ) -> None:
        self._features = features
        super().__init__(patterns, index_patterns, cache_dir)

    def starts_plainly(self, path: str, start: bytes) -> bool:
        return starts_tfrecord(start)

    def scan(self, file: int, size: int) -> np.ndarray:
        return find_records(TFRECORD, file, size)

    def listed(self, number: int, size: int, index: np.ndarray) -> np.ndarray | None:
        if index.sum(axis=1).max(initial=0) < size:
            return None
        index[index[:, 1] > size - index[:, 0], 1] = BROKEN
        return index

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        payloads = records.part(12, records.sizes - 16)
        return (payloads,) if self._features is None else features_in(payloads, self._features)


def features_in(payloads: Blobs, features: dict[str, tfrecord.Feature]) -> tuple[Any, ...]:
    """Of serialised `Example`s. Raises `BadSamples`."""
    examples = Messages.of(payloads)
    entries = examples.every(1)[0].every(1)[0]
    keys, results = entries.one(1), []
    for name, feature in features.items():
        named = entries[keys.equal(name.encode())]
        results.append(_values(name, feature, examples.spread(named.one(2), named.rows)))
    return tuple(results)


def _values(name: str, feature: tfrecord.Feature, stored: Messages) -> Any:
    lists, parents = stored.every(_LISTS[feature.dtype])
    quoted = repr(name).replace("{", "{{").replace("}", "}}")
    if len(lists) < len(stored):
        for other in set(_LISTS) - {feature.dtype}:
            wrong = np.bincount(stored.every(_LISTS[other])[1], minlength=len(stored))
            refuse(wrong, f"its feature {quoted} holds {other}, not {feature.dtype}", remedy="Correct `features`")
    values: Any
    if feature.dtype == tfrecord.string:
        values, holders = lists.every(1)
    else:
        values, holders = lists.numbers(1, np.int64 if feature.dtype == tfrecord.int64 else np.float32)
    rows = parents[holders]
    counts, wanted = np.bincount(rows, minlength=len(stored)), math.prod(feature.shape)

    if feature.is_list:
        refuse(
            counts % wanted,
            f"its feature {quoted} has {{}} values, not rows of {wanted}",
            counts,
            remedy="Correct `features`",
        )
        shapes = np.tile((0, *feature.shape), (len(stored), 1))
        shapes[:, 0] = counts // wanted
        return Ragged(_objects(values) if feature.dtype == tfrecord.string else values, shapes)
    missing = counts == 0
    if feature.default is None:
        refuse(missing, f"it has no feature {quoted}", remedy="Check the name, or give the feature a default")
    remedy = "Use VarLenFeature for a list, and index it with [0] for its first value"
    refuse((counts != wanted) & ~missing, f"its feature {quoted} has {{}} values, not {wanted}", counts, remedy=remedy)
    if feature.dtype == tfrecord.string and wanted == 1:
        strings = stored.spread(values, rows).blobs
        for row in np.flatnonzero(missing).tolist():
            strings[row] = _as_bytes(feature.default)
        return strings
    values = _objects(values) if feature.dtype == tfrecord.string else values
    result = np.empty((len(stored), wanted), values.dtype)
    result[~missing] = values.reshape(-1, wanted)
    if feature.default is not None:
        defaults = np.array(feature.default, values.dtype).reshape(-1)
        result[missing] = np.array([*map(_as_bytes, defaults)], object) if values.dtype == object else defaults
    return result.reshape(len(stored), *feature.shape)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)


def _objects(strings: Messages) -> np.ndarray:
    return np.array([strings.blobs[number] for number in range(len(strings))], object)

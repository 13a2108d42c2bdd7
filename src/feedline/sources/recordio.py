"""MXNet's RecordIO files of images, InsightFace's included."""

import functools
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, refuse
from feedline.core.ragged import Ragged, starts_of
from feedline.sources.formats.framing import BROKEN, FIRST, LAST, MIDDLE, RECORDIO, RECORDIO_MAGIC, find_records
from feedline.sources.formats.labels import is_not_whole
from feedline.sources.indexed import IndexedSource
from feedline.sources.inflating import inflated_start
from feedline.sources.paths import is_file, peek, size_of

_MAGIC = RECORDIO_MAGIC.to_bytes(4, "little")
_LENGTH = (1 << 29) - 1
_CHUNK_BYTES, _HEADER_BYTES = 8, 24
_FACE_LABELS = 2
_BOOKKEEPING_BYTES = 40  # two labels and no image
_BOOKKEEPING = _MAGIC + struct.pack("<II", _BOOKKEEPING_BYTES - _CHUNK_BYTES, _FACE_LABELS)


def has_label_arrays(path: str) -> bool:
    """InsightFace's images have two labels, of which only the first means anything."""
    if not is_file(path):  # opening the source says so
        return False
    start, (end,) = (
        inflated_start(path, len(_BOOKKEEPING)),
        peek([(path, size_of(path) - _BOOKKEEPING_BYTES)], len(_BOOKKEEPING)),
    )
    is_faces = _BOOKKEEPING in (start, end)
    return start.startswith(_MAGIC) and int.from_bytes(start[8:12], "little") > 1 and not is_faces


def _without_bookkeeping(records: np.ndarray, read: Callable[[int, int], bytes]) -> np.ndarray:
    """InsightFace has a record that counts the images, first or after them, then one for each identity."""
    is_empty = records[:, 1] == _BOOKKEEPING_BYTES
    images_end = int(np.flatnonzero(~is_empty).max(initial=-1)) + 1
    for place in (0, images_end):
        header = read(int(records[place, 0]), _BOOKKEEPING_BYTES) if is_empty[place : place + 1].any() else b""
        if header.startswith(_BOOKKEEPING):
            others, (stated,) = np.delete(records, place, axis=0), struct.unpack_from("<f", header, 32)
            found = images_end - (place == 0)
            if stated < 1 << 24 and found <= stated - 1 <= len(others):
                return others[: int(stated) - 1]
            if abs(stated - 1 - found) <= stated / (1 << 23):  # a float32 no longer counts exactly
                return others[:found]
    return records


def _joined(record: bytes) -> bytes:
    """A writer splits a record wherever the magic number occurs in it, and leaves the number out."""
    parts: list[bytes] = []
    at = 0
    while record[at : at + 4] == _MAGIC:
        word = int.from_bytes(record[at + 4 : at + 8], "little")
        part, start, end = word >> 29, at + _CHUNK_BYTES, at + _CHUNK_BYTES + (word & _LENGTH)
        if part not in ((MIDDLE, LAST) if parts else (FIRST,)) or end > len(record):
            break
        parts.append(record[start:end])
        if part == LAST:
            return _MAGIC.join(parts)
        at = end + -end % 4
    raise ValueError


class RecordIOSource(IndexedSource):
    def __init__(
        self,
        patterns: list[str],
        index_patterns: list[str] | None,
        label_type: np.dtype,
        as_arrays: bool,
        cache_dir: str | None,
    ) -> None:
        self._label_type, self._as_arrays = label_type, as_arrays
        super().__init__(patterns, index_patterns, cache_dir)

    def scan(self, file: int, size: int) -> np.ndarray:
        return find_records(RECORDIO, file, size)

    def listed(self, number: int, size: int, index: np.ndarray) -> np.ndarray | None:
        offsets = np.sort(index[:, 1])
        with self.scanning(number, last := int(offsets.max(initial=0))) as file:
            if (find_records(RECORDIO, file, size, last)[1:, 1] != BROKEN).any():
                return None
        sizes = np.diff(offsets.clip(max=size), append=size)
        return np.stack([offsets, np.where(sizes < _CHUNK_BYTES, BROKEN, sizes)], axis=1)

    def find(self, number: int, size: int) -> np.ndarray:
        return _without_bookkeeping(super().find(number, size), functools.partial(self.peek, number))

    def _payloads(self, records: Blobs) -> Blobs:
        magic, word = records.pack(_CHUNK_BYTES).view(np.uint32).astype(np.int64).T
        payloads, reasons = records.part(_CHUNK_BYTES, word & _LENGTH), {}
        for row in np.flatnonzero((magic != RECORDIO_MAGIC) | (word > records.sizes - _CHUNK_BYTES)).tolist():
            try:
                payloads[row] = _joined(records[row])
            except ValueError:
                reasons[row] = "the file is cut short or corrupt here, or does not match its index"
        if reasons:
            raise BadSamples(reasons)
        return payloads

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        payloads = self._payloads(records)
        refuse(payloads.sizes < _HEADER_BYTES, "it is too short for a header", remedy="Repair the file")
        extra = payloads.pack(4).view(np.uint32)[:, 0].astype(np.int64)
        start = _HEADER_BYTES + 4 * extra
        refuse(payloads.sizes <= start, "it has a header but no image", remedy="Repair the file")
        if not self._as_arrays:
            refuse(extra > _FACE_LABELS, "it has {} labels, not one as the first has", extra, remedy="Repair the file")
        counts = np.maximum(extra, 1)
        stored = payloads.part(np.where(extra > 0, _HEADER_BYTES, 4), 4 * counts)
        values = (stored.to_ragged().values if self._as_arrays else stored.pack(4)).view(np.float32).reshape(-1)
        if self._label_type.kind != "f":
            wrong = np.logical_or.reduceat(
                is_not_whole(values),
                starts_of(counts) if self._as_arrays else np.arange(len(values)),
            )
            refuse(wrong, "its label is not a whole number", remedy="Pass label_dtype=types.FLOAT")
        labels = values.astype(self._label_type)
        images = payloads.part(start, payloads.sizes - start)
        return images, Ragged(labels, counts[:, np.newaxis]) if self._as_arrays else labels

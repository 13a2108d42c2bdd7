"""Files of records of one size, CIFAR's among them."""

import fnmatch
import os
from typing import Any, NamedTuple

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import DataError, StorageError, refuse
from feedline.sources.formats.framing import BROKEN
from feedline.sources.paths import expand, is_file, is_folder, join, lines_in, names_in, parent
from feedline.sources.records import RecordSource

CIFAR_SHAPE = 3, 32, 32
_CIFAR_BYTES = 3 * 32 * 32


class FixedLengthSource(RecordSource):
    def __init__(
        self, patterns: list[str], record_bytes: int, header_bytes: int, footer_bytes: int, cache_dir: str | None
    ) -> None:
        self._record_bytes, self._header_bytes, self._footer_bytes = record_bytes, header_bytes, footer_bytes
        super().__init__(patterns, cache_dir, (record_bytes, header_bytes, footer_bytes))

    def starts_plainly(self, path: str, start: bytes) -> bool:
        return not path.lower().endswith((".gz", ".gzip"))  # records may start with any bytes

    def find(self, number: int, size: int) -> np.ndarray:
        end = size - self._footer_bytes
        offsets = (
            np.arange(self._header_bytes, end, self._record_bytes)
            if end >= self._header_bytes
            else np.zeros(1, np.int64)
        )
        is_whole = (offsets >= self._header_bytes) & (offsets + self._record_bytes <= end)
        return np.stack([offsets, np.where(is_whole, self._record_bytes, BROKEN)], axis=1)

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        return (records.pack(self._record_bytes, pool),)


class Cifar(NamedTuple):
    folder: str  # as the archive unpacks
    train: str
    test: str
    names: str
    label_bytes: int
    label_place: int
    classes: int


CIFAR_10 = Cifar("cifar-10-batches-bin", "data_batch_*.bin", "test_batch.bin", "batches.meta.txt", 1, 0, 10)
CIFAR_100 = {
    "coarse": Cifar("cifar-100-binary", "train.bin", "test.bin", "coarse_label_names.txt", 2, 0, 20),
    "fine": Cifar("cifar-100-binary", "train.bin", "test.bin", "fine_label_names.txt", 2, 1, 100),
}


class CifarSource(FixedLengthSource):
    def __init__(self, patterns: list[str], kind: Cifar, train: bool, cache_dir: str | None) -> None:
        self._kind = kind
        batches = [batch for path in expand(patterns, keep_folders=True) for batch in _batches_in(path, kind, train)]
        super().__init__(batches, kind.label_bytes + _CIFAR_BYTES, 0, 0, cache_dir)
        if self.peek(0, 0, 1) == b"\x80":
            raise DataError(f"{self.paths[0]} is a pickle, which Feedline never loads. Get CIFAR's binary version.")
        if _can_see(names := join(parent(self.paths[0]), kind.names)):
            self.class_names = [name for _, name in lines_in(names)]

    def all_labels(self) -> np.ndarray:
        labels, files = [], self.file_of(np.arange(len(self)))
        for number in range(len(self.paths)):
            with self.scanning(number) as file:
                places = self.records[files == number, 0] + self._kind.label_place
                labels += [int.from_bytes(os.pread(file, 1, place)) for place in places.tolist()]
        return np.array(labels, np.int64)

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        kind = self._kind
        labels = records.pack(kind.label_bytes)[:, kind.label_place].astype(np.int64)
        refuse(
            labels >= kind.classes,
            f"its label is {{}}, not one of {kind.classes}",
            labels,
            remedy="Check that it is this CIFAR",
        )
        return records.part(kind.label_bytes, _CIFAR_BYTES).pack(_CIFAR_BYTES, pool).reshape(-1, *CIFAR_SHAPE), labels


def _can_see(path: str) -> bool:
    """Credentials for the batches need not cover the names beside them."""
    try:
        return is_file(path)
    except StorageError:
        return False


def _batches_in(path: str, kind: Cifar, train: bool) -> list[str]:
    if not is_folder(path):
        return [path]
    folder = inner if is_folder(inner := join(path, kind.folder)) else path
    pattern = kind.train if train else kind.test
    if not (names := sorted(name for name in names_in(folder) if fnmatch.fnmatch(name.lower(), pattern))):
        raise DataError(f"{folder} has no {pattern}. It needs CIFAR's binary version; train=False reads {kind.test}.")
    return [join(folder, name) for name in names]

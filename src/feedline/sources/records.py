"""A source whose records are runs of bytes in a few large files. Files are open only while a batch is read.

Bounds: each record is read into a part of the buffer of its own size, which the index has checked against its file.
"""

import abc
import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.caches.indexes import Arrays, kept_at_version, name_for
from feedline.caches.shared_folder import in_turn, private_part
from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, DataError
from feedline.core.jit import kernel
from feedline.core.memory import address_of, c_close, c_lseek, c_open, fetch_add, load_i64, stack_bytes, store_64
from feedline.core.tasks import Claims, Steps, Task
from feedline.core.urls import Url
from feedline.sources.files import OPEN_FLAGS, read_exactly
from feedline.sources.formats.framing import BROKEN, PLAIN, is_intact
from feedline.sources.inflating import Inflated, Inflater
from feedline.sources.paths import expand, is_file, peek, size_of, stamp_of
from feedline.sources.remote import objects
from feedline.sources.source import StoredSource, fingerprint_of

_READ, _UNREADABLE, _CHANGED, _CORRUPT = range(4)
_HELD_OPEN = 4  # by each thread
_SEEK_END = os.SEEK_END
_RECORDS_PER_THREAD = 32
_END_BYTES = 1024
_MISMATCH = "it does not match its checksum, or the index that was given"


class _Reads(NamedTuple):
    files: np.ndarray
    offsets: np.ndarray
    sizes: np.ndarray
    targets: np.ndarray
    outcomes: np.ndarray


@kernel
def _read_records(claims: int, reads: _Reads, names: np.ndarray, file_sizes: np.ndarray, framing: int) -> None:
    held = stack_bytes()  # pairs of a file's number and its descriptor
    for slot in range(2 * _HELD_OPEN):
        store_64(held + 8 * slot, -1)
    row = fetch_add(claims, 1)
    while row < len(reads.files):
        number, outcome = reads.files[row], _READ
        slot = held + 16 * (number % _HELD_OPEN)
        if load_i64(slot) != number:
            if load_i64(slot + 8) >= 0:
                c_close(load_i64(slot + 8))
            store_64(slot + 8, c_open(names[number], OPEN_FLAGS))
            size = c_lseek(load_i64(slot + 8), 0, _SEEK_END)
            outcome = _READ if size == file_sizes[number] else _UNREADABLE if size < 0 else _CHANGED
            store_64(slot, number if outcome == _READ else -1)
        if outcome == _READ and not read_exactly(
            load_i64(slot + 8), reads.targets[row], reads.sizes[row], reads.offsets[row]
        ):
            outcome = _UNREADABLE
        elif outcome == _READ and not is_intact(framing, reads.targets[row], reads.sizes[row]):
            outcome = _CORRUPT
        reads.outcomes[row], row = outcome, fetch_add(claims, 1)
    for slot in range(_HELD_OPEN):
        if load_i64(held + 16 * slot + 8) >= 0:
            c_close(load_i64(held + 16 * slot + 8))


@kernel
def _check_records(framing: int, addresses: np.ndarray, sizes: np.ndarray, intact: np.ndarray) -> None:
    for row in range(len(sizes)):
        intact[row] = is_intact(framing, addresses[row], sizes[row])


class RecordSource(StoredSource):
    framing = PLAIN
    columns = 2
    """Of the index: offset, size, and any that a format adds."""

    def __init__(self, patterns: list[str], cache_dir: str | None, *settings: Any) -> None:
        """`settings` are whatever else the index depends on. The first also names its cache file."""
        self.paths = expand(patterns)
        has_urls = any(isinstance(path, Url) for path in self.paths)
        self.location = str(self.paths[0]) if has_urls else os.path.commonpath(self.paths)
        self._cache_dir = cache_dir = private_part(cache_dir) if has_urls else cache_dir
        self._inflater = Inflater(cache_dir, self.paths)
        self._stamps = [stamp_of(path) for path in self.paths]
        for path in self.paths:
            if not is_file(path):
                raise DataError(f"{path} is not a file. For all the files in a folder, add a pattern such as /*.")
        self._contents = [
            self._inflater.inflate(path) if self._is_gzip(path, start) else Inflated(path, True)
            for path, start in zip(self.paths, peek([(path, 0) for path in self.paths], 16), strict=True)
        ]
        self._readable = [content.path for content in self._contents]
        self._file_sizes = np.array([*map(size_of, self._readable)], np.int64)
        self._is_url = np.array([isinstance(path, Url) for path in self._readable])
        self.is_remote = bool(self._is_url.any())
        version = fingerprint_of([*self._stamps, ascii(settings).encode()])
        name = name_for("records", type(self).__name__, self.paths, settings[:1])
        if self.is_remote:  # one scan serves all the machine's ranks
            with in_turn(os.path.join(folder := self._inflater.folder(), name)):
                index = kept_at_version(folder, name, self._index, version)
        else:
            index = kept_at_version(cache_dir, name, self._index, version)
        self.records, self._firsts = index["records"], index["firsts"]
        if not len(self.records):
            raise DataError(f"{self.location} holds no records.")
        self._texts = [np.frombuffer(os.fsencode(content.path) + b"\0", np.uint8) for content in self._contents]
        self._names = np.array([address_of(text) for text in self._texts], np.int64)
        ends = peek([(path, at) for path in self._readable for at in (0, size_of(path) - _END_BYTES)], _END_BYTES)
        # Taken now, so that a file that vanishes later cannot fail a checkpoint.
        self._fingerprint = fingerprint_of([self.records, self._firsts, *ends])

    @abc.abstractmethod
    def find(self, number: int, size: int) -> np.ndarray:
        """The index of one file."""

    @contextlib.contextmanager
    def scanning(self, number: int, start: int = 0) -> Iterator[int]:
        """A descriptor for reading a file from `start` on. An object is copied, rather than asked for each header."""
        path = self._readable[number]
        with objects.local_copy(path, self._cache_dir, start) if isinstance(path, Url) else open(path, "rb", 0) as file:
            yield file.fileno()

    def starts_plainly(self, path: str, start: bytes) -> bool:
        """Whether a file is in this format, although it starts as gzip does."""
        return False

    def _is_gzip(self, path: str, start: bytes) -> bool:
        return start.startswith(b"\x1f\x8b\x08") and not self.starts_plainly(path, start)

    def _index(self) -> Arrays:
        parts = []
        for number, (content, size) in enumerate(zip(self._contents, self._file_sizes.tolist(), strict=True)):
            part = self.find(number, size)
            if not content.is_whole and BROKEN not in part[-1:, 1]:
                part = np.vstack([part, [size, BROKEN] + [0] * (self.columns - 2)])
            parts.append(part)
        return {"records": np.concatenate(parts), "firsts": np.cumsum([0, *map(len, parts)])}

    def __len__(self) -> int:
        return len(self.records)

    def file_of(self, indices: Any) -> Any:
        return self._firsts.searchsorted(indices, "right") - 1

    def peek(self, number: int, offset: int, size: int) -> bytes:
        return peek([(self._readable[number], offset)], size)[0]

    def fingerprint(self) -> str:
        return self._fingerprint

    def name(self, index: int) -> str:
        number = self.file_of(index)
        return f"{self.paths[number]}, record {index - self._firsts[number]} at offset {self.records[index, 0]}"

    def stamp(self, index: int) -> bytes:
        return self._stamps[self.file_of(index)] + self.records[index, :2].tobytes()

    def fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        offsets, sizes = self.records[indices, :2].T.copy()
        if not 0 <= sizes.min() <= sizes.max() <= MAX_RECORD_BYTES:
            too_large = f"it is larger than the limit of {MAX_RECORD_BYTES:,} bytes"
            broken = "the file is cut short or corrupt here, or is not of this format"
            rows = np.flatnonzero((sizes < 0) | (sizes > MAX_RECORD_BYTES)).tolist()
            raise BadSamples({row: broken if sizes[row] < 0 else too_large for row in rows})
        fetch = self._fetch_anywhere if self.is_remote else self._fetch_local
        return (yield from fetch(self.file_of(indices), offsets, sizes, pool))

    def _fetch_anywhere(
        self, files: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, pool: BufferPool
    ) -> Steps[Blobs]:
        records, is_url = Blobs.empty(len(files)), self._is_url[files]
        for rows, fetch in ((np.flatnonzero(is_url), self._fetch_remote), (np.flatnonzero(~is_url), self._fetch_local)):
            try:
                if len(rows):
                    records.assign(rows, (yield from fetch(files[rows], offsets[rows], sizes[rows], pool)))
            except BadSamples as bad:
                raise bad.among(rows) from None
        return records

    def _fetch_remote(self, files: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, _: BufferPool) -> Steps[Blobs]:
        records, reasons = yield from objects.read_records(self._readable, files, offsets, sizes)
        if not reasons:
            _check_records(self.framing, records.addresses, sizes, intact := np.empty(len(sizes), np.bool_))
            reasons = dict.fromkeys(np.flatnonzero(~intact).tolist(), _MISMATCH)
        if reasons:
            raise BadSamples(reasons)
        return records

    def _fetch_local(self, files: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        ends = sizes.cumsum()
        buffer, claims = pool.take((int(ends[-1]),)), Claims(len(files))
        reads = _Reads(files, offsets, sizes, ends - sizes + address_of(buffer), np.empty_like(sizes))

        def work(_: object) -> None:
            _read_records(claims.address, reads, self._names, self._file_sizes, self.framing)

        yield Task(work, claims, _RECORDS_PER_THREAD, reads_storage=True)
        if np.count_nonzero(reads.outcomes):
            raise BadSamples({row: self._reason(reads, row) for row in np.flatnonzero(reads.outcomes).tolist()})
        return Blobs(reads.targets, sizes, [buffer])

    def _reason(self, reads: _Reads, row: int) -> str:
        if reads.outcomes[row] == _CORRUPT:
            return _MISMATCH
        try:
            os.close(os.open(self._contents[reads.files[row]].path, OPEN_FLAGS))
        except OSError as error:
            return f"the file cannot be read: {error.strerror}"
        return (
            "the file has changed size since it was opened"
            if reads.outcomes[row] == _CHANGED
            else "it cannot be read in full"
        )

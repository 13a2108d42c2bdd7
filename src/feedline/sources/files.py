"""A source whose records are whole files.

Bounds: a file is read into the buffer only after its whole size has been claimed there.
"""

import ctypes
import os
import stat
from typing import Any

import numpy as np

from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.jit import inline, kernel
from feedline.core.memory import address_of, c_close, c_lseek, c_open, c_openat, c_pread, fetch_add, load_i64, store_64
from feedline.core.tasks import Claims, Steps, Task
from feedline.sources.listing import Listing
from feedline.sources.paths import stamp_of
from feedline.sources.source import StoredSource, fingerprint_of

OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # so that a pipe in the data set cannot hang us
_SEEK_END = os.SEEK_END
_FIRST_GUESS = 1 << 17
_FILES_PER_THREAD = 32


@inline
def read_exactly(file: int, target: int, size: int, offset: int) -> bool:
    done = 0
    while done < size:
        got = c_pread(file, target + done, size - done, offset + done)
        if got <= 0:
            return False
        done += got
    return True


@kernel
def _read_files(
    claims: int, count: int, root: int, names: int, addresses: int, sizes: int, buffer: int, room: int
) -> None:
    """An address stays 0 if its file was not read. The buffer's first word counts the bytes claimed."""
    folder = c_open(root, OPEN_FLAGS)
    row = fetch_add(claims, 1)
    while row < count:
        file = c_openat(folder, load_i64(names + 8 * row), OPEN_FLAGS)
        size = c_lseek(file, 0, _SEEK_END)
        if 0 <= size <= MAX_RECORD_BYTES:
            store_64(sizes + 8 * row, size)
            start = fetch_add(buffer, size + 63 & -64)
            if start + size <= room and read_exactly(file, buffer + start, size, 0):
                store_64(addresses + 8 * row, buffer + start)
        c_close(file)
        row = fetch_add(claims, 1)
    c_close(folder)


class FileReader:
    """Reads whole files, a batch in each call, into a buffer sized from the batches before."""

    def __init__(self, root: str) -> None:
        self._folder, self._root = root, np.frombuffer(os.fsencode(root) + b"\0", np.uint8)
        self._bytes_per_file = _FIRST_GUESS

    def read(self, names: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        """`names` are addresses of C strings. Raises `BadSamples`."""
        files = yield from self._try(names, len(names) * self._bytes_per_file, pool)
        self._bytes_per_file = max(
            3 * sum(files.sizes.tolist()) // (2 * len(names)) + 64, self._bytes_per_file * 7 // 8
        )
        if np.count_nonzero(files.addresses) < len(names):
            rows = np.flatnonzero(files.addresses == 0)
            files.assign(rows, (yield from self._try(names[rows], int((files.sizes[rows] + 64).sum()), pool)))
            self._read_the_rest(files, names)
        return files

    def _read_the_rest(self, files: Blobs, names: np.ndarray) -> None:
        reasons = {}
        for row in np.flatnonzero(files.addresses == 0).tolist():
            try:
                files[row] = read_slowly(os.path.join(self._folder, os.fsdecode(ctypes.string_at(int(names[row])))))
            except OSError as error:
                reasons[row] = f"it cannot be read: {error.strerror or error}"
        if reasons:
            raise BadSamples(reasons, "Check its path and permissions")

    def _try(self, names: np.ndarray, room: int, pool: BufferPool) -> Steps[Blobs]:
        files, claims, buffer = Blobs.empty(len(names)), Claims(len(names)), pool.take((room + 64,))
        files.owners.append(buffer)
        buffer[:8].view(np.int64)[0] = 64
        root, paths, addresses, sizes, start = map(
            address_of, (self._root, names, files.addresses, files.sizes, buffer)
        )

        def work(_: object) -> None:
            _read_files(claims.address, claims.count, root, paths, addresses, sizes, start, len(buffer))

        yield Task(work, claims, _FILES_PER_THREAD, reads_storage=True)
        return files


def read_slowly(path: str) -> bytes:
    """For a file that the kernel could not read: Python can say why."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    if status.st_size > MAX_RECORD_BYTES:
        raise OSError(f"its {status.st_size:,} bytes are past the limit of {MAX_RECORD_BYTES:,}")
    with open(path, "rb") as file:
        return file.read()


class FileSource(StoredSource):
    def __init__(self, root: str, listing: Listing) -> None:
        self._root, self._listing, self._reader = root, listing, FileReader(root)
        self._names = np.frombuffer(listing.names, np.uint8)
        self._starts, self._labels = (np.frombuffer(values, np.int64) for values in (listing.starts, listing.labels))
        self.class_names = listing.class_names
        self.location = root

    def __len__(self) -> int:
        return len(self._listing)

    def fingerprint(self) -> str:
        return fingerprint_of([self._names, self._labels])

    def name(self, index: int) -> str:
        return os.path.join(self._root, self._listing[index])

    def stamp(self, index: int) -> bytes:
        return stamp_of(self.name(index))

    def all_labels(self) -> np.ndarray:
        return self._labels

    def fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        return self._reader.read(address_of(self._names) + self._starts[indices], pool)

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        return records, self._labels[indices]

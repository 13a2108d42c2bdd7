"""A source whose records are whole files.

Bounds: a file is read into the buffer only after its whole size has been claimed there.
"""

import ctypes
import itertools
import os
import stat
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples
from feedline.core.jit import inline, kernel
from feedline.core.memory import address_of, c_close, c_lseek, c_open, c_openat, c_pread, fetch_add, load_i64, store_64
from feedline.core.tasks import Claims, Steps, Task, awaited
from feedline.core.urls import StorageOptions, Url, is_url, shown
from feedline.sources.listing import Listing
from feedline.sources.paths import identity, join, stamp_of
from feedline.sources.remote import objects
from feedline.sources.remote.objects import version_number
from feedline.sources.remote.protocol import Unusable, changed
from feedline.sources.source import StoredSource, fingerprint_of

OPEN_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK  # so that a pipe in the data set cannot hang us
_SEEK_END = os.SEEK_END
_FIRST_GUESS = 1 << 17
_FILES_PER_THREAD = 32
_REMEDY = "Check its path and permissions"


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

    def read_anywhere(self, paths: Sequence[Any], versions: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        """Local paths and `Url`s. An object must be at its version, or sets it if that is 0. Raises `BadSamples`."""
        files, reasons = Blobs.empty(len(paths)), {}
        is_remote = np.array([isinstance(path, Url) for path in paths])
        if remote := np.flatnonzero(is_remote).tolist():
            found = yield from awaited(objects.contents([paths[row] for row in remote]))
            for row, result in zip(remote, found, strict=True):
                if not isinstance(result, Unusable):
                    files[row], version = result[0], version_number(result[1])
                    versions[row] = versions[row] or version
                if isinstance(result, Unusable) or versions[row] != version:
                    reasons[row] = f"it cannot be read: {result if isinstance(result, Unusable) else changed()}"
        if len(local := np.flatnonzero(~is_remote)):
            names = Blobs.of_bytes([os.fsencode(paths[row]) + b"\0" for row in local.tolist()])
            try:
                files.assign(local, (yield from self.read(names.addresses, pool)))
            except BadSamples as bad:
                reasons |= bad.among(local).reasons
        if reasons:
            raise BadSamples(reasons, _REMEDY)
        return files

    def _read_the_rest(self, files: Blobs, names: np.ndarray) -> None:
        reasons = {}
        for row in np.flatnonzero(files.addresses == 0).tolist():
            try:
                files[row] = read_slowly(os.path.join(self._folder, os.fsdecode(ctypes.string_at(int(names[row])))))
            except OSError as error:
                reasons[row] = f"it cannot be read: {error.strerror or error}"
        if reasons:
            raise BadSamples(reasons, _REMEDY)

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
    if isinstance(path, Url):
        return objects.read_whole(path, MAX_RECORD_BYTES)
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    if status.st_size > MAX_RECORD_BYTES:
        raise OSError(f"its {status.st_size:,} bytes are past the limit of {MAX_RECORD_BYTES:,}")
    with open(path, "rb") as file:
        return file.read()


class FileSource(StoredSource):
    def __init__(self, root: str, listing: Listing, options: StorageOptions | None = None) -> None:
        """`options` are for the names that are URLs."""
        self._root, self._listing, self._options = root, listing, options
        self._reader = FileReader(os.getcwd() if isinstance(root, Url) else root)
        self._names = np.frombuffer(listing.names, np.uint8)
        self._starts, self._labels = (np.frombuffer(values, np.int64) for values in (listing.starts, listing.labels))
        self.class_names = listing.class_names
        self.location = root
        self._lists_urls = b"://" in listing.names and any(map(is_url, listing))
        self.is_remote = isinstance(root, Url) or self._lists_urls
        self._versions = np.zeros(len(listing) if self.is_remote else 0, np.int64)
        """Of each object when it was first seen, or 0."""
        self._versions[: len(listing.versions)] = listing.versions

    def __len__(self) -> int:
        return len(self._listing)

    def fingerprint(self) -> str:
        if self._lists_urls:  # whose credentials may be renewed
            names = (os.fsencode(shown(name)) + b"\0" for name in self._listing)
            return fingerprint_of(itertools.chain(names, [self._labels]))
        return fingerprint_of([self._names, self._labels])

    def _path(self, index: int) -> str:
        return join(self._root, self._listing[index], self._options)

    def name(self, index: int) -> str:
        return str(self._path(index))

    def learn_stamps(self, indices: np.ndarray) -> Steps[None]:
        unseen = indices[self._versions[indices] == 0].tolist() if self.is_remote else []
        if urls := {index: path for index in unseen if isinstance(path := self._path(index), Url)}:
            for index, status in zip(urls, (yield from awaited(objects.statuses([*urls.values()]))), strict=True):
                self._versions[index] = self._versions[index] or (
                    0 if isinstance(status, Unusable) else version_number(status)
                )

    def stamp(self, index: int) -> bytes:
        if not isinstance(path := self._path(index), Url):
            return stamp_of(path)
        if not self._versions[index]:
            raise FileNotFoundError(path)
        return identity(path).encode() + self._versions[index].tobytes()

    def all_labels(self) -> np.ndarray:
        return self._labels

    def fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        if self.is_remote:
            return self._fetch_anywhere(indices, pool)
        return self._reader.read(address_of(self._names) + self._starts[indices], pool)

    def _fetch_anywhere(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        versions = self._versions[indices]
        files = yield from self._reader.read_anywhere([*map(self._path, indices.tolist())], versions, pool)
        self._versions[indices] = versions
        return files

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        return records, self._labels[indices]

"""LMDB databases, through the `lmdb` package. They are opened read-only and without a lock file."""

import array
import collections
import contextlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.caches.indexes import Arrays, kept_at_version, name_for
from feedline.core.blobs import Blobs
from feedline.core.buffers import BufferPool
from feedline.core.errors import BadSamples, DataError
from feedline.core.ragged import Ragged
from feedline.core.tasks import Claims, Steps, Task
from feedline.sources.formats.lmdb_pages import checked_leaves
from feedline.sources.paths import expand, stamp_of
from feedline.sources.source import StoredSource, fingerprint_of

Parser = Callable[[Blobs], tuple[Any, ...]]

_RECORDS_A_RUN = 32

_open: "weakref.WeakValueDictionary[str, Database]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


class Database:
    """LMDB forbids opening one twice in a process, so pipelines share these."""

    @classmethod
    def at(cls, path: str) -> "Database":
        file = os.path.realpath(os.path.join(path, "data.mdb") if os.path.isdir(path) else path)
        with _opening:
            database = _open.get(file)
            if database is None or database.stamp != stamp_of(file):
                if database is not None:
                    database._environment.close()
                database = _open[file] = cls(file)
            return database

    def __init__(self, file: str) -> None:
        try:
            import lmdb
        except ImportError:
            raise ImportError("Reading LMDB needs its package: pip install lmdb") from None
        self.file, self.stamp, self.error = file, stamp_of(file), lmdb.Error
        try:
            self._environment: Any = lmdb.open(file, subdir=False, readonly=True, lock=False, readahead=False)
        except lmdb.Error as error:
            raise DataError(f"{file} cannot be opened as an LMDB database: {error}") from None
        self.count, self._page_size = (self._environment.stat()[name] for name in ("entries", "psize"))
        self._needed = (self._environment.info()["last_pgno"] + 1) * self._page_size

    @contextlib.contextmanager
    def reading(self, buffers: bool = False) -> Iterator[Any]:
        """Raises `OSError`."""
        # The file is mapped, so touching a page that it lacks would kill the process.
        if (size := os.path.getsize(self.file)) < self._needed:
            raise OSError(0, f"the file is cut short at offset {size} of {self._needed}", self.file)
        try:
            with self._environment.begin(buffers=buffers) as transaction:
                yield transaction
        except self.error as error:
            raise OSError(0, f"the database is corrupt or has changed ({error})", self.file) from None

    def read(self, keys: Iterator[bytes], pool: BufferPool) -> Blobs:
        """Raises `OSError`."""
        with self.reading(buffers=True) as transaction:
            views = list(map(transaction.get, keys))
            if any(view is None for view in views):
                raise OSError(0, "the database no longer has this key")
            sizes = np.array(list(map(len, views)), np.int64)
            values = pool.take((int(sizes.sum()),))
            np.concatenate([np.frombuffer(view, np.uint8) for view in views], out=values)
        return Blobs.of(Ragged(values, sizes[:, np.newaxis]))

    def check(self, leaves: int | None = None) -> None:
        """The first so many leaves of the tree, or all. Raises `OSError`."""
        collections.deque(itertools.islice(checked_leaves(self.file, self._page_size), leaves), maxlen=0)

    def first(self, count: int) -> list[Blobs]:
        """Up to so many records, each as a batch of one."""
        with self.reading() as transaction:
            self.check(count + 1)
            values = list(itertools.islice(transaction.cursor().iternext(keys=False), count))
        return [Blobs.of_bytes([value]) for value in values]


class LmdbSource(StoredSource):
    def __init__(self, patterns: list[str], parse: Parser, cache_dir: str | None) -> None:
        self._databases, self._parse = [Database.at(path) for path in expand(patterns)], parse
        files = [database.file for database in self._databases]
        self.location = os.path.commonpath(files)
        version = fingerprint_of(database.stamp for database in self._databases)
        index = kept_at_version(cache_dir, name_for("keys", files), self._index, version)
        self._keys, self._starts, self._firsts = index["keys"], index["starts"], index["firsts"]
        if not len(self):
            raise DataError(f"{self.location} holds no records.")
        samples = (record[0] for database in self._databases for record in database.first(1))
        self._fingerprint = fingerprint_of([self._keys, self._starts, self._firsts, *samples])

    def _index(self) -> Arrays:
        keys, starts, firsts = bytearray(), array.array("q", [0]), [0]
        for database in self._databases:
            with database.reading() as transaction:
                database.check()
                for key in transaction.cursor().iternext(values=False):
                    keys += key
                    starts.append(len(keys))
            if (found := len(starts) - 1 - firsts[-1]) != database.count:
                raise DataError(f"{database.file} is corrupt: it states {database.count} records, but has {found}.")
            firsts.append(len(starts) - 1)
        return {
            "keys": np.frombuffer(keys, np.uint8),
            "starts": np.frombuffer(starts, np.int64),
            "firsts": np.array(firsts),
        }

    def __len__(self) -> int:
        return len(self._starts) - 1

    def _key(self, index: int) -> bytes:
        return self._keys[self._starts[index] : self._starts[index + 1]].tobytes()

    def _number_of(self, indices: Any) -> Any:
        return self._firsts.searchsorted(indices, "right") - 1

    def fingerprint(self) -> str:
        return self._fingerprint

    def name(self, index: int) -> str:
        number, key = self._number_of(index), self._key(index).decode(errors="backslashreplace")
        return f"{self._databases[number].file}, record {index - self._firsts[number]} ({key})"

    def stamp(self, index: int) -> bytes:
        return self._databases[self._number_of(index)].stamp + self._key(index)

    def fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        records, numbers = Blobs.empty(len(indices)), self._number_of(indices)
        runs = [  # each shares a transaction and a buffer
            (number, rows[first : first + _RECORDS_A_RUN])
            for number in np.unique(numbers).tolist()
            for rows in [np.flatnonzero(numbers == number)]
            for first in range(0, len(rows), _RECORDS_A_RUN)
        ]
        claims, reasons = Claims(len(runs)), dict[int, str]()

        def read(number: int, rows: np.ndarray) -> None:
            records.assign(rows, self._databases[number].read(map(self._key, indices[rows].tolist()), pool))

        def read_singly(number: int, rows: np.ndarray) -> None:
            for row in rows.tolist():
                try:
                    read(number, np.array([row]))
                except OSError as error:
                    reasons[row] = f"it cannot be read: {error.strerror}"

        def work(_: object) -> None:
            for number, rows in map(runs.__getitem__, claims):
                try:
                    read(number, rows)
                except OSError:  # only the bad records may be blamed
                    read_singly(number, rows)

        yield Task(work, claims, 1, reads_storage=True)
        if reasons:
            raise BadSamples(reasons)
        return records

    def fields(self, indices: np.ndarray, records: Blobs, pool: BufferPool) -> tuple[Any, ...]:
        return self._parse(records)

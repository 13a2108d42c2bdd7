"""Any source, behind a store of its records: `cache="encoded"`, and the cache of what came from URLs.

Bounds: a record is copied out of a cache file only into the part of the buffer that its stated size has claimed.
"""

import contextlib
import hashlib
import threading
from concurrent.futures import Future
from typing import Any

import numpy as np

from feedline.caches.store import Entry, Store, get, locate, needs_buffer, put
from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.buffers import BufferPool
from feedline.core.digest import mix
from feedline.core.errors import BadSamples
from feedline.core.jit import kernel
from feedline.core.memory import address_of
from feedline.core.tasks import Steps, awaited, for_each
from feedline.sources.source import StoredSource


@kernel
def _locate_all(store: int, keys: np.ndarray, entries: np.ndarray) -> int:
    """Returns the size of the buffer that these need."""
    total = 0
    for row in range(len(keys)):
        entry = locate(store, mix(keys[row]))
        size = entry.size if entry.size <= MAX_RECORD_BYTES else -1
        entries[row, 0], entries[row, 1], entries[row, 2] = entry.offset, size, entry.check
        total += max(size, 0)
    return total if needs_buffer(store) else 0


@kernel
def _get_all(store: int, keys: np.ndarray, entries: np.ndarray, buffer: int, addresses: np.ndarray) -> None:
    for row in range(len(keys)):
        entry = Entry(entries[row, 0], entries[row, 1], entries[row, 2])
        addresses[row] = get(store, mix(keys[row]), entry, buffer, entry.size)
        buffer += max(entry.size, 0)


@kernel
def _put_all(store: int, keys: np.ndarray, addresses: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(keys)):
        if keys[row] != 0:
            put(store, mix(keys[row]), addresses[row], sizes[row])


class CachedRecords:
    def __init__(self, source: StoredSource, store: Store, number: int) -> None:
        """`number` tells apart the sources that share the store."""
        self._source, self._store, self._first_key = source, store, 1 + (number << 48)
        self._keys = np.zeros(len(source), np.int64)
        self._filling = store.filling if source.is_remote else contextlib.nullcontext()
        self._under_way: dict[Future[None], set[int]] = {}
        self._lock = threading.Lock()

    def read(self, indices: np.ndarray, pool: BufferPool) -> Steps[tuple[Any, ...]]:
        fetch = self._fetch_in_turn if self._source.is_remote else self._fetch
        return self._source.fields(indices, (yield from fetch(indices, pool)), pool)

    def _fetch_in_turn(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        """An epoch starts before the last has ended, and must not ask again for what is still on its way."""
        wanted, done = set(indices.tolist()), Future[None]()
        done.set_running_or_notify_cancel()  # so that a job that waits for it cannot cancel it
        with self._lock:
            earlier = [other for other, theirs in self._under_way.copy().items() if not wanted.isdisjoint(theirs)]
            self._under_way[done] = wanted
        try:
            for other in earlier:
                yield from awaited(other)
            return (yield from self._fetch(indices, pool))
        finally:
            del self._under_way[done]
            done.set_result(None)

    def _fetch(self, indices: np.ndarray, pool: BufferPool) -> Steps[Blobs]:
        keys = yield from self._keys_of(indices)
        store, entries = self._store.address, np.empty((len(keys), 3), np.int64)
        buffer = pool.take((_locate_all(store, keys, entries),))
        records = Blobs(np.empty_like(keys), entries[:, 1].copy(), [self._store, buffer])
        _get_all(store, keys, entries, address_of(buffer), records.addresses)
        rows = np.flatnonzero(records.addresses == 0)
        if len(rows):
            try:
                fetched = yield from self._source.fetch(indices[rows], pool)
            except BadSamples as bad:
                raise bad.among(rows) from None
            with self._filling:
                _put_all(store, keys[rows], fetched.addresses, fetched.sizes)
            records.assign(rows, fetched)
        return records

    def _keys_of(self, indices: np.ndarray) -> Steps[np.ndarray]:
        """A cache file outlives the run, so its keys say which version of a record they mean. 0 is no key."""
        if not self._store.is_file:
            return indices + self._first_key
        unknown = indices[self._keys[indices] == 0].tolist()

        def stamp(number: int) -> None:
            with contextlib.suppress(OSError):  # the fetch will say what is wrong
                digest = hashlib.sha256(self._source.stamp(unknown[number])).digest()
                self._keys[unknown[number]] = int.from_bytes(digest[:8], "little", signed=True)

        if unknown:
            yield from self._source.learn_stamps(np.array(unknown))
            yield for_each(len(unknown), stamp, reads_storage=not self._source.is_remote)
        return self._keys[indices]

"""A bounded map from 64-bit keys to bytes, in memory or in a file that processes share.

It fills once and never evicts. Under shuffling each sample comes once an epoch, so any policy that evicts would throw
entries out just before they are wanted, whereas a fixed part keeps its share of hits.

Layout: the bytes used (int64), a table of slots, then entries. A slot is an entry's offset / 8 and a 24-bit tag.
An entry is its size with a 24-bit check of that, a check of its bytes, and the bytes. It is written before its slot, so
a writer may die at any moment.

A file is never mapped and never trusted: entries are copied out, then checked against a digest keyed on their key.
Bounds: an offset or size read from a file is used only as an argument of pread, into a buffer of the caller's size.
"""

import fcntl
import mmap
import os
import sys
import threading
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from feedline.core.digest import digest, mix
from feedline.core.jit import inline, routine
from feedline.core.memory import (
    address_of,
    c_flock,
    c_pread,
    c_pwrite,
    clear_bytes,
    copy_bytes,
    fence,
    fetch_add,
    load_i64,
    record_reader,
    record_type,
    shift_right,
    stack_bytes,
    store_64,
)
from feedline.core.scratch import SLACK

FORMAT_VERSION = 1
"""Part of every file's name. It covers this layout, the digest, and what the entries hold."""
NO_STORE = 0

_HEAD_BYTES, _ENTRY_HEAD_BYTES, _PROBES, _OFFSET_BITS = 64, 16, 32, 40
_LARGEST = 1 << 41  # a quarter of what a slot can address, so that most damaged slots are seen to be
OVERHEAD_BYTES = 4 * 8 + _ENTRY_HEAD_BYTES + 8
"""What an entry costs beside its bytes: up to four slots, its head and its alignment."""

_STORE = record_type(
    lock=np.int64,
    hits=np.int64,
    misses=np.int64,
    file=np.int64,  # a descriptor, or -1
    memory=np.int64,
    slots=np.int64,
    room=np.int64,  # for entries
    used=np.int64,  # as last seen
)
store_at = record_reader(_STORE)
_LOCK, _HITS, _MISSES = 0, 8, 16
_TRY_LOCK, _UNLOCK = fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_UN


class Store:
    def __init__(self, capacity: int, entries: int, path: Path | None = None) -> None:
        """Hold about `entries` entries within `capacity` bytes. A file's name is `path` and its number of slots."""
        self._record = np.zeros(1, _STORE)
        self.address = address_of(self._record)
        self.is_file = path is not None
        self.filling = threading.Lock()
        """Writers that meet may drop an entry. Those that cannot afford to, take turns with this."""
        capacity = min(capacity, _LARGEST)
        if path is None:
            self._memory = _untouched_memory(max(capacity, mmap.PAGESIZE) + SLACK)
            capacity = min(capacity, len(self._memory) - SLACK)
        slots = max(min(2 * entries, capacity // 32), 1)
        self._table_bytes = _HEAD_BYTES + 8 * (slots + _PROBES)
        self._record["slots"], self._record["room"] = slots, capacity - self._table_bytes
        if path is None:
            self._record["file"], self._record["memory"] = -1, address_of(np.frombuffer(self._memory, np.uint8))
        else:
            self._record["file"] = file = _open(f"{path}-{slots}")
            weakref.finalize(self, os.close, file).atexit = False

    def stats(self) -> dict[str, int]:
        record = self._record[0]
        used = max(os.fstat(record["file"]).st_size - self._table_bytes, 0) if self.is_file else int(record["used"])
        return {"hits": int(record["hits"]), "misses": int(record["misses"]), "bytes": used}


def _open(path: str) -> int:
    flags = os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o666)
    except OSError:
        if not os.path.isfile(path):
            raise
        return os.open(path, os.O_RDONLY | flags)  # a read-only cache still gives what it holds


_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0  # Python names it only from 3.13


def _untouched_memory(size: int) -> mmap.mmap:
    """Less than `size` if the system refuses that much, as it does with more than the machine has."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    try:
        mmap.mmap(-1, size, flags=flags).close()
        # Linux merges neighbouring reservations, and refuses to fork once one is larger than the machine.
        return mmap.mmap(-1, size, flags=flags | _NO_RESERVE)
    except OSError:
        if size < 4 * mmap.PAGESIZE:
            raise
        return _untouched_memory(size // 2)


class Entry(NamedTuple):
    offset: int
    size: int  # -1 if there is no such entry
    check: int


@inline
def _read(store: int, offset: int, size: int, buffer: int) -> int:
    """The address of these bytes. Beyond its end a file reads as zeros."""
    medium = store_at(store, 0)
    if medium.file < 0:
        return medium.memory + offset
    got = max(c_pread(medium.file, buffer, size, offset), 0)
    clear_bytes(buffer + got, size - got)
    return buffer


@inline
def _write(store: int, offset: int, source: int, size: int) -> bool:
    medium = store_at(store, 0)
    if medium.file >= 0:
        written = c_pwrite(medium.file, source, size, offset) == size
        if not written:
            medium.room = 0  # the disk is full, or read-only
        return written
    copy_bytes(medium.memory + offset, source, size)
    return True


@routine
def _probe(store: int, key: int) -> tuple[int, int]:
    """The offset of the slot that has this key's tag or is free (0 if none), and the offset of its entry."""
    first = _HEAD_BYTES + 8 * (shift_right(key, 24) % store_at(store, 0).slots)
    slots = _read(store, first, 8 * _PROBES, stack_bytes())
    for probe in range(_PROBES):
        slot = load_i64(slots + 8 * probe)
        offset = 8 * (slot & (1 << _OFFSET_BITS) - 1)
        if not 0 < offset <= _LARGEST:
            return first + 8 * probe, 0
        if shift_right(slot, _OFFSET_BITS) == key & 0xFFFFFF:
            return first + 8 * probe, offset
    return 0, 0


@inline
def _sealed(size: int, key: int) -> int:
    """Callers allocate by an entry's size before its bytes can be checked, so the size has a check of its own."""
    return mix(size ^ key) << _OFFSET_BITS | size


@routine
def locate(store: int, key: int) -> Entry:
    offset = _probe(store, key)[1]
    if offset > 0:
        head = _read(store, offset, _ENTRY_HEAD_BYTES, stack_bytes())
        size = load_i64(head) & (1 << _OFFSET_BITS) - 1
        if load_i64(head) == _sealed(size, key):
            return Entry(offset + _ENTRY_HEAD_BYTES, size, load_i64(head + 8))
    return Entry(0, -1, 0)


@inline
def needs_buffer(store: int) -> bool:
    return store_at(store, 0).file >= 0


@inline
def _check(store: int, key: int, address: int, size: int) -> int:
    return digest(address, size, key) if needs_buffer(store) else key


@routine
def get(store: int, key: int, entry: Entry, buffer: int, buffer_size: int) -> int:
    """The address of the entry's bytes, which are in `buffer` if the store `needs_buffer`; or 0."""
    if 0 <= entry.size <= buffer_size:
        address = _read(store, entry.offset, entry.size, buffer)
        if _check(store, key, address, entry.size) == entry.check:
            fetch_add(store + _HITS, 1)
            return address
    fetch_add(store + _MISSES, 1)
    return 0


@inline
def has_room(store: int, size: int) -> bool:
    medium = store_at(store, 0)
    return medium.used + size + OVERHEAD_BYTES <= medium.room


@inline
def _allot(store: int, size: int) -> int:
    """Claim space at the end. Locks are only tried, so that a stopped process stalls no other."""
    medium, word, start = store_at(store, 0), stack_bytes(), -1
    if fetch_add(store + _LOCK, 1) == 0 and (medium.file < 0 or c_flock(medium.file, _TRY_LOCK) == 0):
        used = load_i64(_read(store, 0, 8, word))
        medium.used = used if 0 <= used <= _LARGEST and used % 8 == 0 else 0  # if damaged, start again
        store_64(word, medium.used + size)
        if medium.used + size <= medium.room and _write(store, 0, word, 8):
            start = medium.used
            medium.used += size
        if medium.file >= 0:
            c_flock(medium.file, _UNLOCK)
    fetch_add(store + _LOCK, -1)
    return start


@routine
def put(store: int, key: int, source: int, size: int) -> None:
    """Keep a copy, if there is room."""
    start, tries = -1, 1000
    while start < 0 and tries > 0 and has_room(store, size) and _probe(store, key)[0] > 0:
        start, tries = _allot(store, _ENTRY_HEAD_BYTES + (size + 7 & -8)), tries - 1
    if start < 0:
        return
    medium, head = store_at(store, 0), stack_bytes()
    offset = _HEAD_BYTES + 8 * (medium.slots + _PROBES) + start
    store_64(head, _sealed(size, key))
    store_64(head + 8, _check(store, key, source, size))
    if not (_write(store, offset + _ENTRY_HEAD_BYTES, source, size) and _write(store, offset, head, _ENTRY_HEAD_BYTES)):
        return
    fence()
    slot, value = _probe(store, key)[0], key << _OFFSET_BITS | offset >> 3
    if slot > 0 and medium.file < 0:
        store_64(medium.memory + slot, value)  # one store, so that no reader sees half of it
    elif slot > 0:
        store_64(head, value)
        _write(store, slot, head, 8)

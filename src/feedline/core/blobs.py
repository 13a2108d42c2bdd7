"""A batch of byte strings, wherever they lie."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.core.buffers import BufferPool
from feedline.core.jit import brief_kernel
from feedline.core.memory import address_of, copy_bytes
from feedline.core.ragged import Ragged

MAX_RECORD_BYTES = 1 << 30
"""No file or record larger than this is read."""


@brief_kernel
def _copy_out(addresses: np.ndarray, sizes: np.ndarray, target: int) -> None:
    for row in range(len(sizes)):
        copy_bytes(target, addresses[row], sizes[row])
        target += sizes[row]


@dataclass(eq=False)
class Blobs:
    """Invariant: `owners` keep every one of these ranges of memory alive and unchanged."""

    addresses: np.ndarray
    sizes: np.ndarray
    owners: list[Any] = field(default_factory=list)

    @classmethod
    def empty(cls, count: int) -> "Blobs":
        return cls(np.zeros(count, np.int64), np.zeros(count, np.int64))

    @classmethod
    def of_bytes(cls, strings: Sequence[bytes]) -> "Blobs":
        addresses = [address_of(np.frombuffer(data, np.uint8)) for data in strings]
        return cls(np.array(addresses, np.int64), np.array(list(map(len, strings)), np.int64), list(strings))

    @classmethod
    def of(cls, batch: "Blobs | Ragged | np.ndarray") -> "Blobs":
        if isinstance(batch, Blobs):
            return batch
        if isinstance(batch, np.ndarray):
            batch = Ragged(np.ascontiguousarray(batch).reshape(-1), np.full((len(batch), 1), batch.shape[1]))
        return cls(address_of(batch.values) + batch.offsets[:-1], np.diff(batch.offsets), [batch.values])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, row: int) -> bytes:
        return ctypes.string_at(int(self.addresses[row]), int(self.sizes[row]))

    def __setitem__(self, row: int, data: bytes) -> None:
        self.addresses[row], self.sizes[row] = address_of(np.frombuffer(data, np.uint8)), len(data)
        self.owners.append(data)

    def assign(self, rows: np.ndarray, other: "Blobs") -> None:
        self.addresses[rows], self.sizes[rows] = other.addresses, other.sizes
        self.owners += other.owners

    def part(self, start: Any, size: Any) -> "Blobs":
        """Of each, cut to what it has."""
        start = np.minimum(start, self.sizes)
        return Blobs(self.addresses + start, np.maximum(np.minimum(size, self.sizes - start), 0), [*self.owners])

    def pack(self, size: int, pool: BufferPool | None = None) -> np.ndarray:
        """The first `size` bytes of each, which all must have, as rows."""
        assert self.sizes.min(initial=size) >= size
        rows = np.empty((len(self), size), np.uint8) if pool is None else pool.take((len(self), size))
        _copy_out(self.addresses, np.full(len(self), size), address_of(rows))
        return rows

    def to_ragged(self) -> Ragged:
        ragged = Ragged(np.empty(self.sizes.sum(), np.uint8), self.sizes[:, np.newaxis].copy())
        _copy_out(self.addresses, self.sizes, address_of(ragged.values))
        return ragged

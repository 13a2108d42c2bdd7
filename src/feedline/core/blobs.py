"""A batch of byte strings, wherever they lie."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.core.memory import address_of
from feedline.core.ragged import Ragged

MAX_RECORD_BYTES = 1 << 30
"""No file or record larger than this is read."""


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

    def to_ragged(self) -> Ragged:
        return Ragged.from_arrays([np.frombuffer(self[row], np.uint8) for row in range(len(self))])

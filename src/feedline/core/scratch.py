"""A thread's working memory, which kernels carve up afresh for each sample.

A kernel reserves what it needs, then asks `overflowed` before touching any of it. If so it returns, and its caller
grows the scratch and tries again. So the size of a region is computed in one place only.
"""

from collections.abc import Callable

import numpy as np

from feedline.core.jit import inline
from feedline.core.memory import Record, address_of, record_reader, record_type

SLACK = 64
"""Bytes before and after every region that whole vectors may read or write."""
KEPT_BYTES = 1 << 18
"""The size of a zeroed region that outlives a sample, for tables that the next one may share."""
FINISHED = -1

_ARENA = record_type(start=np.int64, capacity=np.int64, used=np.int64, kept=np.int64)
arena_at = record_reader(_ARENA)


class Scratch:
    def __init__(self, empty: bool = False) -> None:
        """An `empty` one overflows at its first use, if it has any."""
        self._arena = np.zeros(1, _ARENA)
        self._kept = np.zeros(KEPT_BYTES + SLACK, np.uint8)
        self._arena["kept"] = aligned(address_of(self._kept))
        self.address = address_of(self._arena)
        if not empty:
            self.grow()

    def grow(self) -> None:
        """Make room for what the last kernel asked for. Pages that stay untouched cost no memory."""
        self.capacity = capacity = max(2 * int(self._arena["used"][0]), 1 << 22)
        self._memory = np.empty(capacity + SLACK, np.uint8)
        self._arena["start"], self._arena["capacity"] = aligned(address_of(self._memory)), capacity

    def work_through(self, kernel: Callable[..., int], *tables: int, claims: int, index: int = -1) -> None:
        """`kernel(*tables, arena, index, claims)` does item `index`, if it is not negative, then all that it can claim.

        It returns `FINISHED`, or an item that needs more room.
        """
        while (index := kernel(*tables, self.address, index, claims)) != FINISHED:
            self.grow()

    def view(self, address: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        return np.ndarray(shape, np.uint8, self._memory, address - address_of(self._memory), strides)


def aligned(size: int) -> int:
    return (size + SLACK - 1) & -SLACK


align = inline(aligned)


@inline
def reserve(arena: Record, size: int) -> int:
    start = arena.start + arena.used + SLACK
    arena.used += align(size) + 2 * SLACK
    return start


@inline
def is_scratch(arena: Record, address: int) -> bool:
    return arena.start <= address < arena.start + arena.capacity


@inline
def overflowed(arena: Record) -> bool:
    return arena.used > arena.capacity

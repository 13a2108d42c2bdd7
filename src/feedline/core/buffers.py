"""A pool of aligned memory. Fresh pages cost more to touch than a batch costs to write, so large arrays are reused."""

import collections
import contextlib
import math
import mmap
import threading
import weakref

import numpy as np

from feedline.core.memory import address_of

_ALIGNMENT = 64
_SMALLEST_POOLED = 1 << 16
_SMALLEST_MAPPED = 1 << 20
_MOST_IDLE = 16


class BufferPool:
    def __init__(self) -> None:
        self._idle: list[np.ndarray] = []
        # Finalisers run on any thread at any moment, even under the lock, so they only append to this.
        self._returned: collections.deque[np.ndarray] = collections.deque(maxlen=_MOST_IDLE)
        self._lock = threading.Lock()

    def take(self, shape: tuple[int, ...], dtype: np.dtype | type = np.uint8) -> np.ndarray:
        """An uninitialised array, whose memory comes back when its last view dies."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _SMALLEST_POOLED:
            return _aligned(size).view(dtype).reshape(shape)
        block = self._find(size)
        lease = np.frombuffer(block.data, np.uint8, size)  # through a memoryview, so that views hold this, not `block`
        weakref.finalize(lease, _give_back, weakref.ref(self), block).atexit = False
        return lease.view(dtype).reshape(shape)

    def _find(self, size: int) -> np.ndarray:
        with self._lock:
            while self._returned:
                self._idle.append(self._returned.popleft())
            del self._idle[:-_MOST_IDLE]
            fitting = [(len(block), -at) for at, block in enumerate(self._idle) if size <= len(block) <= 2 * size]
            if fitting:
                return self._idle.pop(-min(fitting)[1])
        return _block(size + size // 4)  # room for the next batch to be a little larger; untouched pages are free


def _give_back(pool: "weakref.ref[BufferPool]", block: np.ndarray) -> None:
    if (alive := pool()) is not None:
        alive._returned.append(block)


def _block(size: int) -> np.ndarray:
    """A large one is mapped, since malloc would keep it after its pool has gone, in each thread's own heap."""
    if size >= _SMALLEST_MAPPED:
        with contextlib.suppress(OSError, OverflowError):  # NumPy then raises MemoryError
            memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
            with contextlib.suppress(OSError, AttributeError):  # as NumPy does, where the system has them
                memory.madvise(mmap.MADV_HUGEPAGE)
            return np.frombuffer(memory, np.uint8)
    return _aligned(size)


def _aligned(size: int) -> np.ndarray:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -address_of(memory) % _ALIGNMENT
    return memory[start : start + size]

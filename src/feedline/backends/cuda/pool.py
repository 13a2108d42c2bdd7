"""A bounded pool of a GPU's memory, or of the host's pinned memory. To allocate either stalls the whole GPU."""

import collections
import os
import threading
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feedline.backends.cuda.driver import Driver, Event

_SMALLEST = 1 << 12
_MOST_ALIKE = 64
"""Of small blocks the bound would allow more than can be searched."""


@dataclass(eq=False)
class Block:
    address: int
    size: int
    streams: set[int] = field(default_factory=set)
    """Those that may have work queued on it when its lease ends."""
    fences: "dict[int, Event]" = field(default_factory=dict)
    """By stream, the end of the work that earlier leases queued on it."""


class Lease:
    """Its block goes back to the pool when it dies."""

    def __init__(self, block: Block) -> None:
        self.block = block


class Pool:
    """Each `take` cuts what it holds beyond its leases down to `spare_bytes`.

    Call `take` within the driver's `current()`.
    """

    def __init__(self, driver: "Driver", spare_bytes: int, pinned: bool) -> None:
        self._driver, self._spare_bytes, self._pinned = driver, spare_bytes, pinned
        self._idle: list[Block] = []  # oldest first
        # Finalisers run on any thread at any moment, even under the lock, so they only append to this.
        self._returned: collections.deque[Block] = collections.deque()
        self._lock = threading.Lock()
        self._process, self._is_closed = os.getpid(), False
        self.held_bytes = 0

    def take(self, size: int, stream: int | None) -> Lease:
        """Memory that `stream`, or else the host, may write to at once."""
        size = max(size, _SMALLEST)
        with self._lock:
            self._collect()
            block = self._reuse(size, stream)
            self._trim(self._spare_bytes)
            lease = Lease(block := block or self._allocate(size))
            weakref.finalize(lease, self._give_back, block).atexit = False
        for event in self._fences_for(block, stream):
            self._driver.wait(event)
        return lease

    def _fences_for(self, block: Block, stream: int | None) -> "list[Event]":
        return [event for other, event in block.fences.items() if other != stream]  # a stream keeps its own order

    def _collect(self) -> None:
        blocks = [self._returned.popleft() for _ in range(len(self._returned))]
        fences = {stream: self._driver.record(stream) for stream in set().union(*(block.streams for block in blocks))}
        for block in blocks:
            block.fences |= {stream: fences[stream] for stream in block.streams}
            block.streams.clear()
        self._idle += blocks

    def _reuse(self, size: int, stream: int | None) -> Block | None:
        """One that is free; or, where another would pass the bound, one that is worth waiting for."""
        fitting = sorted((block for block in self._idle if size <= block.size <= 2 * size), key=lambda it: it.size)
        free = (block for block in fitting if all(map(self._driver.is_done, self._fences_for(block, stream))))
        found = next(free, None)
        if found is None and fitting and (len(fitting) >= _MOST_ALIKE or self._idle_bytes() + size > self._spare_bytes):
            found = min(fitting, key=self._idle.index)
        if found is not None:
            self._idle.remove(found)
        return found

    def _idle_bytes(self) -> int:
        return sum(block.size for block in self._idle)

    def _trim(self, most: int) -> None:
        excess = self._idle_bytes() - most
        while excess > 0 and self._idle:
            excess -= (block := self._idle.pop(0)).size
            for event in block.fences.values():
                self._driver.wait(event)
            self._driver.free(block.address, self._pinned)
            self.held_bytes -= block.size

    def _allocate(self, size: int) -> Block:
        roomy = size + size // 4  # for the next batch to be a little larger
        try:
            block = Block(self._driver.allocate(roomy, self._pinned), roomy)
        except MemoryError:
            self._trim(0)
            try:
                block = Block(self._driver.allocate(size, self._pinned), size)
            except MemoryError:
                raise MemoryError(self._shortage(size)) from None
        self.held_bytes += block.size
        return block

    def _shortage(self, size: int) -> str:
        what = "The host can pin no more memory" if self._pinned else f"GPU {self._driver.device_id} is full"
        frameworks = (
            " JAX and TensorFlow take most of a GPU unless told not to: set XLA_PYTHON_CLIENT_MEM_FRACTION or "
            "TF_FORCE_GPU_ALLOW_GROWTH=true."
        )
        return (
            f"{what}: the pipeline holds {self.held_bytes / 2**20:,.0f} MiB and needs {size / 2**20:,.0f} MiB more. "
            f"Lower `batch_size` or `prefetch_queue_depth`, or keep fewer batches.{'' if self._pinned else frameworks}"
        )

    def _give_back(self, block: Block) -> None:
        self._returned.append(block)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """A finaliser may call this under the lock, so it never waits for it: the holder's lease will end later."""
        self._is_closed = True
        if os.getpid() != self._process or not threading.main_thread().is_alive():
            return  # a forked child cannot call the driver, and at exit a framework's streams may be gone
        while (self._returned or self._idle) and self._lock.acquire(blocking=False):
            try:
                with self._driver.current():
                    self._collect()
                    self._trim(0)
            except RuntimeError:  # after a fault, which has been raised elsewhere, the driver refuses everything
                return
            finally:
                self._lock.release()

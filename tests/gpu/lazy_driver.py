"""A stand-in for the driver whose streams are as late as CUDA allows: work is done only when something awaits it.

So a missing wait shows as wrong bytes. Freed memory is spoilt, and to free what queued work may yet use is noticed.
"""

import collections
import contextlib
import ctypes
import threading
from typing import NamedTuple

import numpy as np

from tests.gpu.host_device import HostDevice


class Event(NamedTuple):
    stream: int
    position: int


class LazyDriver:
    device_id, bus_id = 0, "0000:3B:00.0"
    computing, uploading, downloading = 101, 102, 103

    def __init__(self, total_bytes=1 << 30, launch=None):
        """`launch(body, samples, items, arguments)` runs a kernel at once."""
        self.total_bytes = total_bytes
        self._launch = launch or (lambda body, samples, items, given: HostDevice().launch(body, samples, items, *given))
        self._queued, self._done = collections.defaultdict(collections.deque), collections.Counter()
        self._lock, self._thread = threading.RLock(), threading.local()
        self.blocks, self._freed = {}, []
        self.allocations = self.host_waits = 0

    @contextlib.contextmanager
    def current(self):
        self._thread.depth = getattr(self._thread, "depth", 0) + 1
        try:
            yield
        finally:
            self._thread.depth -= 1

    def _call(self):
        assert getattr(self._thread, "depth", 0), "no context is current"
        return self._lock

    def used(self, pinned=False):
        return sum(len(block) for block, is_pinned in self.blocks.values() if is_pinned == pinned)

    def allocate(self, size, pinned):
        with self._call():
            if not pinned and self.used() + size > self.total_bytes:
                raise MemoryError
            room = np.full(size + 256, 0xA5, np.uint8)
            block = room[-room.ctypes.data % 256 :][:size]
            self.blocks[block.ctypes.data] = block, pinned
            self.allocations += 1
            return block.ctypes.data

    def free(self, address, pinned):
        with self._call():
            block, is_pinned = self.blocks.pop(address)
            assert is_pinned == pinned
            block[:] = 0xEE
            self._freed.append(block)

    def queue(self, stream, work):
        with self._lock:
            self._queued[stream].append(work)

    def finish(self, stream, position=None):
        with self._lock:
            while self._queued[stream] and (position is None or self._done[stream] < position):
                self._queued[stream].popleft()()
                self._done[stream] += 1

    def finish_all(self):
        for stream in list(self._queued):
            self.finish(stream)
        assert all((block == 0xEE).all() for block in self._freed), "freed memory was written to"

    def copy(self, target, source, size, stream):
        with self._call():
            self.queue(stream, lambda: ctypes.memmove(target, source, size))

    def record(self, stream):
        with self._call():
            return Event(stream, self._done[stream] + len(self._queued[stream]))

    def is_done(self, event):
        with self._call():
            return self._done[event.stream] >= event.position

    def wait(self, event, stream=None):
        with self._call():
            if stream is None:
                self.host_waits += not self.is_done(event)
                self.finish(*event)
            else:
                self.queue(stream, lambda: self.finish(*event))

    def array(self, address, shape, dtype):
        memory = (ctypes.c_uint8 * (int(np.prod(shape)) * dtype.itemsize)).from_address(address)
        return np.ndarray(shape, dtype, memory)

    def launch(self, body, samples, items, arguments):
        with self._call():
            self.queue(self.computing, lambda: self._launch(body, samples, items, arguments))

"""A stand-in for a GPU: it runs each body over its whole grid in a compiled loop, with bounds checks."""

import functools

import numba
import numpy as np

from feedline.backends.cuda import dlpack
from feedline.backends.cuda.arrays import exported
from feedline.backends.cuda.linking import Linker

_LINKER = Linker(numba.njit(boundscheck=True, error_model="numpy", fastmath={"contract"}), {})
LAUNCHED = {}
"""Every body that has run, by itself and its arguments' types: what a GPU would have had to compile."""


@functools.cache
def _looping(body):
    linked = _LINKER.link(body)

    @numba.njit(boundscheck=True)
    def loop(samples, items, arguments):
        # Backwards, so that a body which counts on the order of threads is caught; and past the end, as blocks are.
        for sample in range(samples - 1, -1, -1):
            for item in range(items + 2, -1, -1):
                linked(sample, item, *arguments)

    return loop


class HostMemory:
    """DLPack calls it the CPU's, so that real frameworks can take it."""

    place = (dlpack.CPU, 0)

    def __init__(self, values):
        room = np.empty(values.nbytes + 256, np.uint8)
        self._bytes = room[-room.ctypes.data % 256 :][: values.nbytes]  # aligned as a GPU's is
        self._bytes[:] = values.reshape(-1).view(np.uint8)
        self.address = self._bytes.ctypes.data

    def hand_to(self, stream):
        pass

    def read(self, start, size):
        return self._bytes[start : start + size].copy()

    def copy(self, start, size):
        return HostMemory(self._bytes[start : start + size])


class HostDevice:
    bus_id = None

    def empty(self, count, dtype):
        return np.full(count * np.dtype(dtype).itemsize, 0xA5, np.uint8).view(dtype)  # stale memory must not matter

    def upload(self, array):
        return np.array(array, order="C")

    def download(self, buffer):
        return buffer.copy()

    def view(self, buffer, dtype):
        return buffer.reshape(-1).view(dtype)

    def launch(self, body, samples, items, *arguments):
        LAUNCHED[body, numba.typeof(arguments)] = None
        _looping(body)(samples, items, arguments)

    def export(self, buffer, shapes, dtype, is_fixed):
        assert buffer.nbytes >= shapes.prod(axis=1).sum() * np.dtype(dtype).itemsize
        return exported(HostMemory(buffer), shapes, dtype, is_fixed)

    def close(self):
        pass

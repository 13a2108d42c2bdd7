"""A stand-in for a GPU: it runs each body over its whole grid in a compiled loop, with bounds checks."""

import functools

import numba
import numpy as np

from feedline.backends.cuda.linking import Linker

_LINKER = Linker(numba.njit(boundscheck=True, error_model="numpy"), {})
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


class HostDevice:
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

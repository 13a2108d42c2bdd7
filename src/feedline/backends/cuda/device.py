"""All that the back end asks of a GPU.

A kernel's body is a plain function `body(sample, item, *arguments)` of a thread's place in a ragged batch. It indexes
arrays, never raw addresses, and computes in float32 or integers. So the same body also runs in a bounds-checked loop on
the host, and under the CUDA simulator.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from feedline.backends.cuda.arrays import DeviceBatch

Buffer = Any
"""An array on the device. Work that has been queued on it keeps its memory from being reused too soon."""
Body = Callable[..., None]


class Device(Protocol):
    """Any worker may call these. A call's work follows that of every call that has returned, on whatever thread."""

    bus_id: str | None
    """Its PCI address, which says what cores are near."""

    def empty(self, count: int, dtype: Any) -> Buffer:
        """Of one axis."""

    def upload(self, array: np.ndarray) -> Buffer:
        """Of the same shape and dtype, which may be a record's. The array may be changed once this returns."""

    def download(self, buffer: Buffer) -> np.ndarray:
        """Waits for it."""

    def view(self, buffer: Buffer, dtype: Any) -> Buffer:
        """The same bytes, of one axis, as another type."""

    def launch(self, body: Body, samples: int, items: int, *arguments: Any) -> None:
        """One thread for each of `items` of each sample; a body returns at once if its sample has fewer.

        Arguments are buffers, integers, or tuples of them.
        """

    def export(self, buffer: Buffer, shapes: np.ndarray, dtype: Any, is_fixed: bool) -> DeviceBatch:
        """For the user, as the work queued so far leaves it. `shapes` has a row for each sample."""

    def close(self) -> None:
        """Free the memory that is not in use, and the rest as it comes back. What was exported stays valid."""


def atomic_add(array: Any, index: Any, value: Any) -> None:
    """For bodies. A GPU links its own."""
    array[index] += value

"""Memory, threads and open files, and whether they stay flat."""

import ctypes
import gc
import os
import statistics
import threading
from typing import NamedTuple

from benchmarks.limits.usage import resident_bytes
from feedline.order.schedule import Cursor

FEWEST_READINGS = 8
MEMORY_NOISE = 0.05
"""Buffer pools and the allocator keep a varying share of what has been freed."""


class _Heap(ctypes.Structure):
    """glibc's `mallinfo2`."""

    _fields_ = tuple((name, ctypes.c_size_t) for name in "_0 _1 _2 _3 mapped _5 _6 in_use _8 _9".split())  # noqa: SIM905


_heap = ctypes.CFUNCTYPE(_Heap)(("mallinfo2", ctypes.CDLL(None)))


class Vitals(NamedTuple):
    resident_megabytes: float
    allocated_megabytes: float
    """Tells a leak from what the allocator keeps."""
    python_objects: int
    threads: int
    open_files: int

    @classmethod
    def now(cls) -> "Vitals":
        gc.collect()
        threads, files = (len(os.listdir(f"/proc/self/{name}")) for name in ("task", "fd"))
        heap = _heap()
        objects = sum(type(each) is not Cursor for each in gc.get_objects())  # a pipeline keeps its last 16,384
        return cls(resident_bytes() / 1e6, (heap.mapped + heap.in_use) / 1e6, objects, threads - readers(), files)


def readers() -> int:
    """A pipeline starts these whenever storage first keeps it waiting, so they are checked only at the end."""
    return sum(thread.name.startswith("feedline-reader") for thread in threading.enumerate())


def by_quarter(readings: list[Vitals]) -> list[Vitals]:
    """Medians."""
    quarters = (readings[len(readings) * part // 4 : len(readings) * (part + 1) // 4] for part in range(4))
    return [Vitals(*map(statistics.median_low, zip(*quarter, strict=True))) for quarter in quarters]


def growing(quarters: list[Vitals]) -> list[str]:
    """The first quarter is for kernels to load and caches to fill."""
    allowed = Vitals(MEMORY_NOISE, MEMORY_NOISE, 0.01, 0, 0)
    return [
        name
        for name, early, late, share in zip(Vitals._fields, quarters[1], quarters[3], allowed, strict=True)
        if late > early * (1 + share)
    ]

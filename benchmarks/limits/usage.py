"""What this process uses, as Linux counts it. Both environments import this."""

import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    held_bytes: int
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {megabytes(self.held_bytes)} held, {megabytes(self.peak_bytes)} at peak"


def cost_of(make: Callable[[], object]) -> Cost:
    """The time that `make` takes, and the resident memory that it adds: while its result lives, and at most."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = resident_bytes(), time.perf_counter()
    _result = make()
    seconds = time.perf_counter() - start
    gc.collect()
    return Cost(seconds, resident_bytes() - before, 1024 * _counter("status", "VmHWM") - before)


def resident_bytes() -> int:
    return 1024 * _counter("status", "VmRSS")


def bytes_read_from_storage() -> int:
    return _counter("io", "read_bytes")


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _counter(file: str, name: str) -> int:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))

"""One subject's row of the table."""

import ctypes
import gc
import importlib
import re
import resource
import time
from typing import NamedTuple

from benchmarks import store
from benchmarks.growth import Subject, Work
from benchmarks.limits.usage import cost_of

TOLERANCE = 1.5
"""A unit may cost this much more at the largest size than at the usual one, which is likelier to fit in the caches."""
_ENOUGH_SECONDS, _MOST_ROUNDS, _NEGLIGIBLE_BYTES = 0.08, 10, 16e6
_LIBC, _M_ARENA_MAX = ctypes.CDLL(None), -8


class ChildPeak(int):
    """The peak bytes of the process in which a work was done."""


class Point(NamedTuple):
    units: float
    seconds: float
    peak_bytes: int


def rows_of(group: str, pattern: str) -> list[dict[str, str]]:
    _LIBC.mallopt(_M_ARENA_MAX, 1)  # other threads' arenas cannot be trimmed
    subjects = importlib.import_module(f"benchmarks.growth.{group}").SUBJECTS
    return [_row(subject) for subject in subjects if re.search(pattern, subject.name)]


def _row(subject: Subject) -> dict[str, str]:
    points = [_point(subject, size) for size in subject.sizes]
    usual, large = points[len(points) // 2], points[-1]
    allowed = TOLERANCE * large.units / usual.units
    outgrows = {
        "time": large.seconds > allowed * usual.seconds,
        "memory": large.peak_bytes > allowed * max(usual.peak_bytes, _NEGLIGIBLE_BYTES),
    }
    return {
        "Subject": subject.name,
        "Sizes": " / ".join(f"{size:,}" for size in subject.sizes),
        "CPU time a unit": f"{_durations([point.seconds / point.units for point in points])} {subject.unit}",
        "Peak MB": " / ".join(f"{point.peak_bytes / 1e6:,.0f}" for point in points),
        "Outgrows its input": " ".join(f"**{name}**" for name, is_so in outgrows.items() if is_so),
    }


def _point(subject: Subject, size: int) -> Point:
    with store.temporary() as folder:
        if size == subject.sizes[0]:
            (folder / "warm").mkdir()
            subject.prepare(size, folder / "warm")[0]()  # pays for imports and kernels
            gc.collect()
            gc.freeze()  # or each collection would walk all of Numba
        work, units = subject.prepare(size, folder)
        gc.collect()
        _LIBC.malloc_trim(0)  # or memory that was freed would be reused unseen
        rounds: list[tuple[float, int]] = []
        peak = cost_of(lambda: rounds.append(_timed(work))).peak_bytes
        # The first round may have compiled a formula or filled a pool, which a command pays for in every run.
        while not rounds[0][1] and len(rounds) < _MOST_ROUNDS and sum(each for each, _ in rounds[1:]) < _ENOUGH_SECONDS:
            rounds.append(_timed(work))
    return Point(units, min(rounds)[0], max(rounds[0][1] or peak, 0))


def _timed(work: Work) -> tuple[float, int]:
    start = _cpu_seconds()
    result = work()
    return _cpu_seconds() - start, int(result) if isinstance(result, ChildPeak) else 0


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _durations(seconds: list[float]) -> str:
    usual = seconds[len(seconds) // 2]
    scale, name = (1e3, "ms") if usual >= 1e-3 else (1e6, "µs") if usual >= 1e-6 else (1e9, "ns")
    return " / ".join(f"{each * scale:,.{int(each * scale < 100)}f}" for each in seconds) + f" {name}"

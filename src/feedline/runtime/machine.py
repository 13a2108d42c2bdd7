"""This process's share of the machine: what its affinity and its container allow, divided among the ranks."""

import contextlib
import math
import os
from pathlib import Path

from feedline.order.launcher import Ranks

_CGROUP = Path("/sys/fs/cgroup")


def _numbers(*files: str) -> list[int] | None:
    with contextlib.suppress(OSError, ValueError):  # "max" is no limit
        return [int(word) for name in files for word in (_CGROUP / name).read_text().split()]
    return None


def allowed_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _container_core_count() -> int:
    for name in ("cpuset.cpus.effective", "cpuset/cpuset.cpus"):
        with contextlib.suppress(OSError, ValueError):
            spans = [span.split("-") for span in (_CGROUP / name).read_text().split(",")]  # as in "0-3,8"
            return sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
    return os.cpu_count() or 1


def own_cores(ranks: Ranks) -> list[int]:
    cores = allowed_cores()
    if len(cores) * ranks.local_size <= _container_core_count():  # the launcher has bound each rank already
        return cores
    start, end = (len(cores) * rank // ranks.local_size for rank in (ranks.local_rank, ranks.local_rank + 1))
    return cores[start : max(end, start + 1)]


def default_threads(ranks: Ranks) -> int:
    threads = len(own_cores(ranks))
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if quota and quota[0] > 0:
        threads = min(threads, math.ceil(quota[0] / quota[1] / ranks.local_size))
    return threads


def own_memory(ranks: Ranks) -> int:
    limit = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes") or []
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limit]) // ranks.local_size

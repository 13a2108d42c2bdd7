"""This process's share of the machine: what its affinity and its container allow, divided among the ranks."""

import contextlib
import math
import os
from pathlib import Path

from feedline.order.launcher import Ranks

_CGROUP, _PCI = Path("/sys/fs/cgroup"), Path("/sys/bus/pci/devices")


def _numbers(*files: str) -> list[int] | None:
    with contextlib.suppress(OSError, ValueError):  # "max" is no limit
        return [int(word) for name in files for word in (_CGROUP / name).read_text().split()]
    return None


def allowed_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def _listed_cores(file: Path) -> set[int]:
    with contextlib.suppress(OSError, ValueError):
        spans = [span.split("-") for span in file.read_text().split(",")]  # as in "0-3,8"
        return {core for span in spans for core in range(int(span[0]), int(span[-1]) + 1)}
    return set()


def _container_core_count() -> int:
    listed = _listed_cores(_CGROUP / "cpuset.cpus.effective") or _listed_cores(_CGROUP / "cpuset/cpuset.cpus")
    return len(listed) or os.cpu_count() or 1


def own_cores(ranks: Ranks, bus_id: str | None = None) -> list[int]:
    """With a GPU's `bus_id`, those near it, if some are nearer than others. Ranks on one socket share its cores."""
    cores = allowed_cores()
    near = _listed_cores(_PCI / bus_id.lower() / "local_cpulist").intersection(cores) if bus_id else set()
    if 0 < len(near) < len(cores):
        return sorted(near)
    if len(cores) * ranks.local_size <= _container_core_count():  # the launcher has bound each rank already
        return cores
    start, end = (len(cores) * rank // ranks.local_size for rank in (ranks.local_rank, ranks.local_rank + 1))
    return cores[start : max(end, start + 1)]


def default_threads(ranks: Ranks, bound_to: list[int] | None = None) -> int:
    threads = min(len(own_cores(ranks)), len(bound_to or allowed_cores()))
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if quota and quota[0] > 0:
        threads = min(threads, math.ceil(quota[0] / quota[1] / ranks.local_size))
    return threads


def own_memory(ranks: Ranks) -> int:
    limit = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes") or []
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limit]) // ranks.local_size

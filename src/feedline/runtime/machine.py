"""This process's share of the machine: what its affinity and its container allow, divided among the ranks."""

import contextlib
import math
import os
import re
from pathlib import Path

from feedline.order.launcher import Ranks

_CGROUP = Path("/sys/fs/cgroup")
_CPUS = Path("/sys/devices/system/cpu")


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


def _has_parents_cores(cores: list[int]) -> bool:
    with contextlib.suppress(OSError, AttributeError):
        return set(cores) == os.sched_getaffinity(os.getppid())
    return False


def _is_bound_alone(cores: list[int], ranks: Ranks) -> bool:
    """Rather than confined with the whole job, as by `taskset` or a batch system, to cores that all its ranks share."""
    leaves_room_for_others = len(cores) * ranks.local_size <= _container_core_count()
    return leaves_room_for_others and (ranks.binds_cores or not _has_parents_cores(cores))


def _physical_place(core: int) -> tuple[int, ...]:
    """Linux numbers a core's hardware threads far apart, and on some machines the sockets' cores in turn."""
    with contextlib.suppress(OSError, ValueError):
        topology = _CPUS / f"cpu{core}" / "topology"
        first_sibling = re.split("[,-]", (topology / "thread_siblings_list").read_text())[0]
        return int((topology / "physical_package_id").read_text()), int(first_sibling)
    return ()


def own_cores(ranks: Ranks) -> list[int]:
    cores = allowed_cores()
    if ranks.local_size == 1 or _is_bound_alone(cores, ranks):
        return cores
    cores.sort(key=_physical_place)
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

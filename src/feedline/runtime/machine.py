"""This process's share of the machine: what its affinity and its container allow, divided among the ranks."""

import contextlib
import math
import os
from collections.abc import Iterable
from pathlib import Path

from feedline.order.launcher import Ranks

_CGROUP, _PCI, _CPUS = Path("/sys/fs/cgroup"), Path("/sys/bus/pci/devices"), Path("/sys/devices/system/cpu")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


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
        socket = int((topology / "physical_package_id").read_text())
        return socket, min(_listed_cores(topology / "thread_siblings_list"))
    return ()


def _share(cores: Iterable[int], place: int, count: int) -> list[int]:
    ordered = sorted(sorted(cores), key=_physical_place)
    start, end = (len(ordered) * at // count for at in (place, place + 1))
    return sorted(ordered[start : max(end, start + 1)])


def _cores_near(bus_id: str) -> set[int]:
    return _listed_cores(_PCI / bus_id / "local_cpulist")


def _gpus_beside(bus_id: str) -> list[str]:
    """Those near the same cores, itself included."""
    gpus = {bus_id}
    with contextlib.suppress(OSError):
        for vendor in _PCI.glob("*/vendor"):
            if vendor.read_text().strip() == _NVIDIA and vendor.with_name("class").read_text().startswith(
                _DISPLAY_CLASS
            ):
                gpus.add(vendor.parent.name)
    return sorted(gpu for gpu in gpus if _cores_near(gpu) == _cores_near(bus_id))


def own_cores(ranks: Ranks, bus_id: str | None = None) -> list[int]:
    """With a GPU's `bus_id`, that GPU's share of those near it, if some are nearer than others."""
    cores, gpu = allowed_cores(), (bus_id or "").lower()
    near = _cores_near(gpu).intersection(cores) if gpu else set()
    if 0 < len(near) < len(cores):
        gpus = _gpus_beside(gpu) if ranks.local_size > 1 else [gpu]
        return _share(near, gpus.index(gpu), len(gpus))
    return cores if _is_bound_alone(cores, ranks) else _share(cores, ranks.local_rank, ranks.local_size)


def default_threads(ranks: Ranks, bound_to: list[int] | None = None) -> int:
    threads = min(len(own_cores(ranks)), len(bound_to or allowed_cores()))
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if quota and quota[0] > 0:
        threads = min(threads, math.ceil(quota[0] / quota[1] / ranks.local_size))
    return threads


def own_memory(ranks: Ranks) -> int:
    limit = _numbers("memory.max") or _numbers("memory/memory.limit_in_bytes") or []
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limit]) // ranks.local_size

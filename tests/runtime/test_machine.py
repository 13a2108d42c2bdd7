import os

import pytest

from feedline.order.launcher import Ranks
from feedline.runtime import machine


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Of 64 cores."""

    def host(allowed, cgroup, parents=64):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(parents)), raising=False)
        monkeypatch.setattr(machine, "_CPUS", tmp_path)
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(machine, "allowed_cores", lambda: list(range(allowed)))
        monkeypatch.setattr(machine, "_CGROUP", tmp_path)
        for name, text in cgroup.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")

    return host


@pytest.mark.parametrize(
    ("allowed", "cgroup", "local_ranks", "threads"),
    [
        (64, {}, 1, 64),
        (64, {"cpu.max": "max 100000"}, 8, 8),
        (8, {}, 8, 8),  # each rank is bound already
        (16, {"cpuset.cpus.effective": "0-14,15"}, 4, 4),
        (64, {"cpu.max": "250000 100000"}, 1, 3),
        (64, {"cpu/cpu.cfs_quota_us": "800000", "cpu/cpu.cfs_period_us": "100000"}, 2, 4),
        (64, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 128, 1),
    ],
)
def test_default_threads(host, allowed, cgroup, local_ranks, threads):
    host(allowed, cgroup)
    assert machine.default_threads(Ranks(0, local_ranks, 0, local_ranks)) == threads


def test_ranks_divide_cores_and_memory(host):
    host(64, {"memory.max": "6000"})
    assert [core for rank in range(3) for core in machine.own_cores(Ranks(rank, 3, rank, 3))] == list(range(64))
    assert machine.own_memory(Ranks(0, 3, 0, 3)) == 2000


def test_ranks_divide_the_cores_to_which_their_whole_job_is_confined(host):
    host(4, {}, parents=4)
    assert [machine.own_cores(Ranks(rank, 2, rank, 2)) for rank in range(2)] == [[0, 1], [2, 3]]
    assert machine.own_cores(Ranks(1, 2, 1, 2, binds_cores=True)) == [0, 1, 2, 3]  # srun bound a wrapper script


def test_a_rank_gets_whole_physical_cores_of_one_socket(host):
    files = {f"cpu{core}/topology/physical_package_id": str(core % 2) for core in range(64)}
    host(
        64, files | {f"cpu{core}/topology/thread_siblings_list": f"{core % 32},{core % 32 + 32}" for core in range(64)}
    )
    shares = [machine.own_cores(Ranks(rank, 4, rank, 4)) for rank in range(4)]
    assert sorted(core for share in shares for core in share) == list(range(64))
    for share in shares:
        assert len({core % 2 for core in share}) == 1 and len({core % 32 for core in share}) == 8


@pytest.mark.parametrize(
    ("near", "cores"),
    [
        ("8-11,40-43", [8, 9, 10, 11, 40, 41, 42, 43]),
        ("0-63", range(32, 64)),
        ("70-80", range(32, 64)),
        ("", range(32, 64)),
    ],
)
def test_cores_near_a_gpu(host, monkeypatch, tmp_path, near, cores):
    host(64, {"0000:3b:00.0/local_cpulist": near})
    monkeypatch.setattr(machine, "_PCI", tmp_path)
    ranks = Ranks(1, 2, 1, 2)
    assert machine.own_cores(ranks, "0000:3B:00.0") == list(cores)
    assert machine.default_threads(ranks, list(cores)) == len(cores)
    assert machine.own_cores(ranks, "0000:AF:00.0") == list(range(32, 64))


def test_ranks_divide_the_cores_near_their_gpus(host, monkeypatch, tmp_path):
    buses = [f"0000:{number:02x}:00.0" for number in range(10, 14)]
    files = {"0000:01:00.0/vendor": "0x10de", "0000:01:00.0/class": "0x068000", "0000:01:00.0/local_cpulist": "0-31"}
    for number, bus in enumerate(buses):
        near = ("0-31", "32-63")[number % 2]
        files |= {f"{bus}/vendor": "0x10de", f"{bus}/class": "0x030200", f"{bus}/local_cpulist": near}
    host(64, files)
    monkeypatch.setattr(machine, "_PCI", tmp_path)
    shares = [machine.own_cores(Ranks(rank, 4, rank, 4), bus.upper()) for rank, bus in enumerate(buses)]
    assert shares == [list(range(start, start + 16)) for start in (0, 32, 16, 48)]
    assert machine.own_cores(Ranks(), buses[1]) == list(range(32, 64))

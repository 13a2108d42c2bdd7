import os

import pytest

from feedline.order.launcher import Ranks
from feedline.runtime import machine


@pytest.fixture
def host(monkeypatch, tmp_path):
    """Of 64 cores."""

    def host(allowed, cgroup):
        monkeypatch.setattr(os, "cpu_count", lambda: 64)
        monkeypatch.setattr(machine, "allowed_cores", lambda: list(range(allowed)))
        monkeypatch.setattr(machine, "_CGROUP", tmp_path)
        for name, text in cgroup.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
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

import os
import threading

import numpy as np

from feedline import fn
from feedline.runtime import machine
from tests.helpers import pipeline_of


def test_workers_are_bound_to_the_cores_near_the_gpu(device, monkeypatch, tmp_path):
    bus_id, near = device.bus_id or "0000:3B:00.0", machine.allowed_cores()[-1]
    if device.bus_id is None:
        monkeypatch.setattr(type(device), "bus_id", bus_id)
    monkeypatch.setattr(machine, "_PCI", tmp_path)
    (tmp_path / bus_id.lower()).mkdir()
    (tmp_path / bus_id.lower() / "local_cpulist").write_text(f"{near}\n")
    before = set(threading.enumerate())
    pipeline = pipeline_of(fn.readers.arrays(np.arange(8)).gpu(), device_id=0, cpu_affinity=True)
    pipeline.run()
    assert [os.sched_getaffinity(thread.native_id) for thread in set(threading.enumerate()) - before] == [{near}]

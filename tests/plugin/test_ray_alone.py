"""Without a cluster."""

import json
import re

import pytest

pytest.importorskip("ray")

from tests.plugin.ray_support import PATIENCE, eventually, is_running, private_ray
from tests.runtime.support import REPOSITORY, output_of, write_photos

SCRIPT = """
import json, os, sys
import ray, psutil  # Ray brings psutil

os.chdir(sys.argv[1])
exec(compile(sys.argv[2], "ray.md", "exec"))
assert len(images) == 6 and pipe.stats()["workers"]
processes, addresses = [psutil.Process(), *psutil.Process().children(recursive=True)], []
for process in processes:
    try:
        addresses += [each.laddr.ip for each in process.net_connections()]
    except psutil.Error:  # it has ended since
        pass
print(json.dumps([[process.pid for process in processes], addresses]))
"""


def test_the_manuals_first_example_stays_on_loopback_and_leaves_nothing(tmp_path, monkeypatch):
    write_photos(tmp_path / "train" / "cats", 6, 40, 40)
    example = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs" / "ray.md").read_text(), re.DOTALL)[1]
    with private_ray() as folder:
        monkeypatch.setenv("TMPDIR", str(tmp_path))
        output = output_of(SCRIPT, tmp_path, example, timeout=2 * PATIENCE)
        processes, addresses = json.loads(next(line for line in output.splitlines() if line.startswith("[[")))
        assert len(processes) > 3 and len(addresses) > 3 and set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        logs = {path.name for path in folder.glob("ray/session_latest/logs/*")}
        assert "raylet.out" in logs and not {"dashboard.log", "dashboard.err"} & logs
        eventually(lambda: not any(map(is_running, processes)))
    assert [list(caches.iterdir()) for caches in tmp_path.glob("feedline-*")] == [[]]

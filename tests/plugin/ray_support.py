"""A private Ray cluster, and what its tests observe of processes."""

import contextlib
import tempfile
import time
from pathlib import Path

import pytest

PATIENCE = 180


@contextlib.contextmanager
def private_ray():
    """Neither joins nor is joined by another Ray on this machine. The folder's name is short, for its sockets."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_memory_monitor_refresh_ms", "0")  # it would kill workers for what other programs use
        yield Path(folder)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

import pytest

from feedline.caches.shared_folder import SharedFolder
from tests.runtime.support import REPOSITORY, epochs, training

RANK = """
import sys
from tests.runtime.support import training
pipeline = training(sys.argv[1], {"num_shards": "auto"}, prefetch_queue_depth=0, num_threads=1)
for _ in sys.stdin:
    list(pipeline)
    print(pipeline.stats()["caches"]["index"]["misses"], flush=True)
"""
WRITER = """
import itertools, sys
from tests.runtime.support import epochs, training
root, folder = sys.argv[1:]
expected = epochs(training(root, cache="encoded"))
print("ready", flush=True)
sys.stdin.readline()
for turn in itertools.count():
    for cache in ("index", "encoded", "decoded"):
        assert epochs(training(root, cache=cache, cache_dir=f"{folder}/{turn}")) == expected
    print(turn, flush=True)
"""


@pytest.fixture
def start():
    """Starts a script that is killed when the test ends, or at a time limit."""
    with contextlib.ExitStack() as stack:

        def start(source, *arguments, **variables):
            process = subprocess.Popen(
                [sys.executable, "-c", f"import signal; signal.alarm(120)\n{source}", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=REPOSITORY,
                env=os.environ | variables,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def answer(process):
    print(file=process.stdin, flush=True)
    return int(process.stdout.readline())


def leftovers(temporary):
    return list(temporary.glob("feedline-*/*"))


def test_ranks_share_seek_points_and_leave_nothing(photos, uncached, tmp_path, start):
    ranks = [start(RANK, photos, RANK=rank, WORLD_SIZE="2", TMPDIR=str(tmp_path)) for rank in "01"]
    misses = [sum(answer(rank) for rank in ranks) for _ in range(3)]
    assert misses == [16, 16, 16] and len(leftovers(tmp_path)) == 1
    for rank in ranks:
        rank.stdin.close()
    assert [rank.wait() for rank in ranks] == [0, 0]
    assert not leftovers(tmp_path)


def test_the_next_run_clears_up_after_a_killed_one(photos, uncached, tmp_path, start, monkeypatch):
    rank = start(RANK, photos, RANK="0", WORLD_SIZE="2", TMPDIR=str(tmp_path))
    answer(rank)
    rank.kill()
    assert rank.wait() == -signal.SIGKILL and leftovers(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = SharedFolder("other")
    assert leftovers(tmp_path) == [folder.path]
    del folder
    assert not leftovers(tmp_path)


def test_a_temporary_folder_open_to_others_is_not_used(photos, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (parent := tmp_path / f"feedline-{os.getuid()}").mkdir()
    parent.chmod(0o777)
    pipeline = training(photos, {"shard_id": 0, "num_shards": 2})
    pipeline.run()
    assert "not this user's alone" in caplog.text and not leftovers(tmp_path)


def test_writers_may_race_and_be_killed(photos, uncached, tmp_path, start):
    writers = [start(WRITER, photos, tmp_path) for _ in range(2)]
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 2
    for writer in writers:
        print(file=writer.stdin, flush=True)
    for turn in range(3):
        assert [writer.stdout.readline() for writer in writers] == [f"{turn}\n"] * 2
    for writer in writers:
        writer.kill()
    assert [writer.wait() for writer in writers] == [-signal.SIGKILL] * 2
    for folder in tmp_path.iterdir():
        for cache in ("index", "encoded", "decoded"):
            pipeline = training(photos, cache=cache, cache_dir=folder)
            assert epochs(pipeline) == uncached and pipeline.stats()["caches"][cache]["hits"] > 0

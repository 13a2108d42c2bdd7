"""Jobs of several ranks, started by the real launchers, and what their ranks record."""

import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.runtime.support import REPOSITORY, our_threads, training, write_photos

SIZE, BATCH = 21, 4  # two ranks end an epoch with batches of 3 and 2
AUTO = {"num_shards": "auto"}

# TensorFlow's and PyTorch's servers listen on every interface, so a job gets a network that has only loopback, where
# every port is free. It gets its own process tree too, which ends with it.
_UNSHARE = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc"
_ALONE = [*_UNSHARE.split(), "sh", "-c", 'ip link set lo up && "$@"', "sh"]


@functools.cache
def _has_namespaces():
    return subprocess.run(["env", *_ALONE, "true"], capture_output=True).returncode == 0


def prepare(folder, package):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    if not _has_namespaces():
        pytest.skip("This needs `unshare`, `ip` and user namespaces, to keep the job on loopback")
    write_photos(folder / "train" / "photos", SIZE, 40, 56)
    unsharded(folder)  # compiles the kernels once, rather than in each rank
    return folder


def run_job(folder, *arguments, succeeds=True, **variables):
    paths = os.pathsep.join([str(REPOSITORY), *filter(None, [os.environ.get("PYTHONPATH")])])
    result = subprocess.run(
        [*_ALONE, sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": paths} | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result


def run_ranks(module, count):
    """For the frameworks that have no launcher: this module again, with each rank as its argument."""
    ranks = [subprocess.Popen([sys.executable, "-m", module, str(rank)]) for rank in range(count)]
    sys.exit(any(os.wait()[1] for _ in ranks))


def photos(folder=".", reader=AUTO, **options):
    """Gives augmented images, and their indices."""
    return training(Path(folder) / "train", reader, **{"batch_size": BATCH, "cpu_affinity": True} | options)


def rows(images, indices):
    return [[int(index), zlib.crc32(np.asarray(image).tobytes())] for image, index in zip(images, indices, strict=True)]


def unsharded(folder, epochs=2):
    """Each epoch's rows, as one process makes them."""
    pipeline = photos(folder, {"num_shards": 1})
    return [[row for batch in pipeline for row in rows(*batch)] for _ in range(epochs)]


def example(heading, **names):
    """Runs what docs/scaling.md has under this heading, after its pipeline. Gives the names that it defines."""
    page = (REPOSITORY / "docs" / "scaling.md").read_text()
    for text in (page, page.partition(f"### {heading}\n")[2]):
        exec(compile(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], "scaling.md", "exec"), names)
    return names


def share_of_machine(pipeline):
    """The cores to which its workers have bound themselves. Any other pipeline's may use them all."""
    cores = min((os.sched_getaffinity(thread.native_id) for thread in our_threads()), key=len)
    return {"cores": sorted(cores), "threads": pipeline.stats()["threads"]}


def record(folder, name, rank, **values):
    (Path(folder) / f"{name}-{rank}.json").write_text(json.dumps(values))


def recorded(folder, name, count):
    return [json.loads((folder / f"{name}-{rank}.json").read_text()) for rank in range(count)]


def assert_dealt_out(batches_by_rank, expected):
    """Equal steps, no empty batch, and between them exactly the `expected` rows, pixels included."""
    assert len({len(batches) for batches in batches_by_rank}) == 1
    assert all(batch for batches in batches_by_rank for batch in batches)
    assert sorted(row for batches in batches_by_rank for batch in batches for row in batch) == sorted(expected)


def assert_cores_divided(ranks):
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) >= len(ranks):
        assert sorted(core for rank in ranks for core in rank["cores"]) == cores
    assert all(rank["threads"] <= len(rank["cores"]) for rank in ranks)

"""Small pipelines and comparisons for the tests of order, runtime and caches."""

import contextlib
import itertools
import json
import os
import tempfile
import threading
from pathlib import Path

import numpy as np

from feedline import fn
from tests.helpers import encode, picture, pipeline_of, run_script, write_files

REPOSITORY = Path(__file__).parents[2]
_NOBODY = 65534


def numbered(size, reader=None, **options):
    """Gives each sample's index, a draw, and whether it is padding."""
    _, labels = fn.readers.file(files=[REPOSITORY / "LICENSE"] * size, **{"random_shuffle": True} | (reader or {}))
    return pipeline_of(labels, fn.random.uniform(), fn.sample.is_padding(), **options)


def shards(size, count, **options):
    return [numbered(size, {"shard_id": shard, "num_shards": count}, **options) for shard in range(count)]


def write_photos(folder, count=16, height=200, width=264):
    return write_files(folder, [encode(picture(height, width, seed), quality=95) for seed in range(count)])


def training(root, reader=None, draft=False, **options):
    """Gives images, and their indices."""
    files, _ = fn.readers.file(file_root=root, **{"random_shuffle": True} | (reader or {}))
    images = fn.random_resized_crop(fn.decoders.image(files, draft=draft), size=32)
    return pipeline_of(fn.flip(images, horizontal=fn.random.coin_flip()), fn.sample.index(), **options)


def indices(batches):
    return [index for batch in batches for index in batch[0].tolist()]


def frozen(batches):
    """In a form that `==` compares exactly."""
    return [[[np.asarray(sample).tobytes() for sample in output] for output in batch] for batch in batches]


def epochs(pipeline, count=2):
    return [frozen(pipeline) for _ in range(count)]


def tracks_in(path):
    """By group and name, each track's events."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(event["pid"], event.get("tid")): event["args"]["name"] for event in events if event["ph"] == "M"}
    tracks = {}
    for event in (event for event in events if event["ph"] != "M"):
        assert event["ph"] in "XC" and isinstance(event["ts"], int) and event["ts"] >= 0
        name = event["name"] if event["ph"] == "C" else names[event["pid"], event["tid"]]
        tracks.setdefault((names[event["pid"], None], name), []).append(event)
    for track in tracks.values():
        assert all(first["ts"] + first.get("dur", 0) <= second["ts"] for first, second in itertools.pairwise(track))
    return tracks


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("feedline-")}


def script(source, *arguments, **options):
    """Run in a process that can import this module."""
    return run_script(source, *arguments, cwd=REPOSITORY, **options)


def output_of(source, *arguments, **options):
    result = script(source, *arguments, **options)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    return result.stdout.strip()


@contextlib.contextmanager
def public_folder():
    """pytest's own folders are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@contextlib.contextmanager
def bound_by_permissions():
    """Root is not."""
    user = os.geteuid()
    os.seteuid(user or _NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)

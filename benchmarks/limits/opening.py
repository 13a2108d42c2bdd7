"""The time and memory that it takes to open a data set of ImageNet's size, from a warm page cache."""

import io
import os
import resource
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks import containers, launch, store
from benchmarks.contenders import feedline_pipeline
from benchmarks.job import SEED, Job
from benchmarks.limits import Figures
from benchmarks.limits.jobs import job_for
from benchmarks.limits.usage import Cost, cost_of
from feedline import Pipeline, fn

FILES, CLASSES = 1_300_000, 1000
SHARDS, RECORDS_A_SHARD, OPEN_FILES = 1024, 977, 256
LINKS_A_FILE = 1000


def listing(_folder: Path) -> Figures:
    figures = {}
    for layout, classes in ((f"in {CLASSES:,} folders", CLASSES), ("flat", 0)):
        with store.temporary() as scratch:
            _make_empty_files(scratch / "few", 1, classes)
            _make_empty_files(scratch / "many", FILES, classes)
            cost = launch.call(_list, scratch / "few", scratch / "many")
        figures[f"{FILES:,} files, {layout}"] = str(cost)
    return figures


def records(folder: Path) -> Figures:
    figures, count, picture = {}, SHARDS * RECORDS_A_SHARD, io.BytesIO()
    Image.new("RGB", (8, 8)).save(picture, "JPEG")
    for container in ("tfrecord", "tar"):
        with store.temporary() as scratch:
            original = scratch / "original"
            containers.WRITERS[container]([(picture.getvalue(), 0)] * RECORDS_A_SHARD, original)
            for number in range(SHARDS):
                shutil.copyfile(original, scratch / f"shard-{number:04}")
            one_shard = job_for(folder, container=container, records=str(original))
            cost = launch.call(_open_shards, one_shard, replace(one_shard, records=str(scratch / "shard-*")))
        figures[f"{count:,} in {SHARDS:,} {container} shards"] = (
            f"{cost.seconds:.1f} s; bytes a record: {cost.held_bytes / count:.0f} held, "
            f"{cost.peak_bytes / count:.0f} at peak"
        )
    return figures


def built(outputs: Callable[[], Any]) -> Pipeline:
    """A pipeline of a reader alone."""
    pipe = Pipeline(batch_size=256, num_threads=2, seed=SEED)
    with pipe:
        nodes = outputs()
        pipe.set_outputs(*(nodes.values() if isinstance(nodes, dict) else nodes))
    pipe.build()
    return pipe


def _make_empty_files(root: Path, count: int, classes: int) -> None:
    """Named like ImageNet's. Most are hard links, which list the same and are quicker to make and remove."""
    for start in range(0, count, LINKS_A_FILE):
        names = [_name(root, number, classes) for number in range(start, min(start + LINKS_A_FILE, count))]
        for parent in set(map(os.path.dirname, names)):
            os.makedirs(parent, exist_ok=True)
        Path(names[0]).touch()
        for name in names[1:]:
            os.link(names[0], name)


def _name(root: Path, number: int, classes: int) -> str:
    synset = f"n{number * CLASSES // FILES:08}"
    return f"{root}/{synset if classes else '.'}/{synset}_{number % (FILES // CLASSES):05}.JPEG"


def _list(few: Path, many: Path) -> Cost:
    built(lambda: fn.readers.file(file_root=few, random_shuffle=True)).close()  # Pays for imports.
    return cost_of(lambda: built(lambda: fn.readers.file(file_root=many, random_shuffle=True)))


def _open_shards(one_shard: Job, all_shards: Job) -> Cost:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    with closing(built(lambda: feedline_pipeline.read(one_shard))) as pipe:
        pipe.run()  # Loads the kernels.
    opened: list[Pipeline] = []
    cost = cost_of(lambda: opened.append(built(lambda: feedline_pipeline.read(all_shards))))
    with closing(opened[0]) as pipe:
        for _ in range(40):  # Reaches nearly every shard, so the limit must hold for reading too.
            pipe.run()
    return cost

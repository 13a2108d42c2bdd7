"""The rows of the table: a recipe on a set of pictures."""

import math
from dataclasses import dataclass
from pathlib import Path

from benchmarks import coco, containers, datasets
from benchmarks.job import Container, Job, Recipe


@dataclass(frozen=True)
class Workload:
    derived_set: datasets.DerivedSet | None = None
    recipe: Recipe = "train"
    size: int = 224
    batch_size: int = 64
    container: Container = "files"

    def job(self, folder: Path, threads: int) -> Job:
        """List this workload's files, first making them if they are derived from `folder`."""
        if self.derived_set:
            folder = datasets.derive(self.derived_set, folder)
        settings = self.recipe, self.size, self.batch_size, threads
        if self.recipe == "cifar":
            return Job(sorted(map(str, folder.glob("*/*.bin"))), [], *settings)
        files = datasets.list_pictures(folder)
        files *= math.ceil(self.batch_size / len(files))  # An epoch holds at least one full batch.
        classes = sorted({file.parent for file in files})
        labels = [classes.index(file.parent) for file in files]
        records = "" if self.container == "files" else str(containers.pack(self.container, files, labels))
        return Job([str(file) for file in files], labels, *settings, self.container, records)


@dataclass(frozen=True)
class CocoWorkload:
    recipe: Recipe
    size: int
    batch_size: int

    def job(self, folder: Path, threads: int) -> Job:
        settings = self.recipe, self.size, self.batch_size, threads
        if self.recipe == "semantic":
            root = coco.semantic_set(folder)
            return Job(sorted(map(str, root.glob("images/*"))), [], *settings, root=str(root))
        files, annotations = list(map(str, coco.image_files(folder))), str(coco.annotated_subset(folder))
        return Job(files, [], *settings, root=str(coco.images_in(folder)), annotations=annotations)


WORKLOADS = {
    "train": Workload(),
    "val": Workload(recipe="val"),
    "randaugment": Workload(recipe="randaugment"),
    "simclr": Workload(recipe="simclr"),
    "tiny": Workload(datasets.tiny, size=32, batch_size=256),
    "web": Workload(datasets.web),
    "photos": Workload(datasets.photos, batch_size=8),
    "progressive": Workload(datasets.progressive),
    "png": Workload(datasets.png),
    "webp": Workload(datasets.webp),
    **{container: Workload(container=container) for container in containers.WRITERS},
    "cifar": Workload(datasets.cifar, "cifar", size=32, batch_size=128),
}
COCO_WORKLOADS = {
    "ssd": CocoWorkload("ssd", size=300, batch_size=32),
    "instances": CocoWorkload("instances", size=1024, batch_size=8),
    "semantic": CocoWorkload("semantic", size=480, batch_size=16),
}

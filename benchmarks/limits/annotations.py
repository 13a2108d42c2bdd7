"""The time and memory that an annotation file of COCO train2017's size takes, beside pycocotools."""

from pathlib import Path

from benchmarks import coco, launch, store
from benchmarks.limits import Figures, annotation_loaders
from benchmarks.limits.usage import megabytes


def loading(coco_folder: Path, peers_python: Path) -> Figures:
    with store.temporary() as scratch:
        large = scratch / "instances.json"
        coco.write_train2017_size(coco_folder, large)
        size = large.stat().st_size
        paths = coco.images_in(coco_folder), coco.annotated_subset(coco_folder), large
        ours = launch.call(annotation_loaders.with_feedline, *paths)
        theirs = launch.call(annotation_loaders.with_pycocotools, large, python=peers_python)
    return {
        "file": megabytes(size),
        "pycocotools": str(theirs),
        "Feedline": str(ours),
        "Feedline / pycocotools": (
            f"{theirs.seconds / ours.seconds:.1f}x as fast, holding {ours.held_bytes / theirs.held_bytes:.0%} as much"
        ),
    }

"""Load an annotation file of COCO train2017's size. Both environments import this, so libraries are imported late."""

from pathlib import Path

from benchmarks.limits.usage import Cost, cost_of


def with_pycocotools(large: Path) -> Cost:
    from pycocotools.coco import COCO

    return cost_of(lambda: COCO(large))


def with_feedline(images: Path, small: Path, large: Path) -> Cost:
    from benchmarks.limits.opening import built
    from feedline import Pipeline, fn

    def load(annotations: Path) -> Pipeline:
        return built(lambda: fn.readers.coco(file_root=images, annotations_file=annotations, masks=True))

    load(small).close()  # Loads or compiles the kernels.
    return cost_of(lambda: load(large))

"""MLPerf's SSD300 pipeline as in DALI's own example, on the CPU."""

import itertools
import math

import numpy as np
from nvidia.dali import fn, pipeline_def
from nvidia.dali.data_node import DataNode

from benchmarks.job import MEAN, SSD_ATTEMPTS, SSD_SCALING, SSD_THRESHOLDS, STD, Job

GRIDS = (38, 19, 10, 5, 3, 1)
STEPS = (8, 16, 32, 64, 100, 300)
SCALES = (21, 45, 99, 153, 207, 261, 315)
RATIOS = ((2,), (2, 3), (2, 3), (2, 3), (2,), (2,))


def default_boxes(size: int) -> list[float]:
    """The 8,732 anchors' relative left, top, right and bottom."""
    boxes = []
    for grid, step, (side, next_side), ratios in zip(GRIDS, STEPS, itertools.pairwise(SCALES), RATIOS, strict=True):
        shapes = [(side, side), (math.sqrt(side * next_side),) * 2]
        for root in map(math.sqrt, ratios):
            shapes += [(side * root, side / root), (side / root, side * root)]
        middles = (np.arange(grid) + 0.5) * step
        boxes += [(x, y, *shape) for shape, y, x in itertools.product(shapes, middles, middles)]
    centres, extents = np.hsplit(np.clip(np.array(boxes) / size, 0, 1), 2)
    return np.hstack([centres - extents / 2, centres + extents / 2]).ravel().tolist()


@pipeline_def
def graph(job: Job) -> tuple[DataNode, DataNode, DataNode]:
    encoded, boxes, labels = fn.readers.coco(
        file_root=job.root,
        annotations_file=job.annotations,
        ratio=True,
        ltrb=True,
        shuffle_after_epoch=True,
        dont_use_mmap=True,
    )
    corner, extent, boxes, labels = fn.random_bbox_crop(
        boxes,
        labels,
        aspect_ratio=(0.5, 2.0),
        thresholds=SSD_THRESHOLDS,
        scaling=SSD_SCALING,
        bbox_layout="xyXY",
        allow_no_crop=True,
        num_attempts=SSD_ATTEMPTS,
    )
    images = fn.resize(fn.decoders.image_slice(encoded, corner, extent), size=(job.size, job.size))
    images = fn.color_twist(
        images,
        brightness=fn.random.uniform(range=(0.875, 1.125)),
        contrast=fn.random.uniform(range=(0.5, 1.5)),
        saturation=fn.random.uniform(range=(0.5, 1.5)),
        hue=fn.random.uniform(range=(-0.5, 0.5)),
    )
    mirror = fn.random.coin_flip()
    boxes = fn.bb_flip(boxes, ltrb=True, horizontal=mirror)
    boxes, labels = fn.box_encoder(boxes, labels, criteria=0.5, anchors=default_boxes(job.size))
    return fn.crop_mirror_normalize(images, mirror=mirror, mean=MEAN, std=STD), boxes, labels

"""Boxes, keypoints and masks, from a COCO file to the batch."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.growth import Subject, Work, pipeline_of
from benchmarks.growth.readers import linked
from feedline import fn
from tests.helpers import encode, picture

Sample = dict[str, Any]
_SIDE, _KEYPOINTS = 96, 17


def _sample(folder: Path, count: int, instances: int, field: str) -> Sample:
    linked([folder / f"{number}.jpg" for number in range(count)], encode(picture(_SIDE, _SIDE)))
    images = [{"id": number, "file_name": f"{number}.jpg", "width": _SIDE, "height": _SIDE} for number in range(count)]
    found = [
        {
            "image_id": number % count,
            "category_id": 1,
            "bbox": [x, y, w, h],
            "segmentation": [[x, y, x + w, y, x + w, y + h]],
            "keypoints": [x, y, 2] * _KEYPOINTS,
        }
        for number, (x, y, w, h) in enumerate(
            np.random.default_rng(0).integers(4, _SIDE // 2, (count * instances, 4)).tolist()
        )
    ]
    category = {"id": 1, "keypoints": [*map(str, range(_KEYPOINTS))]}
    (folder / "json").write_text(json.dumps({"images": images, "annotations": found, "categories": [category]}))
    extra = {} if field == "boxes" else {field: True}
    read = fn.readers.coco(file_root=folder, annotations_file=folder / "json", ltrb=True, ratio=True, **extra)
    return dict(zip(("image", "boxes", "labels", *extra), (fn.decoders.image(read[0]), *read[1:]), strict=True))


def _cropped(sample: Sample) -> Sample:
    return fn.flip(fn.random_resized_crop(sample, size=64), horizontal=fn.random.coin_flip())


def _ssd(sample: Sample) -> Any:
    *_, boxes, labels = fn.random_bbox_crop(sample["boxes"], sample["labels"], thresholds=[0.1, 0.5], scaling=[0.3, 1])
    return fn.box_encoder(boxes, labels, anchors=fn.ssd300_default_boxes())


_CHAINS: dict[str, Callable[[Sample], Any]] = {
    "crop and flip": _cropped,
    "rotate": lambda sample: fn.rotate(sample, angle=20, keep_size=True),
    "mosaic": lambda sample: fn.mosaic(sample, size=_SIDE),
}
_CASES = [
    *((field, name, chain) for field in ("boxes", "masks") for name, chain in _CHAINS.items()),
    ("keypoints", "crop and flip", _cropped),
    ("boxes", "arithmetic", lambda sample: sample["boxes"] * [2, 3, 2, 3] + fn.random.uniform()),
    ("boxes", "SSD's crop and encoder", _ssd),
]


def _batch(field: str, chain: Callable[[Sample], Any], count: int, instances: int, folder: Path) -> tuple[Work, float]:
    pipe = pipeline_of(chain(_sample(folder, count, instances, field)), count)
    pipe.build()
    return pipe.run, count * instances


def _by_batch(field: str, chain: Callable[[Sample], Any], count: int, folder: Path) -> tuple[Work, float]:
    return _batch(field, chain, count, 4, folder)


SUBJECTS = [
    *(
        Subject(f"{name}: {field} a picture", "an instance", (1, 20, 200), partial(_batch, field, chain, 16))
        for field, name, chain in _CASES
    ),
    *(
        Subject(f"{name} of {field}: batch size", "an instance", (8, 64, 640), partial(_by_batch, field, chain))
        for field, name, chain in _CASES
    ),
]

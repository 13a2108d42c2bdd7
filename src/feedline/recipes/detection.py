"""Detection, segmentation and pose. With `train=False` nothing is random, and "matrix" maps results back."""

from feedline import fn
from feedline.definition import pipeline_def
from feedline.graph.joint import Sample
from feedline.graph.node import Node
from feedline.recipes.common import Shards, normalised, order
from feedline.sources.paths import Path
from feedline.types import FLOAT, DTypeLike


def _finished(sample: Sample, train: bool, dtype: DTypeLike, layout: str) -> Sample:
    sample = normalised(sample, dtype, layout)
    if train:
        return sample
    return sample | {"matrix": fn.source_matrix(sample["image"]), "is_padding": fn.sample.is_padding()}


@pipeline_def
def ssd(
    file_root: Path,
    annotations_file: Path,
    *,
    train: bool = True,
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> tuple[Node, ...]:
    """MLPerf's SSD300: images, and for each of 8,732 anchors a box and a label.

    With `train=False`: images, their own boxes (relative ltrb), labels and image ids.
    """
    files, boxes, labels, *ids = fn.readers.coco(
        file_root=file_root,
        annotations_file=annotations_file,
        ratio=True,
        ltrb=True,
        skip_empty=train,
        image_ids=not train,
        **order(train, shard_id, num_shards),
    )
    if not train:
        return normalised(fn.resize(fn.decoders.image(files), size=300), dtype, layout), boxes, labels, *ids
    anchor, shape, boxes, labels = fn.random_bbox_crop(
        boxes, labels, aspect_ratio=[0.5, 2], thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9], scaling=[0.3, 1], num_attempts=1
    )
    images = fn.resize(fn.decoders.image_slice(files, anchor, shape), size=300)
    images = fn.color_twist(
        images,
        brightness=fn.random.uniform(range=(0.875, 1.125)),
        contrast=fn.random.uniform(range=(0.5, 1.5)),
        saturation=fn.random.uniform(range=(0.5, 1.5)),
        hue=fn.random.uniform(range=(-18, 18)),
    )
    mirror = fn.random.coin_flip()
    images = normalised(images, dtype, layout, mirror=mirror)
    return images, *fn.box_encoder(fn.bb_flip(boxes, horizontal=mirror), labels)


@pipeline_def
def instance_segmentation(
    file_root: Path,
    annotations_file: Path,
    *,
    train: bool = True,
    size: int = 1024,
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> Sample:
    """Mask R-CNN with large-scale jitter: "image", "boxes" (pixel ltrb), "labels", "masks" and "image_id"."""
    files, boxes, labels, masks, ids = fn.readers.coco(
        file_root=file_root,
        annotations_file=annotations_file,
        ltrb=True,
        masks=True,
        image_ids=True,
        skip_empty=train,
        include_iscrowd=False,
        **order(train, shard_id, num_shards),
    )
    sample = {"image": fn.decoders.image(files), "boxes": boxes, "labels": labels, "masks": masks, "image_id": ids}
    if train:
        sample = fn.large_scale_jitter(fn.flip(sample, p=0.5), size=size)
    else:
        sample = fn.letterbox(sample, size=size, position=0)
    return _finished(sample, train, dtype, layout)


@pipeline_def
def semantic_segmentation(
    image_root: Path,
    mask_root: Path,
    *,
    train: bool = True,
    file_list: Path | None = None,
    size: int = 480,
    base_size: int = 520,
    ignore_index: int = 255,
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> Sample:
    """torchvision's: "image" and "mask" (height × width). The short side is `base_size`, or half to twice it."""
    files, masks = fn.readers.segmentation(
        image_root, mask_root, file_list=file_list, **order(train, shard_id, num_shards)
    )
    sample = {"image": fn.decoders.image(files), "mask": fn.decoders.mask(masks, fill=ignore_index)}
    sample = fn.resize(
        sample, resize_shorter=fn.random.uniform(range=(base_size / 2, 2 * base_size)) if train else base_size
    )
    if train:
        where = {name: fn.random.uniform(range=(0, 1)) for name in ("crop_pos_x", "crop_pos_y")}
        sample = fn.crop(fn.flip(sample, p=0.5), crop=size, out_of_bounds_policy="pad", **where)
    return _finished(sample, train, dtype, layout) | {"mask": sample["mask"][..., 0]}


@pipeline_def
def pose(
    file_root: Path,
    annotations_file: Path,
    *,
    train: bool = True,
    size: tuple[int, int] = (256, 192),
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> Sample:
    """Top-down pose, a person a sample: "image", "keypoints" (points × x, y, visibility) and "image_id"."""
    files, boxes, _, keypoints, ids = fn.readers.coco(
        file_root=file_root,
        annotations_file=annotations_file,
        keypoints=True,
        image_ids=True,
        per_instance=True,
        include_iscrowd=False,
        **order(train, shard_id, num_shards),
    )
    sample = {"image": fn.decoders.image(files), "boxes": boxes, "keypoints": keypoints, "image_id": ids}
    if train:
        padding, shift = 1.25 * fn.random.uniform(range=(0.65, 1.35)), fn.random.uniform(range=(-0.1, 0.1), shape=2)
        sample = fn.flip(fn.instance_crop(sample, size=size, padding=padding, shift=shift), p=0.5)
    else:
        sample = fn.instance_crop(sample, size=size)
    sample = _finished(sample, train, dtype, layout)
    return {key: node for key, node in sample.items() if key != "boxes"} | {"keypoints": sample["keypoints"][0]}

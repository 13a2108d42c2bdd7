"""ImageNet and CIFAR-10."""

import math
from typing import Any

from feedline import fn, tfrecord
from feedline.definition import pipeline_def
from feedline.graph.arguments import one_of_these, whole_number
from feedline.graph.node import Node
from feedline.recipes.common import MEAN, STD, Shards, normalised, order, random_position, smaller, standardised
from feedline.recipes.splits import find_split
from feedline.recipes.vgg import vgg_crop
from feedline.sources.paths import Path, Paths
from feedline.types import FLOAT, INTERP_LINEAR, DTypeLike, InterpType

_VGG_MEAN = [123.68, 116.78, 103.94]
_MEAN_AND_STD = {"torchvision": (MEAN, STD), "habana": (_VGG_MEAN, 1), "tensorflow": (_VGG_MEAN, 255)}
_IMAGE, _LABEL = "image/encoded", "image/class/label"
_CIFAR_SIDE, _CIFAR_MARGIN, _CIFAR_CLASSES = 32, 4, 10


@pipeline_def
def imagenet(
    root: Paths,
    *,
    train: bool = True,
    variant: str = "torchvision",
    size: int = 224,
    resize_size: int | None = None,
    interp_type: InterpType = INTERP_LINEAR,
    adjust_orientation: bool = False,
    file_list: Path | None = None,
    first_label: int = 1,
    num_classes: int = 1000,
    one_hot: bool = False,
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> tuple[Node, Node]:
    """Images and labels from class folders or TFRecord files, whose labels start at `first_label`.

    `variant` is "torchvision", "habana" (ResnetPipe) or "tensorflow" (VGG preprocessing). Labels run from 0 to 999,
    but the last has 1,001 classes: its labels run from 1 to 1000, and 0 is the background.
    """
    one_of_these("variant", variant, *_MEAN_AND_STD)
    size = whole_number("size", size, 1)
    resize_size = math.ceil(size * 256 / 224) if resize_size is None else resize_size
    whole_number("resize_size", resize_size, size + (variant == "tensorflow"))  # whose truncation can cost a pixel
    files, labels = _read(root, train, file_list, first_label, num_classes, order(train, shard_id, num_shards))

    images = fn.decoders.image(files, adjust_orientation=adjust_orientation)
    shape = fn.peek_image_shape(files, adjust_orientation=adjust_orientation)
    if variant == "tensorflow":
        images = vgg_crop(images, shape, train, size, resize_size, interp_type)
        labels, num_classes = labels + 1, num_classes + 1
    elif train:
        images = fn.random_resized_crop(images, size=size, interp_type=interp_type)
    elif variant == "habana":
        square = fn.crop(images, crop=smaller(shape[0], shape[1]))
        images = fn.center_crop(fn.resize(square, size=resize_size, interp_type=interp_type), crop=size)
    else:
        images = fn.center_crop(fn.resize(images, resize_shorter=resize_size, interp_type=interp_type), crop=size)
    images = normalised(images, dtype, layout, *_MEAN_AND_STD[variant], mirror=train and fn.random.coin_flip())
    return images, fn.one_hot(labels, num_classes=num_classes) if one_hot else labels


def _read(
    root: Any, train: bool, file_list: Path | None, first_label: int, num_classes: int, ordering: dict[str, Any]
) -> tuple[Node, Node]:
    if file_list is not None:
        return fn.readers.file(file_root=root, file_list=file_list, **ordering)
    split = find_split(root, train, whole_number("num_classes", num_classes, 1))
    if split.records is None:
        return fn.readers.file(file_root=split.class_root, dir_filters="*", **ordering)
    features = {
        _IMAGE: tfrecord.FixedLenFeature((), tfrecord.string),
        _LABEL: tfrecord.FixedLenFeature((), tfrecord.int64),
    }
    example: Any = fn.readers.tfrecord(
        split.records, features, label_key=_LABEL, first_label=first_label, num_classes=num_classes, **ordering
    )
    return example[_IMAGE], example[_LABEL]


@pipeline_def
def cifar10(
    path: Paths,
    *,
    train: bool = True,
    one_hot: bool = False,
    dtype: DTypeLike = FLOAT,
    layout: str = "CHW",
    shard_id: int | None = None,
    num_shards: Shards = None,
) -> tuple[Node, Node]:
    """TensorFlow's official one, from the binary batches: pad by 4, crop and mirror in training; standardise."""
    images, labels = fn.readers.cifar10(path, train=train, **order(train, shard_id, num_shards))
    if train:
        spare = 2 * _CIFAR_MARGIN
        images = fn.crop_or_pad(images, size=_CIFAR_SIDE + spare)
        images = fn.crop(images, crop=_CIFAR_SIDE, crop_pos_y=random_position(spare), crop_pos_x=random_position(spare))
        images = fn.flip(images, horizontal=fn.random.coin_flip())
    return standardised(images, dtype, layout), fn.one_hot(labels, num_classes=_CIFAR_CLASSES) if one_hot else labels

"""What the recipes share."""

from typing import Any

from feedline import fn
from feedline.core.dtypes import is_float
from feedline.core.errors import PipelineError
from feedline.graph.node import Node
from feedline.types import DTypeLike, numpy_dtype

MEAN = [255 * 0.485, 255 * 0.456, 255 * 0.406]
STD = [255 * 0.229, 255 * 0.224, 255 * 0.225]
"""ImageNet's."""

Shards = int | str | None


def order(shuffle: bool, shard_id: int | None, num_shards: Shards) -> dict[str, Any]:
    """A reader's arguments."""
    if isinstance(shuffle, str):  # a split's name, such as "val", would count as true
        raise PipelineError(f"A recipe's `train` or `random_shuffle` is True or False, not {shuffle!r}.")
    return {"random_shuffle": shuffle, "shard_id": shard_id, "num_shards": num_shards}


def normalised(sample: Any, dtype: DTypeLike, layout: str, mean: Any = MEAN, std: Any = STD, **arguments: Any) -> Any:
    if not is_float(numpy_dtype(dtype)):
        raise PipelineError(f"A recipe's images are normalised, so `dtype` must be a float type, not {dtype}.")
    return fn.crop_mirror_normalize(sample, mean=mean, std=std, dtype=dtype, output_layout=layout, **arguments)


def standardised(images: Node, dtype: DTypeLike, layout: str) -> Node:
    """By each image's own mean and deviation."""
    return normalised(fn.per_image_standardization(images), dtype, layout, mean=0, std=1)


def smaller(one: Node, other: Node) -> Node:
    return one - (one - other) * (one > other)


def random_position(spare: Any) -> Node:
    """A `crop_pos` that makes each whole offset from 0 to `spare` equally likely. A uniform one halves both ends'."""
    return fn.random.choice(spare + 1) / (spare + (spare == 0))

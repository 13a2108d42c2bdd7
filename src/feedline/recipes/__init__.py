"""Ready pipelines. Each takes `Pipeline`'s options, and a reader's `shard_id` and `num_shards`."""

from feedline.recipes import tf
from feedline.recipes.classification import cifar10, imagenet
from feedline.recipes.detection import instance_segmentation, pose, semantic_segmentation, ssd
from feedline.recipes.faces import FaceControl, facenet

__all__ = [
    "FaceControl",
    "cifar10",
    "facenet",
    "imagenet",
    "instance_segmentation",
    "pose",
    "semantic_segmentation",
    "ssd",
    "tf",
]

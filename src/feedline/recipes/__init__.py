"""Ready pipelines. Each takes `Pipeline`'s options, and a reader's `shard_id` and `num_shards`."""

from feedline.recipes.detection import instance_segmentation, pose, semantic_segmentation, ssd

__all__ = ["instance_segmentation", "pose", "semantic_segmentation", "ssd"]

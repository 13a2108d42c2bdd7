"""Ray: a pipeline's work on a cluster's actors, and a stage for Ray Data. See `docs/ray.md`."""

from feedline.plugin.extras import require

require("ray")

from feedline.plugin.ray.cluster import connect
from feedline.plugin.ray.remote import RemotePipeline
from feedline.plugin.ray.stage import as_stage

__all__ = ["RemotePipeline", "as_stage", "connect"]

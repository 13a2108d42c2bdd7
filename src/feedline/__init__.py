"""Fast, repeatable loading and augmentation of vision data."""

from feedline import custom, fn, recipes, samplers, tfrecord, types
from feedline.core.errors import DataError, FeedlineError, ItemError, PipelineError, StateError, StorageError
from feedline.core.ragged import Ragged
from feedline.definition import pipeline_def
from feedline.graph.node import Node
from feedline.pipeline import Pipeline
from feedline.runtime.results import Results
from feedline.runtime.trace import trace

__version__ = "0.1.0"
__all__ = [
    "DataError",
    "FeedlineError",
    "ItemError",
    "Node",
    "Pipeline",
    "PipelineError",
    "Ragged",
    "Results",
    "StateError",
    "StorageError",
    "custom",
    "fn",
    "pipeline_def",
    "recipes",
    "samplers",
    "tfrecord",
    "trace",
    "types",
]

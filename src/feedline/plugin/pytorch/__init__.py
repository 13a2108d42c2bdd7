"""Feeding PyTorch."""

from feedline.plugin.extras import require

require("torch")

from feedline.plugin.pytorch.iterators import ClassificationIterator, GenericIterator, LastBatchPolicy
from feedline.plugin.pytorch.loader import FeedlineLoader

__all__ = ["ClassificationIterator", "FeedlineLoader", "GenericIterator", "LastBatchPolicy"]

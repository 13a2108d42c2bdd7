"""Feeding TensorFlow."""

from feedline.plugin.extras import require

require("tensorflow")

from feedline.plugin.tf.dataset import FeedlineDataset
from feedline.plugin.tf.inputs import Input
from feedline.plugin.tf.iterator_op import FeedlineIterator, iterator_op
from feedline.plugin.tf.loader import FeedlineLoader

__all__ = ["FeedlineDataset", "FeedlineIterator", "FeedlineLoader", "Input", "iterator_op"]

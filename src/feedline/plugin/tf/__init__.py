"""Feeding TensorFlow."""

from feedline.plugin.extras import require

require("tensorflow")

from feedline.plugin.tf.dataset import FeedlineDataset
from feedline.plugin.tf.inputs import Input
from feedline.plugin.tf.iterator_op import FeedlineIterator, iterator_op

__all__ = ["FeedlineDataset", "FeedlineIterator", "Input", "iterator_op"]

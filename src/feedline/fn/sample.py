"""Which sample this is."""

import numpy as np

from feedline.graph.node import Node
from feedline.graph.params import batch_wide
from feedline.graph.spec import INT64, TEXT, Spec
from feedline.graph.tracing import operator


@operator
def index() -> Node:
    """Its place in the data set."""
    return batch_wide(INT64, lambda context: context.samples.indices.copy())


@operator
def epoch() -> Node:
    """The number of its epoch, from 0."""
    return batch_wide(INT64, lambda context: np.array([context.samples.epoch], np.int64))


@operator
def source() -> Node:
    """The name of its file or record."""
    return batch_wide(TEXT, lambda context: np.array([context.name_of(at) for at in context.samples.indices.tolist()]))


@operator
def is_padding() -> Node:
    """Whether it only fills a batch, and so should not be scored."""
    return batch_wide(Spec(np.dtype(np.bool_)), lambda context: context.samples.padding.copy())

"""`fn.schedule`."""

import bisect
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.graph.arguments import whole_number
from feedline.graph.node import Node, nodes_in
from feedline.graph.params import Context, batch_wide
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator


@functools.partial(operator, takes_samples=True)
def schedule(values: Mapping[int, Any], interpolate: bool = False) -> Node:
    """A number or a list that changes with the epoch: each value holds from its epoch on, or blends into the next.

    The first also holds before its epoch. Whole numbers stay whole unless they are interpolated.
    """
    if not isinstance(values, Mapping) or not values or nodes_in(values):
        raise PipelineError("needs a dict of constants by epoch, such as {0: 128, 10: 224}.")
    epochs = sorted(whole_number("epoch", epoch, 0) for epoch in values)
    arrays = [np.asarray(values[epoch]) for epoch in epochs]
    if any(
        each.dtype.kind not in "biuf" or each.shape != arrays[0].shape or not np.isfinite(each).all() for each in arrays
    ):
        raise PipelineError(f"needs finite numbers, or lists of them of one length, not {values}.")
    table = np.array(arrays)
    dtype = np.dtype(np.float32) if interpolate or table.dtype.kind == "f" else table.dtype

    def value_now(context: Context) -> np.ndarray:
        epoch = context.samples.epoch
        at = max(bisect.bisect_right(epochs, epoch) - 1, 0)
        value = table[at : at + 1]
        if interpolate and epochs[0] < epoch < epochs[-1]:
            share = (epoch - epochs[at]) / (epochs[at + 1] - epochs[at])
            value = value * (1 - share) + table[at + 1] * share
        return value.astype(dtype)

    return batch_wide(Spec(dtype, table.shape[1:]), value_now)

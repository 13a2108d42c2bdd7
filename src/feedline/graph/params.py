"""The Param family: NumPy over a batch's small values."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core.buffers import BufferPool
from feedline.core.random import Draws
from feedline.graph.arguments import own_seed
from feedline.graph.node import Node, Op
from feedline.graph.spec import Spec
from feedline.order.schedule import Samples


class RandomOp(Op):
    """An operation that may draw. Those that do are numbered in order, and the number keys their draws."""

    is_random = False
    seed: int | None = None


class Context(NamedTuple):
    samples: Samples
    draws: Draws
    name_of: Callable[[int], str]
    pool: BufferPool


class ParamOp(RandomOp):
    is_lazy = False

    def __init__(self, spec: Spec, function: Callable[..., Any], operands: tuple[Any, ...], whole_batch: bool) -> None:
        super().__init__(operands, spec)
        self.function, self.whole_batch = function, whole_batch
        self.operands = [value if isinstance(value, Node) else np.asarray(value)[np.newaxis] for value in operands]


def each(spec: Spec, function: Callable[..., np.ndarray], *operands: Any) -> Node:
    """`function` gets arrays with a row for each sample (one row, for a constant). Ragged ones come a row at a time."""
    return ParamOp(spec, function, operands, whole_batch=False).outputs[0]


def batch_wide(spec: Spec, function: Callable[..., Any], *operands: Any) -> Node:
    """`function` gets a `Context`, then whole batches, ragged or not. It may be a generator of tasks."""
    return ParamOp(spec, function, operands, whole_batch=True).outputs[0]


def lazily(spec: Spec, function: Callable[..., Any], *operands: Any) -> Node:
    """As `batch_wide`, but instance masks come undrawn, as `Masks`."""
    op = ParamOp(spec, function, operands, whole_batch=True)
    op.is_lazy = True
    return op.outputs[0]


def drawn(spec: Spec, function: Callable[..., Any], seed: int | None, *operands: Any) -> Node:
    """`function` gets `Draws`, then whole batches."""
    op = ParamOp(spec, lambda context, *batches: function(context.draws, *batches), operands, whole_batch=True)
    op.is_random, op.seed = True, own_seed(seed)
    return op.outputs[0]

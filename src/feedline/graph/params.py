"""The Param family: NumPy over a batch's small values."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core.buffers import BufferPool
from feedline.core.ragged import Ragged
from feedline.core.random import Draws
from feedline.graph.arguments import own_seed
from feedline.graph.node import Node, Op
from feedline.graph.spec import Spec
from feedline.order.schedule import Samples

_BLOCK, _SMALL_SAMPLE = 1 << 17, 1 << 13
"""In values."""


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
    is_lazy = is_elementwise = False

    def __init__(self, spec: Spec, function: Callable[..., Any], operands: tuple[Any, ...], whole_batch: bool) -> None:
        super().__init__(operands, spec)
        self.function, self.whole_batch = function, whole_batch
        self.operands = [value if isinstance(value, Node) else np.asarray(value)[np.newaxis] for value in operands]

    def in_blocks(self, operands: list[np.ndarray], pool: BufferPool) -> np.ndarray:
        """Of arrays. A large result is made a few samples at a time, so that what lies between stays in the cache."""
        if not self.is_elementwise:
            return self.function(*operands)
        spec, count = self.outputs[0].spec, max(map(len, operands))
        shape: Any = spec.shape
        step = _BLOCK // max(math.prod(shape), 1) + 1
        if count <= step:
            return self.function(*operands)
        result = pool.take((count, *shape), spec.dtype)
        for start in range(0, count, step):
            rows = slice(start, start + step)
            result[rows] = self.function(*(operand if len(operand) == 1 else operand[rows] for operand in operands))
        return result

    def in_one_call(self, operands: list[Any]) -> Ragged | None:
        """Of small ragged samples, whose values are passed as the rows of one batch. None if they cannot be."""
        ragged = [operand for operand in operands if isinstance(operand, Ragged)]
        if not (self.is_elementwise and ragged) or ragged[0].values.size > _SMALL_SAMPLE * len(ragged[0]):
            return None
        shapes, others = ragged[0].shapes, [operand for operand in operands if not isinstance(operand, Ragged)]
        leading = shapes.shape[1] - max((other.ndim - 1 for other in others), default=0)
        if leading < 1 or not all(np.array_equal(operand.shapes, shapes) for operand in ragged[1:]):
            return None
        row, counts = shapes[0, leading:].tolist(), shapes[:, :leading].prod(axis=1)
        fits = all(n in (1, own) for other in others for n, own in zip(other.shape[:0:-1], row[::-1], strict=False))
        if not fits or (shapes[:, leading:] != row).any():
            return None

        def as_rows(operand: Any) -> np.ndarray:
            if isinstance(operand, Ragged):
                return operand.values.reshape(counts.sum(), *row)
            return operand if len(operand) == 1 else operand.repeat(counts, axis=0)

        return Ragged(self.function(*map(as_rows, operands)).flatten(), shapes)


def each(spec: Spec, function: Callable[..., np.ndarray], *operands: Any) -> Node:
    """`function` gets arrays with a row for each sample (one row, for a constant). Ragged ones come a row at a time."""
    return ParamOp(spec, function, operands, whole_batch=False).outputs[0]


def elementwise(spec: Spec, function: Callable[..., np.ndarray], *operands: Any) -> Node:
    """As `each`, for a function that broadcasts, treats every value alike and refuses none."""
    op = ParamOp(spec, function, operands, whole_batch=False)
    op.is_elementwise = True
    return op.outputs[0]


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

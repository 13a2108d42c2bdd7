"""Choosing between values, sample by sample."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.fn.arithmetic import common_type, spec_of
from feedline.fn.random import choice
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide
from feedline.graph.tracing import operator


def _select(which: Node, options: Sequence[Any]) -> Node:
    specs, dtype = [spec_of(option) for option in options], common_type(options)
    if len({(len(spec.shape), spec.layout) for spec in specs}) != 1 or any(length != 1 for length in which.spec.shape):
        raise PipelineError(
            f"needs one number a sample, and values of one rank and layout, not {', '.join(map(str, specs))}."
        )
    shape = tuple(
        lengths[0] if len(set(lengths)) == 1 else None for lengths in zip(*(spec.shape for spec in specs), strict=True)
    )

    def select(_: Context, numbers: np.ndarray, *batches: Batch) -> Ragged:
        chosen = [
            batches[number][row % len(batches[number])] for row, number in enumerate(numbers.reshape(-1).tolist())
        ]
        return Ragged.from_arrays([np.asarray(sample, dtype) for sample in chosen])

    spec = dataclasses.replace(specs[0], dtype=dtype, shape=shape, levels=all(spec.levels for spec in specs))
    return batch_wide(spec, select, which, *options)


@operator
def cond(condition: Node, if_true: Any, if_false: Any) -> Node:
    """Each sample takes one of two values. Both are computed for the whole batch."""
    if not isinstance(condition, Node):
        raise PipelineError("needs a node as its condition. Use Python's `if` for a constant.")
    return _select(condition != 0, [if_false, if_true])


@operator
def one_of(options: Sequence[Any], *, weights: Sequence[float] | None = None, seed: int | None = None) -> Node:
    """Each sample takes one value at random, in proportion to `weights`. All are computed for the whole batch."""
    if weights is None:
        return _select(choice(len(options), seed=seed), options)
    shares = np.asarray(weights, np.float64)
    if shares.shape != (len(options),) or (shares < 0).any() or not 0 < shares.sum() < np.inf:
        raise PipelineError(f"`weights` must be {len(options)} numbers, none negative and not all 0, not {weights}.")
    return _select(choice(len(options), p=shares / shares.sum(), seed=seed), options)

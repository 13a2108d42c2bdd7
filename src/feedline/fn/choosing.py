"""Choosing between values, sample by sample."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.fn.arithmetic import common_type, spec_of
from feedline.fn.axes import require_node
from feedline.fn.random import choice, permutation
from feedline.graph.arguments import Limits
from feedline.graph.gating import gated
from feedline.graph.node import Node, nodes_in
from feedline.graph.params import Context, batch_wide, each
from feedline.graph.sequences import frames_of, sequences_in
from feedline.graph.spec import INT64, common_shape
from feedline.graph.tracing import operator


def _keys(option: Any) -> Any:
    """Of a dict or a tuple of nodes; otherwise None."""
    if isinstance(option, Mapping):
        return set(option)
    return range(len(option)) if isinstance(option, tuple) and nodes_in(option) else None


def _select_part(which: Node, options: Sequence[Any]) -> Any:
    is_shared = isinstance(options[0], Node) and all(option is options[0] for option in options)
    return options[0] if is_shared else _select(which, options)


def _select(which: Node, options: Sequence[Any]) -> Any:
    first = options[0]
    if any(map(callable, options)):
        raise PipelineError("chooses between results, not functions: write fn.fog(images), not fn.fog.")
    if any(_keys(option) != _keys(first) for option in options):
        raise PipelineError(
            "needs options that are all single values, dicts of the same keys, or tuples of one length."
        )
    if isinstance(first, Mapping):
        return {key: _select_part(which, [option[key] for option in options]) for key in first}
    if _keys(first) is not None:
        return tuple(_select_part(which, parts) for parts in zip(*options, strict=True))
    specs, dtype = [spec_of(option) for option in options], common_type(options)
    if len({(len(spec.shape), spec.layout) for spec in specs}) != 1 or any(length != 1 for length in which.spec.shape):
        raise PipelineError(
            f"needs one number a sample, and values of one rank and layout, not {', '.join(map(str, specs))}."
        )
    if len({(spec.boxes, spec.keypoints) for spec in specs} - {(None, None)}) > 1:
        raise PipelineError(f"needs annotations of one format, not {', '.join(map(str, specs))}.")

    def select(_: Context, numbers: np.ndarray, *batches: Batch) -> Ragged:
        chosen = [
            batches[number][row % len(batches[number])] for row, number in enumerate(numbers.reshape(-1).tolist())
        ]
        return Ragged.from_arrays([np.asarray(sample, dtype) for sample in chosen])

    levels = all(spec.levels for spec in specs)
    span = specs[0].span if len({(spec.white, spec.is_normalised) for spec in specs}) == 1 else None
    spec = dataclasses.replace(specs[0], dtype=dtype, shape=common_shape(specs), levels=levels, span=span)
    result = gated(which, options, spec)
    return batch_wide(spec, select, which, *options) if result is None else result


def _like(option: Any) -> Any:
    return option if isinstance(option, Mapping) else len(_keys(option) or [option])


def _share_frames(given: dict[str, Any]) -> bool:
    """Then the options may be treatments of one clip, of which each sample needs only its own."""
    sequences = sequences_in(given)
    return len({(frames_of(node).frames, node.spec.layout) for node in sequences}) == 1


_chooser = functools.partial(operator, by_frame=_share_frames)
_of_options = functools.partial(_chooser, outputs=lambda given: _like(next(iter(given["options"]), None)))


@functools.partial(_chooser, outputs=lambda given: _like(given["if_false"]))
def cond(condition: Node, if_true: Any, if_false: Any) -> Any:
    """Each sample takes one of two values, or of two dicts or tuples of them."""
    if not isinstance(condition, Node):
        raise PipelineError("needs a node as its condition. Use Python's `if` for a constant.")
    return _select(condition != 0, [if_false, if_true])


@_of_options
def switch(index: Node, options: Sequence[Any]) -> Any:
    """Each sample takes the option at its `index`."""
    require_node(index)
    if not len(options):
        raise PipelineError("has nothing to choose from.")
    limits = Limits(0, len(options) - 1, whole=True)
    return _select(each(INT64, lambda values: limits.checked("index", values).astype(np.int64), index), options)


@_of_options
def one_of(options: Sequence[Any], *, weights: Sequence[float] | None = None, seed: int | None = None) -> Any:
    """Each sample takes one option at random, in proportion to `weights`."""
    if weights is None:
        return _select(choice(len(options), seed=seed), options)
    shares = np.asarray(weights, np.float64)
    if shares.shape != (len(options),) or (shares < 0).any() or not 0 < shares.sum() < np.inf:
        raise PipelineError(f"`weights` must be {len(options)} numbers, none negative and not all 0, not {weights}.")
    return _select(choice(len(options), p=shares / shares.sum(), seed=seed), options)


def random_order(sample: Any, transforms: Sequence[Callable[[Any], Any]], *, seed: int | None = None) -> Any:
    """Apply every transform once, in an order of each sample's own. Each takes and gives a node or a dict."""
    if not transforms or not all(map(callable, transforms)):
        raise PipelineError("fn.random_order needs a list of functions, such as [fn.fog, fn.blur], not their results.")
    order = permutation(len(transforms), seed=seed)
    for turn in range(len(transforms)):
        sample = switch(order[turn], [transform(sample) for transform in transforms])
    return sample

"""A graph's outputs: a tuple of nodes, or a dict of them."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.core.errors import PipelineError
from feedline.graph.node import Node

Outputs = tuple[Node, ...] | dict[str, Node]


def as_sequence(outputs: Any) -> tuple[Any, ...]:
    return tuple(outputs) if isinstance(outputs, tuple | list) else (outputs,)


def checked_outputs(outputs: tuple[Any, ...]) -> Outputs:
    named = dict(outputs[0]) if len(outputs) == 1 and isinstance(outputs[0], Mapping) else None
    values: Any = outputs if named is None else tuple(named.values())
    if not values or not all(isinstance(value, Node) for value in values):
        raise PipelineError(f"A pipeline's outputs must be nodes, or one dict of them, not {outputs!r}.")
    return named or values


def arranged(outputs: Outputs, batches: Sequence[Any]) -> Any:
    return dict(zip(outputs, batches, strict=True)) if isinstance(outputs, dict) else tuple(batches)

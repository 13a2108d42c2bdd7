"""Arguments that are either a constant or a node."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import numpy as np

from feedline.core.errors import PipelineError
from feedline.graph.node import OPERATORS, Node, nodes_in

Numbers = Any
"""float64 with a row for each sample, or one for all."""
Value = TypeVar("Value")
PerSample = Annotated[Value | Any, "per sample"]
"""Callers pass a constant or a node. The operator's body gets `Numbers`."""


def per_sample(name: str, value: Any) -> Node | np.ndarray | None:
    if isinstance(value, list | tuple) and nodes_in(value):
        return OPERATORS["stack"](list(value))
    if isinstance(value, Node):
        if not value.spec.is_fixed or value.spec.dtype.kind == "U":
            raise PipelineError(f"`{name}` must be numbers of one shape for every sample, but is {value.spec}.")
        return value
    if value is None:
        return None
    constant = np.asarray(value, np.float64)
    if not constant.size or np.isnan(constant).any():
        raise PipelineError(f"`{name}` is not a number: {value!r}.")
    return constant[np.newaxis]


class Arguments:
    """The keyword arguments of a Warp or Tone function."""

    def __init__(self, function: Callable[..., Any], given: dict[str, Any]) -> None:
        self.values = {}
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is not parameter.KEYWORD_ONLY:
                continue
            value = given.get(name, parameter.default)
            if typing.get_origin(parameter.annotation) is Annotated:
                value = per_sample(name, value)
            elif nodes_in(value):
                raise PipelineError(f"`{name}` must be a constant, not a node.")
            self.values[name] = value
        self.nodes = {name: value for name, value in self.values.items() if isinstance(value, Node)}

    def resolve(self, batches: Callable[[Node], Any]) -> dict[str, Any]:
        return self.values | {name: batches(node).astype(np.float64) for name, node in self.nodes.items()}

    def unknown(self) -> dict[str, Any]:
        """With NaN for every node: whatever comes out as a number is then fixed by the graph."""
        return self.resolve(unknown_batch)


def unknown_batch(node: Node) -> np.ndarray:
    return np.full((1, *(length or 1 for length in node.spec.shape)), np.nan)


def by_channel(values: Numbers) -> np.ndarray:
    """With a row for each sample and a column for each channel, or one for all."""
    values = np.asarray(values)
    return values.reshape(len(values) if values.ndim else 1, -1)


def anywhere(flags: np.ndarray) -> np.ndarray:
    """For each sample, whether any of its flags is set."""
    return np.asarray(flags.reshape(len(flags), -1).any(axis=1))


def scalar(name: str, value: Numbers) -> np.ndarray:
    if value.size != len(value):
        raise PipelineError(f"`{name}` must be one number, not {value.size // len(value)}.")
    return value.reshape(-1)


def several(name: str, value: Numbers, count: int) -> np.ndarray:
    """As `count` rows, each with a column for each sample. One number stands for all `count`."""
    parts = value.reshape(len(value), -1).T
    if len(parts) not in (1, count):
        raise PipelineError(f"`{name}` must be one number or {count}, not {len(parts)}.")
    return parts if len(parts) == count else parts.repeat(count, axis=0)


def at_most_one(**arguments: Any) -> None:
    given = [name for name, value in arguments.items() if value is not None]
    if len(given) > 1:
        raise PipelineError(f"`{given[0]}` and `{given[1]}` cannot be given together.")


def one_of_these(name: str, value: Any, *choices: Any) -> None:
    if value not in choices:
        raise PipelineError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise PipelineError(f"`{name}` must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def real_number(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.integer | np.floating) or not np.isfinite(value):
        raise PipelineError(f"`{name}` must be a constant number, not {value!r}.")
    return float(value)


def own_seed(seed: int | None) -> int | None:
    """DALI writes "no seed" as -1."""
    return None if seed is None or seed == -1 else whole_number("seed", seed, 0)

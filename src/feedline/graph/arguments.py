"""Arguments that are either a constant or a node."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.graph.node import OPERATORS, Node, nodes_in

_LARGEST, _SMALLEST = 1e30, 1e-12  # so that float32 can compute with them

Numbers = Any
"""float64 with a row for each sample, or one for all."""
Value = TypeVar("Value")
PerSample = Annotated[Value | Any, "per sample"]
"""Callers pass a constant or a node. The operator's body gets `Numbers`."""


@dataclass(frozen=True)
class Limits:
    """Annotates a `PerSample` argument. One number then comes as a vector, with an entry for each sample."""

    lowest: float = -_LARGEST
    highest: float = _LARGEST
    count: int | None = 1
    """How many numbers it has, for all of which one may stand. None is any."""
    whole: bool = False

    def checked(self, name: str, values: Numbers) -> Numbers:
        rows = values.reshape(len(values), -1)
        fits = (rows >= self.lowest) & (rows <= self.highest)
        fits = fits & (rows == np.floor(rows)) if self.whole else fits
        if not fits.all():
            first = rows[np.arange(len(rows)), fits.argmin(axis=1)]
            refuse(~fits.all(axis=1), f"`{name}` must be {self}, not {{}}", first)
        return self.shaped(name, values)

    def shaped(self, name: str, values: Numbers) -> Numbers:
        if self.count is None:
            return by_channel(values)
        return scalar(name, values) if self.count == 1 else several(name, values, self.count).T

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        if self.highest < _LARGEST:
            return f"{kind} from {self.lowest:g} to {self.highest:g}"
        if self.lowest == _SMALLEST:
            return f"{kind} above 0"
        return f"{kind}, {self.lowest:g} or more" if self.lowest > -_LARGEST else "finite"


Real = Annotated[PerSample[float], Limits()]
Amount = Annotated[PerSample[float], Limits(0)]
Positive = Annotated[PerSample[float], Limits(_SMALLEST)]
Fraction = Annotated[PerSample[float], Limits(0, 1)]
Colour = Annotated[PerSample[float | Sequence[float]], Limits(count=None)]
"""One number, or one for each channel."""
OtherImage = Annotated[Any, "picture"]
"""Callers pass a node, or an array for all samples. The operator's body gets a `Picture`."""
ConstantOrNode = Annotated[Any, "either"]
"""The operator's body gets a constant as it is, and `Numbers` for a node."""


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


def unknown_batch(node: Node) -> np.ndarray:
    return np.full((1, *(length or 1 for length in node.spec.shape)), np.nan)


class Arguments:
    """The keyword arguments of a function that describes what is done to a picture."""

    def __init__(self, function: Callable[..., Any], given: dict[str, Any]) -> None:
        self._constants: dict[str, Any] = {}
        self._limits: dict[str, Limits] = {}
        self.nodes: dict[str, Node] = {}
        self.pictures: dict[str, Node] = {}
        for name, parameter in own_parameters(function).items():
            value, notes = given.get(name, parameter.default), notes_of(parameter)
            self._limits.update((name, note) for note in notes if isinstance(note, Limits))
            if "picture" in notes:
                if not isinstance(value, Node):
                    raise PipelineError(
                        f"`{name}` must be a node of images or one image as an array, not {type(value).__name__}."
                    )
                self.pictures[name] = value
            elif not varies(parameter, value):
                if nodes_in(value):
                    raise PipelineError(f"`{name}` must be a constant, not a node.")
                self._constants[name] = value
            elif "either" in notes and isinstance(value, Node) and value.spec.is_image:
                raise PipelineError(f"`{name}` is an image. Annotate that parameter with custom.OtherImage.")
            elif isinstance(value := per_sample(name, value), Node):
                self.nodes[name] = value
            else:
                self._constants[name] = value if value is None else self._checked(name, value)

    def _checked(self, name: str, values: Numbers) -> Numbers:
        return self._limits[name].checked(name, values) if name in self._limits else values

    def resolve(self, batches: Callable[[Node], Any], pictures: Callable[[Node], Any]) -> dict[str, Any]:
        numbers = {name: self._checked(name, batches(node).astype(np.float64)) for name, node in self.nodes.items()}
        return self._constants | numbers | {name: pictures(node) for name, node in self.pictures.items()}

    def unknown(self, pictures: Callable[[Node], Any] = unknown_batch) -> dict[str, Any]:
        """With NaN for every node: whatever comes out as a number is then fixed by the graph."""
        numbers = {name: unknown_batch(node) for name, node in self.nodes.items()}
        numbers |= {name: self._limits[name].shaped(name, numbers[name]) for name in numbers.keys() & self._limits}
        return self._constants | numbers | {name: pictures(node) for name, node in self.pictures.items()}


def own_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters
    return {name: part for name, part in parameters.items() if part.kind is part.KEYWORD_ONLY}


def notes_of(parameter: inspect.Parameter) -> tuple[Any, ...]:
    return getattr(parameter.annotation, "__metadata__", ())


def varies(parameter: inspect.Parameter, value: Any) -> bool:
    """Whether this value comes to the operator's body with a row for each sample."""
    notes = notes_of(parameter)
    return "per sample" in notes or "picture" in notes or ("either" in notes and bool(nodes_in(value)))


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

"""Random numbers for each sample. With a `seed` of its own, an operator's draws ignore the pipeline's."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.dtypes import convert, is_float
from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.fn.arithmetic import aligned, spec_of
from feedline.fn.axes import require_node
from feedline.graph.arguments import Limits, PerSample, anywhere, at_most_one, per_sample, several, whole_number
from feedline.graph.node import Node
from feedline.graph.params import drawn
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator
from feedline.types import FLOAT, INT32, DTypeLike, numpy_dtype

ShapeLike = int | Sequence[int] | None
_WEIGHTS, _CHANCES, _SPREADS = Limits(1e-20, 1e20, count=None), Limits(0, 1, count=None), Limits(0, count=None)


def _shape(shape: ShapeLike, like: Node | None = None) -> tuple[int, ...]:
    at_most_one(shape=shape, shape_like=like)
    if like is not None:
        require_node(like)
    if like is not None and not like.spec.is_fixed:
        raise PipelineError(f"can take its shape only from a value whose shape is fixed, not from {like.spec}.")
    lengths: Any = like.spec.shape if like is not None else () if shape is None else shape
    return tuple(whole_number("shape", length, 1) for length in ([lengths] if np.ndim(lengths) == 0 else lengths))


def _random(
    function: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: np.dtype, seed: int | None, **given: Any
) -> Node:
    operands = [per_sample(name, value) for name, value in given.items()]
    if not any(isinstance(operand, Node) for operand in operands):
        function(Draws.rehearsal(), *operands)  # so that wrong constants fail at the user's line
    constants = [operand[0] if isinstance(operand, np.ndarray) else operand for operand in operands]
    return drawn(Spec(dtype, shape), lambda *arguments: convert(function(*arguments), dtype), seed, *constants)


def _check_fits(name: str, value: Any, shape: tuple[int, ...]) -> None:
    own: Any = operand.spec.shape if isinstance(operand := per_sample(name, value), Node) else np.shape(value)
    fits = len(own) <= len(shape) and all(
        length in (1, whole) for length, whole in zip(own[::-1], shape[::-1], strict=False)
    )
    if not fits and set(own) != {1}:
        raise PipelineError(f"`{name}` has the shape {own}, which does not go with `shape` {shape}.")


def _each_sample(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Ready to broadcast against a batch of this shape."""
    return (
        values.reshape(len(values), *[1] * len(shape))
        if values.size == len(values)
        else aligned([values, np.empty((0, *shape))])[0]
    )


@operator
def uniform(
    shape_like: Node | None = None,
    *,
    range: PerSample[Sequence[float]] = None,
    values: PerSample[Sequence[float]] = None,
    shape: ShapeLike = None,
    dtype: DTypeLike = FLOAT,
    seed: int | None = None,
) -> Node:
    """From `range` (default -1 to 1, the end excluded), or one of `values`."""
    at_most_one(range=range, values=values)
    extents, wanted = _shape(shape, shape_like), numpy_dtype(dtype)

    def within(draws: Draws, bounds: np.ndarray) -> np.ndarray:
        low, high = several("range", bounds.astype(np.float64), 2)
        refuse(
            ~(low <= high) | np.isinf(low) | np.isinf(high) | (bounds.size == len(bounds)),
            "`range` must be two numbers, lowest first, not {} and {}",
            low,
            high,
        )
        low, high = _each_sample(low, extents), _each_sample(high, extents)
        numbers = low + (high - low) * draws.uniform(*extents)
        if not is_float(wanted):
            return numbers
        last = np.nextafter(high.astype(wanted), low.astype(wanted))  # rounding may reach the end
        return np.minimum(numbers.astype(wanted), last)

    def among(draws: Draws, options: np.ndarray) -> np.ndarray:
        options = options.reshape(len(options), -1)
        picks = (draws.uniform(*extents) * options.shape[1]).astype(np.int64)
        return options[_each_sample(np.arange(len(options)), extents), picks]

    if values is not None:
        return _random(among, extents, wanted, seed, values=values)
    return _random(within, extents, wanted, seed, range=(-1, 1) if range is None else range)


@operator
def normal(
    shape_like: Node | None = None,
    *,
    mean: PerSample[float] = 0,
    stddev: Annotated[PerSample[float], _SPREADS] = 1,
    shape: ShapeLike = None,
    dtype: DTypeLike = FLOAT,
    seed: int | None = None,
) -> Node:
    """From a normal distribution."""
    extents = _shape(shape, shape_like)
    _check_fits("mean", mean, extents)
    _check_fits("stddev", stddev, extents)

    def draw(draws: Draws, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
        _SPREADS.checked("stddev", spread.astype(np.float64))
        return _each_sample(centre, extents) + _each_sample(spread, extents) * draws.normal(*extents)

    return _random(draw, extents, numpy_dtype(dtype), seed, mean=mean, stddev=stddev)


@operator
def coin_flip(
    shape_like: Node | None = None,
    *,
    probability: Annotated[PerSample[float], _CHANCES] = 0.5,
    shape: ShapeLike = None,
    dtype: DTypeLike = INT32,
    seed: int | None = None,
) -> Node:
    """1 with this probability, and otherwise 0."""
    extents = _shape(shape, shape_like)
    _check_fits("probability", probability, extents)

    def draw(draws: Draws, chance: np.ndarray) -> np.ndarray:
        _CHANCES.checked("probability", chance.astype(np.float64))
        return draws.uniform(*extents) < _each_sample(chance, extents)

    return _random(draw, extents, numpy_dtype(dtype), seed, probability=probability)


@operator
def choice(
    a: PerSample[int | Sequence[float]],
    shape_like: Node | None = None,
    *,
    p: Any = None,
    shape: ShapeLike = None,
    seed: int | None = None,
) -> Node:
    """One of the elements of `a`, or a whole number below it, with probabilities `p`."""
    extents, given = _shape(shape, shape_like), spec_of(a)
    if not given.is_fixed or (given.shape == () and given.dtype.kind not in "iu"):
        raise PipelineError(f"needs a whole number, or elements of one shape, not {given}.")

    def draw(draws: Draws, options: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        counts = options if options.ndim == 1 else np.array([options.shape[1]])
        refuse(counts < 1, "there is nothing to choose from")
        units = draws.uniform(*extents)
        if weights is None:
            picks = (units * _each_sample(counts, extents)).astype(np.int64)
        else:
            totals = np.cumsum(weights.reshape(len(weights), -1), axis=1, dtype=np.float64)
            wrong = (counts != totals.shape[1]) | ~(np.abs(totals[:, -1] - 1) <= 1e-4) | anywhere(weights < 0)
            refuse(wrong, "`p` must be {} probabilities that sum to 1", counts)
            edges = (totals / totals[:, -1:]).reshape(len(totals), *[1] * len(extents), -1)
            picks = (units[..., np.newaxis] >= edges).sum(axis=-1)
        return (picks if options.ndim == 1 else options[_each_sample(np.arange(len(options)), extents), picks]).astype(
            given.dtype
        )

    chances = per_sample("p", p)
    operands = [a] if chances is None else [a, chances if isinstance(chances, Node) else p]
    if not any(isinstance(operand, Node) for operand in operands):
        draw(Draws.rehearsal(), *(np.asarray(operand)[np.newaxis] for operand in operands))
    return drawn(Spec(given.dtype, (*extents, *given.shape[1:])), draw, seed, *operands)


@operator
def beta(
    shape_like: Node | None = None,
    *,
    alpha: Annotated[PerSample[float], _WEIGHTS] = 1,
    beta: Annotated[PerSample[float], _WEIGHTS] = 1,
    shape: ShapeLike = None,
    dtype: DTypeLike = FLOAT,
    seed: int | None = None,
) -> Node:
    """From a beta distribution, between 0 and 1."""
    extents = _shape(shape, shape_like)
    _check_fits("alpha", alpha, extents)
    _check_fits("beta", beta, extents)

    def draw(draws: Draws, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        _WEIGHTS.checked("alpha", first.astype(np.float64))
        _WEIGHTS.checked("beta", second.astype(np.float64))
        return draws.beta(_each_sample(first, extents), _each_sample(second, extents), *extents)

    return _random(draw, extents, numpy_dtype(dtype), seed, alpha=alpha, beta=beta)


@operator
def permutation(n: int, *, seed: int | None = None) -> Node:
    """The whole numbers below `n`, in a random order."""
    count = whole_number("n", n, 1)
    return _random(lambda draws: draws.uniform(count).argsort(axis=1), (count,), numpy_dtype(INT32), seed)

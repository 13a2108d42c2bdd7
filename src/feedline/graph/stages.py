"""What operators that are more than a warp or a tone describe. Each stage makes a whole picture from the one before.

A stage's `where` says which samples it applies to; None is all of them. The rest pass it by.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from feedline.formulas.pixels import Format
from feedline.formulas.programs import Program, trace
from feedline.formulas.sampling import Border, resampled
from feedline.graph.arguments import Numbers
from feedline.graph.spec import Spec
from feedline.types import INTERP_NN, InterpType

FORMULA_TYPES = frozenset({"uint8", "int8", "uint16", "int16", "float32"})
_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Size(NamedTuple):
    height: Numbers
    width: Numbers


def format_of(spec: Spec) -> Format:
    channels = spec.picture_shape()[2]
    assert channels is not None
    return Format(spec.dtype, channels, spec.picture_layout == "CHW" and channels > 1, spec.white, spec.is_normalised)


class Picture(NamedTuple):
    """A batch of images. Sizes are NaN for what the graph does not fix, while it is being defined."""

    height: Numbers
    width: Numbers
    form: Format
    batch: Any = None
    """Only an image that is an argument has its pixels yet."""
    samples: np.ndarray | None = None
    """Which of the batch each sample stands for, if not itself."""

    @property
    def size(self) -> Size:
        return Size(self.height, self.width)

    def of(self, samples: np.ndarray) -> "Picture":
        own = samples if self.samples is None else self.samples[samples]
        return Picture(self.height[samples], self.width[samples], self.form, self.batch, own)


def _identity(value: Any) -> Any:
    """With its type, since 2 and 2.0, or a tuple and an array, make different programs."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    parts = list(value.items()) if isinstance(value, Mapping) else value
    return type(value), tuple(map(_identity, parts)) if isinstance(parts, list | tuple) else value


class _Constants(tuple[tuple[str, Any], ...]):
    """Pairs that can key a cache although they hold lists or arrays."""

    def __hash__(self) -> int:
        return hash(self.identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constants) and self.identity == other.identity

    @functools.cached_property
    def identity(self) -> tuple[Any, ...]:
        return tuple((name, _identity(value)) for name, value in self)


class Formula(NamedTuple):
    """`function(image: Pixels, **arguments)` gives the output pixel."""

    function: Callable[..., Any]
    numbers: Mapping[str, Numbers | Picture] = _NOTHING
    """Arguments that may differ between samples. A change in these compiles nothing."""
    constants: Mapping[str, Any] = _NOTHING
    border: Border = "replicate"
    fill: Numbers = 0.0
    size: Size | None = None
    dtype: np.dtype | None = None
    where: np.ndarray | None = None
    is_noise: bool = False
    """Whether each frame of a clip has random numbers of its own."""

    def program(self, source: Format, planar: bool | None = None) -> Program:
        others = {name: value.form for name, value in self.numbers.items() if isinstance(value, Picture)}
        counts = {name: np.size(value[0]) for name, value in self.numbers.items() if name not in others}
        target = source._replace(dtype=self.dtype or source.dtype, planar=source.planar if planar is None else planar)
        constants = _Constants(self.constants.items()) if self.constants else ()
        return trace(self.function, source, target, tuple(counts.items()), tuple(others.items()), constants)


class Map(NamedTuple):
    """`function(image: Pixels, x, y, **arguments)` gives the point of the input that an output point shows."""

    function: Callable[..., Any]
    numbers: Mapping[str, Numbers | Picture] = _NOTHING
    constants: Mapping[str, Any] = _NOTHING
    interp_type: InterpType = INTERP_NN
    border: Border = "constant"
    fill: Numbers = 0.0
    size: Size | None = None
    matrix: Numbers | None = None
    """If it is a projection, the same as a 3×3 matrix, by which boxes and keypoints can follow."""
    where: np.ndarray | None = None

    def as_formula(self) -> Formula:
        function = resampled(self.function, self.interp_type, self.border)
        return Formula(function, self.numbers, self.constants, self.border, self.fill, self.size, where=self.where)


class Lookup(NamedTuple):
    """Of uint8 pixels."""

    tables: np.ndarray
    """A row of 256 for each sample, or one for all."""
    where: np.ndarray | None = None


class Equalise(NamedTuple):
    """Of uint8 pixels: each channel is looked up in a table made from its histogram."""

    where: np.ndarray | None = None


class Recompress(NamedTuple):
    """Of uint8 pixels: what saving as a JPEG and loading again does."""

    quality: Numbers
    where: np.ndarray | None = None


class Patch(NamedTuple):
    """A rectangle, which is clipped to the image, and what it is to show: a colour, or part of a picture."""

    top: Numbers
    left: Numbers
    height: Numbers
    width: Numbers
    shows: Numbers | Picture
    from_top: Numbers = 0
    from_left: Numbers = 0


class Paste(NamedTuple):
    patches: Sequence[Patch]
    where: np.ndarray | None = None


class Shuffled(NamedTuple):
    """Stages that keep a picture's size and type, in an order of each sample's own."""

    stages: Sequence["Stage"]
    order: np.ndarray
    where: np.ndarray | None = None


Stage = Formula | Map | Lookup | Equalise | Recompress | Paste | Shuffled


def only(stage: Stage, chosen: np.ndarray | None) -> Stage:
    return stage if chosen is None else stage._replace(where=chosen if stage.where is None else stage.where & chosen)


def size_after(stage: Stage, size: Size) -> Size:
    if not isinstance(stage, Formula | Map) or stage.size is None:
        return size
    chosen = np.ones(len(size.height), np.bool_) if stage.where is None else stage.where
    return Size(*(np.where(chosen, new, old) for new, old in zip(stage.size, size, strict=True)))


def for_each_kind(keys: np.ndarray, make: Callable[..., Stage]) -> list[Stage]:
    """A stage `make(*key)` for each distinct row of whole numbers, for what must be constant within one."""
    keys = np.nan_to_num(keys)  # while the graph is defined, 0 stands for them all
    kinds = dict.fromkeys(map(tuple, keys.astype(np.int64).tolist()))
    return [only(make(*key), (keys == key).all(axis=1) if len(kinds) > 1 else None) for key in kinds]

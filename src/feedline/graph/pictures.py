"""The families that fuse into a picture pass. Their functions describe a change; the back end makes it."""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.graph.arguments import (
    Arguments,
    Numbers,
    anywhere,
    by_channel,
    own_seed,
    per_sample,
    scalar,
    unknown_batch,
)
from feedline.graph.node import CUSTOM, Node, Op, checked_node
from feedline.graph.params import RandomOp, each
from feedline.graph.spec import Span, Spec, in_layout
from feedline.graph.stages import Size
from feedline.types import INTERP_NN, InterpType


class Axis(NamedTuple):
    """One axis of an output: its coordinate x shows the input's `shift + scale * x`. Pixel i covers [i, i + 1)."""

    length: Numbers
    shift: Numbers = 0.0
    scale: Numbers = 1.0


class Filter(NamedTuple):
    shrinking: InterpType
    growing: InterpType
    antialias: bool


class Warp(NamedTuple):
    rows: Axis
    columns: Axis
    filter: Filter | None = None
    """Without one, pixels are only moved: shifts are whole and scales are 1 or -1."""
    fill: Numbers | None = None
    """For each channel, what shows outside the input. Without one, a sample that would need it is an error."""
    channels: int | None = None
    """Append channels of fill, up to this many."""


class Tone(NamedTuple):
    """Each channel becomes `gain * value + bias`, rounded and saturated to `dtype`."""

    dtype: np.dtype
    gain: Numbers = 1.0
    bias: Numbers = 0.0
    matrix: Numbers | None = None
    """Instead of those: for each of three channels, its share of each of the three, and a constant."""
    keeps_range: bool = False
    """Whether white is still the level that it was."""

    def applied_to(self, span: Span | None) -> Span | None:
        """A gain that the graph does not fix leaves it unknown. Such a bias counts as none."""
        if span is None or self.keeps_range:
            return span
        with np.errstate(invalid="ignore"):
            ends = [end * by_channel(self.gain) + np.nan_to_num(by_channel(self.bias)) for end in span]
        return (float(np.min(ends)), float(np.max(ends))) if np.isfinite(ends).all() else None

    def only(self, chosen: np.ndarray | None) -> "Tone":
        """For these samples; the rest change only their type."""
        if chosen is None:
            return self
        if self.matrix is not None:
            return self._replace(matrix=np.where(chosen[:, np.newaxis, np.newaxis], self.matrix, np.eye(3, 4)))
        rows = chosen[:, np.newaxis]
        return self._replace(
            gain=np.where(rows, by_channel(self.gain), 1), bias=np.where(rows, by_channel(self.bias), 0)
        )


def picture_shape(images: Any) -> tuple[int | None, int | None, int | None]:
    return checked_node(images).spec.picture_shape()


def check_channels(name: str, values: Numbers, channels: int | None) -> None:
    """Of what a rehearsal, which has one sample, gave."""
    if np.ndim(values) and len(values) != 1:
        raise PipelineError(f"its {name} are an array, which has a row for each sample. Give channels as a tuple.")
    count = np.shape(values)[-1] if np.ndim(values) > 1 else 1
    if channels is not None and count not in (1, channels):
        raise PipelineError(f"has {count} {name} for an image of {channels} channel(s).")


def _probabilities(values: Numbers) -> np.ndarray:
    chance = scalar("p", values).astype(np.float64)
    refuse(~((chance >= 0) & (chance <= 1)), "`p` must be a probability, not {}", chance)
    return chance


def chance_of(p: Any) -> Node | np.ndarray | None:
    chance = per_sample("p", p)
    if isinstance(chance, Node):
        scalar("p", unknown_batch(chance))
        return each(Spec(np.dtype(np.float64)), _probabilities, chance)
    return None if chance is None else _probabilities(chance)


class PictureOp(RandomOp):
    """An operation whose function describes what is to be done to the picture that is its first input."""

    makes_pixels = True
    moves = False
    """Whether annotations have to follow it."""
    is_projective = True
    """Whether a matrix says how."""
    placement: Node | None = None
    """If annotations follow it, the node that has its description."""
    follows = False
    """Whether that is another picture's."""
    gates: tuple[Node, ...] = ()
    """It applies only to the samples for which all these hold."""

    def _take(self, function: Callable[..., Any], given: dict[str, Any]) -> None:
        self.function, self.arguments = function, Arguments(function, given)
        self.chance = chance_of(given.get("p"))
        self._takes_draws = "draws" in inspect.signature(function).parameters
        self.is_random, self.seed = self._takes_draws or self.chance is not None, own_seed(given.get("seed"))

    def _start(self, images: Node, spec: Spec) -> None:
        Op.__init__(
            self, [images, self.chance, *self.arguments.nodes.values(), *self.arguments.pictures.values()], spec
        )

    def _call(self, subject: Any, draws: Draws, arguments: dict[str, Any]) -> Any:
        return self.function(subject, draws, **arguments) if self._takes_draws else self.function(subject, **arguments)

    def describe(self, size: Size, draws: Draws, arguments: dict[str, Any]) -> tuple[Any, ...]:
        raise NotImplementedError

    @staticmethod
    def _unknown_size(spec: Spec) -> Size:
        return Size(*(np.array([extent], np.float64) for extent in spec.picture_shape()[:2]))  # None becomes NaN

    def _fixed_size(self, size: Size, before: Spec) -> list[int | None]:
        lengths = [np.asarray(length).item() for length in size]
        for value in lengths:
            if value < 1 or np.isinf(value):
                raise PipelineError(f"would make an image with a side of {value:g} pixels.")
        return [
            None if np.isnan(value) or (self.chance is not None and value != old) else int(value)
            for value, old in zip(lengths, before.picture_shape(), strict=False)
        ]

    def _own_fill(self, fill: Numbers, spec: Spec) -> Numbers:
        return np.array([spec.mask_fill or 0.0]) if self.follows or (spec.is_mask and not np.any(fill)) else fill

    def followed_by(self, picture: Node, placement: Node) -> Any:
        """The same moves, of a mask or of another image."""
        follower, (height, width, _) = copy.copy(self), self.outputs[0].spec.picture_shape()
        shape = in_layout(picture.spec.picture_layout, height, width, picture.spec.picture_shape()[2])
        Op.__init__(follower, [picture, placement], dataclasses.replace(picture.spec, shape=shape))
        follower.follows, follower.is_random, follower.placement = True, False, placement
        return follower

    def gated(self, picture: Node, gate: Node, spec: Spec) -> Node:
        """The same, with the same draws, of another picture and only where `gate` holds."""
        twin = copy.copy(self)
        Op.__init__(twin, [picture, *self.inputs[1:], gate], spec)
        twin.call, twin.serial, twin.device, twin.gates = self.call, self.serial, self.device, (*self.gates, gate)
        return twin.outputs[0]


class WarpOp(PictureOp):
    moves = True

    def __init__(self, function: Callable[..., Any], images: Node, given: dict[str, Any]) -> None:
        channels = picture_shape(images)[2]
        self._take(function, given)
        warps = self.describe(self._unknown_size(images.spec), Draws.rehearsal(), self.arguments.unknown())
        filters = [warp.filter for warp in warps if warp.filter is not None]
        self.resamples, self.fills = bool(filters), any(warp.fill is not None for warp in warps)
        self.adds_channels = warps[-1].channels not in (None, channels)
        self.interpolates = any(kinds[:2] != (INTERP_NN, INTERP_NN) for kinds in filters)
        self._check_type(images.spec)
        for warp in warps:
            check_channels("fill values", warp.fill, warp.channels or channels)
        lengths = self._fixed_size(Size(warps[-1].rows.length, warps[-1].columns.length), images.spec)
        layout = images.spec.picture_layout
        shape = in_layout(layout, *lengths, warps[-1].channels or channels)
        self._start(images, dataclasses.replace(images.spec, shape=shape, layout=layout))

    def _check_type(self, spec: Spec) -> None:
        if self.interpolates and not (spec.is_pixels or spec.is_mask):
            raise PipelineError(f"cannot interpolate {spec.dtype}. Cast it to FLOAT first, or use INTERP_NN.")

    def followed_by(self, picture: Node, placement: Node) -> Any:
        self._check_type(picture.spec)
        follower = super().followed_by(picture, placement)
        follower.adds_channels = False
        return follower

    def adapted(self, warp: Warp) -> Warp:
        """A mask is sampled, never blended, and has a fill of its own."""
        spec = self.inputs[0].spec
        if spec.is_mask and warp.filter is not None:
            warp = warp._replace(filter=Filter(INTERP_NN, INTERP_NN, False))
        if warp.fill is not None and (fill := self._own_fill(warp.fill, spec)) is not warp.fill:
            warp = warp._replace(fill=fill, channels=None)
        return warp

    def describe(self, size: Size, draws: Draws, arguments: dict[str, Any]) -> tuple[Warp, ...]:
        for name in () if draws.is_rehearsal else self.arguments.nodes:
            refuse(anywhere(np.isnan(arguments[name])), f"`{name}` is not a number")
        result = self._call(size, draws, arguments)
        return (result,) if isinstance(result, Warp) else result


class ToneOp(PictureOp):
    _constant: Tone | None = None
    """If every batch has the same. A user's function is called for each all the same, since it may have state."""

    def __init__(self, function: Callable[..., Tone], images: Node, given: dict[str, Any]) -> None:
        channels, self._source = picture_shape(images)[2], images.spec
        self._take(function, given)
        self._takes_spec = "image" in inspect.signature(function).parameters
        (tone,) = self.describe(self._unknown_size(images.spec), Draws.rehearsal(), self.arguments.unknown())
        for values in (tone.gain, tone.bias):
            check_channels("values", values, channels)
        self.mixes_channels = tone.matrix is not None
        if self.mixes_channels and (channels != 3 or not images.spec.is_pixels):
            raise PipelineError(f"needs an image of three channels, not {images.spec}.")
        levels = images.spec.levels and (tone.keeps_range or bool(np.all(tone.gain == 1) and np.all(tone.bias == 0)))
        span, layout = tone.applied_to(images.spec.known_span), images.spec.picture_layout
        self._start(images, dataclasses.replace(images.spec, dtype=tone.dtype, layout=layout, levels=levels, span=span))
        if not (self.arguments.nodes or self._takes_draws or self.call.name.startswith(CUSTOM)):
            self._constant = tone

    def describe(self, size: Size, draws: Draws, arguments: dict[str, Any]) -> tuple[Tone]:
        if self._constant is not None:
            return (self._constant,)
        return (self._call(self._source, draws, arguments) if self._takes_spec else self.function(**arguments),)


class LayoutOp(Op):
    makes_pixels = True

    def __init__(self, images: Node, layout: str) -> None:
        shape = in_layout(layout, *images.spec.picture_shape())
        super().__init__([images], dataclasses.replace(images.spec, shape=shape, layout=layout))


def warped(function: Callable[..., Any], images: Node, **arguments: Any) -> Node:
    """Apply a function of (`Size`, optionally `draws`, keyword arguments) to a `Warp`, or to several in turn.

    It is first called with NaN for all that the graph does not fix, and must let NaN through to the sizes that depend
    on it. `p` and `seed` are taken besides its own arguments.
    """
    return WarpOp(function, images, arguments).outputs[0]


def toned(function: Callable[..., Tone], images: Node, **arguments: Any) -> Node:
    return ToneOp(function, images, arguments).outputs[0]

"""The families that fuse into a picture pass. Their functions describe a change; the back end makes it."""

import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.graph.arguments import Arguments, Numbers, own_seed, per_sample, scalar, unknown_batch
from feedline.graph.node import Node, Op
from feedline.graph.params import RandomOp, each
from feedline.graph.spec import Spec, in_layout
from feedline.types import INTERP_NN, InterpType


class Size(NamedTuple):
    height: Numbers
    width: Numbers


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


def _picture_shape(images: Any) -> tuple[int | None, int | None, int | None]:
    if not isinstance(images, Node):
        raise PipelineError(f"needs a node as its input, not {type(images).__name__}.")
    return images.spec.picture_shape()


def _check_channels(name: str, values: Numbers, channels: int | None) -> None:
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


class WarpOp(RandomOp):
    placement: Node | None = None
    """If annotations follow it, the node that has its warps."""
    follows = False
    """Whether those are another picture's."""

    def __init__(self, function: Callable[..., Any], images: Node, given: dict[str, Any]) -> None:
        height, width, channels = _picture_shape(images)
        self.function, self.arguments = function, Arguments(function, given)
        self.chance = chance_of(given.get("p"))
        self.takes_draws = "draws" in inspect.signature(function).parameters
        self.is_random, self.seed = self.takes_draws or self.chance is not None, own_seed(given.get("seed"))
        unknown = Size(*(np.array([extent], np.float64) for extent in (height, width)))  # None becomes NaN
        warps = self.warps(unknown, Draws.rehearsal(), self.arguments.unknown())
        filters = [warp.filter for warp in warps if warp.filter is not None]
        self.resamples, self.fills = bool(filters), any(warp.fill is not None for warp in warps)
        self.adds_channels = warps[-1].channels not in (None, channels)
        self.interpolates = any(kinds[:2] != (INTERP_NN, INTERP_NN) for kinds in filters)
        self._check_type(images.spec)
        for warp in warps:
            _check_channels("fill values", warp.fill, warp.channels or channels)
        lengths = (self._fixed(warps[-1].rows.length, height), self._fixed(warps[-1].columns.length, width))
        layout = images.spec.picture_layout
        spec = dataclasses.replace(
            images.spec, shape=in_layout(layout, *lengths, warps[-1].channels or channels), layout=layout
        )
        super().__init__([images, self.chance, *self.arguments.nodes.values()], spec)

    def _check_type(self, spec: Spec) -> None:
        if self.interpolates and not (spec.is_pixels or spec.is_mask):
            raise PipelineError(f"cannot interpolate {spec.dtype}. Cast it to FLOAT first, or use INTERP_NN.")

    def followed_by(self, picture: Node, placement: Node) -> "WarpOp":
        """The same warps, of a mask or of another image."""
        self._check_type(picture.spec)
        follower, (height, width, _) = copy.copy(self), self.outputs[0].spec.picture_shape()
        shape = in_layout(picture.spec.picture_layout, height, width, picture.spec.picture_shape()[2])
        Op.__init__(follower, [picture, placement], dataclasses.replace(picture.spec, shape=shape))
        follower.follows, follower.adds_channels = True, False
        return follower

    def adapted(self, warp: Warp) -> Warp:
        """A mask is sampled, never blended, and has a fill of its own."""
        spec = self.inputs[0].spec
        if spec.is_mask and warp.filter is not None:
            warp = warp._replace(filter=Filter(INTERP_NN, INTERP_NN, False))
        if warp.fill is not None and (self.follows or (spec.is_mask and not np.any(warp.fill))):
            warp = warp._replace(fill=np.array([spec.mask_fill or 0.0]), channels=None)
        return warp

    def _fixed(self, length: Numbers, before: int | None) -> int | None:
        value = np.asarray(length).item()
        if value < 1 or np.isinf(value):
            raise PipelineError(f"would make an image with a side of {value:g} pixels.")
        return None if np.isnan(value) or (self.chance is not None and value != before) else int(value)

    def warps(self, size: Size, draws: Draws, arguments: dict[str, Any]) -> tuple[Warp, ...]:
        result = self.function(size, draws, **arguments) if self.takes_draws else self.function(size, **arguments)
        return (result,) if isinstance(result, Warp) else result


class ToneOp(Op):
    def __init__(self, function: Callable[..., Tone], images: Node, given: dict[str, Any]) -> None:
        channels = _picture_shape(images)[2]
        self.function, self.arguments = function, Arguments(function, given)
        tone = function(**self.arguments.unknown())
        for values in (tone.gain, tone.bias):
            _check_channels("values", values, channels)
        self.mixes_channels = tone.matrix is not None
        if self.mixes_channels and (channels != 3 or not images.spec.is_pixels):
            raise PipelineError(f"needs an image of three channels, not {images.spec}.")
        levels = images.spec.levels and bool(np.all(tone.gain == 1) and np.all(tone.bias == 0))
        spec = dataclasses.replace(images.spec, dtype=tone.dtype, layout=images.spec.picture_layout, levels=levels)
        super().__init__([images, *self.arguments.nodes.values()], spec)


class LayoutOp(Op):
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

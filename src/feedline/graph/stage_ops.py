"""The operation whose function describes stages."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.core.dtypes import PIXEL_TYPES
from feedline.core.errors import PipelineError
from feedline.core.random import Draws
from feedline.formulas.pixels import Format
from feedline.graph.arguments import notes_of, own_parameters
from feedline.graph.node import Node
from feedline.graph.params import each
from feedline.graph.pictures import PictureOp, Tone, WarpOp, check_channels, picture_shape, toned
from feedline.graph.spec import Spec, in_layout
from feedline.graph.stages import (
    FORMULA_TYPES,
    Equalise,
    Formula,
    Lookup,
    Map,
    Paste,
    Picture,
    Recompress,
    Shuffled,
    Size,
    Stage,
    format_of,
    size_after,
)
from feedline.types import INTERP_NN, DTypeLike, numpy_dtype


def _check_known_channels(spec: Spec) -> None:
    if spec.picture_shape()[2] is None:
        raise PipelineError("needs a known number of channels. Decode to RGB, BGR or GRAY.")


def _check_type(stage: Stage, form: Format) -> None:
    only_moves = isinstance(stage, Paste) or (isinstance(stage, Map) and stage.interp_type is INTERP_NN)
    if isinstance(stage, Lookup | Equalise | Recompress) and form.dtype != np.uint8:
        raise PipelineError(f"needs uint8 pixels, not {form.dtype}.")
    cannot_be_carried = isinstance(stage, Map) and form.planar and form.dtype.itemsize > 4
    if form.dtype.name not in FORMULA_TYPES and (cannot_be_carried or not only_moves):
        raise PipelineError(f"cannot compute with {form.dtype}. Cast it to FLOAT first.")


class StageOp(PictureOp):
    def __init__(self, function: Callable[..., Any], images: Node, given: dict[str, Any]) -> None:
        picture_shape(images)
        self._take(function, given)
        for picture in (images, *self.arguments.pictures.values()):
            _check_known_channels(picture.spec)
        self._source = images.spec
        size, before = self._unknown_size(images.spec), format_of(images.spec)
        stages = self.describe(size, Draws.rehearsal(), self.arguments.unknown(self._unknown_picture))
        form, self._maps = before, [stage for stage in stages if isinstance(stage, Map)]
        self.moves, self.is_projective = bool(self._maps), all(stage.matrix is not None for stage in self._maps)
        if images.spec.is_mask and not all(isinstance(stage, Map | Paste | Lookup) for stage in stages):
            raise PipelineError("needs an image, not a mask.")
        for stage in self.adapted(stages):
            form, size = self._rehearse(stage, form), size_after(stage._replace(where=None), size)
        if self.chance is not None and form[:2] != before[:2]:
            raise PipelineError("cannot take `p` when it changes the type or the number of channels.")
        layout = "HWC" if images.spec.picture_layout == "HW" and form.channels > 1 else images.spec.picture_layout
        shape = in_layout(layout, *self._fixed_size(size, images.spec), form.channels)
        self._start(images, dataclasses.replace(images.spec, dtype=form.dtype, shape=shape, layout=layout))

    def _unknown_picture(self, node: Node) -> Picture:
        return Picture(*self._unknown_size(node.spec), format_of(node.spec))

    def _rehearse(self, stage: Stage, form: Format) -> Format:
        _check_type(stage, form)
        for part in stage.stages if isinstance(stage, Shuffled) else ():
            self._rehearse(part, form)
        for patch in stage.patches if isinstance(stage, Paste) else ():
            if not isinstance(patch.shows, Picture):
                check_channels("fill values", patch.shows, form.channels)
        if isinstance(stage, Formula | Map):
            check_channels("fill values", stage.fill, form.channels)
            program = (stage.as_formula() if isinstance(stage, Map) else stage).program(form)
            self.is_random |= program.is_random
            return program.result
        return form._replace(dtype=stage.tables.dtype) if isinstance(stage, Lookup) else form

    def describe(self, size: Size, draws: Draws, arguments: dict[str, Any]) -> tuple[Stage, ...]:
        result = self._call(Picture(*size, format_of(self._source)), draws, arguments)
        return tuple(result) if isinstance(result, list) else (result,)

    def followed_by(self, picture: Node, placement: Node) -> Any:
        _check_known_channels(picture.spec)
        follower = super().followed_by(picture, placement)
        follower._source = picture.spec
        for stage in follower.adapted(self._maps):
            _check_type(stage, format_of(picture.spec))
        return follower

    def adapted(self, stages: Any) -> list[Stage]:
        """A mask is sampled, never blended, and has a fill of its own. What follows an image takes only its maps."""
        spec = self._source
        adapted: list[Stage] = []
        for stage in stages:
            if isinstance(stage, Map):
                stage = stage._replace(interp_type=INTERP_NN) if spec.is_mask else stage
                adapted.append(stage._replace(fill=self._own_fill(stage.fill, spec)))
            elif not self.follows:
                adapted.append(stage)
        return adapted


def unchanged(*, dtype: np.dtype) -> Tone:
    return Tone(dtype)


def retyped(
    make: Callable[..., Node],
    function: Callable[..., Any],
    images: Node,
    dtype: DTypeLike | None = None,
    **arguments: Any,
) -> Node:
    """Geometry with an output type. It works in the wider one; a resize in the input's, to fuse with the decoder."""
    moved, own = make(function, images, **arguments), images.spec.dtype
    if dtype is None or (wanted := numpy_dtype(dtype)) == own:
        return moved
    if not images.spec.is_pixels or wanted.name not in PIXEL_TYPES:
        raise PipelineError(f"cannot make {wanted} of {own}. Follow it with fn.cast.")
    if (isinstance(moved.op, WarpOp) and moved.op.resamples) or not np.can_cast(own, wanted):
        return toned(unchanged, moved, dtype=wanted)
    return make(function, toned(unchanged, images, dtype=wanted), **arguments)


def _constant_picture(value: Any) -> Any:
    if not isinstance(value, np.ndarray) or value.ndim not in (2, 3):
        return value
    pixels = value.astype(np.float32 if value.dtype == np.float64 else value.dtype)
    spec = Spec(pixels.dtype, pixels.shape, "HWC"[: pixels.ndim], levels=pixels.dtype == np.uint8)
    return each(spec, np.asarray, pixels)


def _widened(value: Any) -> Any:
    is_short_float = isinstance(value, Node) and value.spec.is_pixels and value.spec.dtype.name not in FORMULA_TYPES
    return toned(unchanged, value, dtype=np.dtype(np.float32)) if is_short_float else value


def staged(function: Callable[..., Any], images: Node, **arguments: Any) -> Node:
    """Apply a function of (`Picture`, optionally `draws`, keyword arguments) to a stage, or to a list of them.

    It is first called with NaN for all that the graph does not fix. `p` and `seed` are taken besides its own arguments.
    """
    wide = _widened(images)
    pictures = {name for name, part in own_parameters(function).items() if "picture" in notes_of(part)}
    arguments |= {name: _constant_picture(value) for name, value in arguments.items() if name in pictures}
    result = StageOp(function, wide, {name: _widened(value) for name, value in arguments.items()}).outputs[0]
    return result if wide is images else toned(unchanged, result, dtype=images.spec.dtype)

"""The decorators that make a public operator of a function that describes one."""

import functools
import inspect
import typing
from collections.abc import Callable, Collection
from typing import Any

from feedline.core.errors import PipelineError
from feedline.formulas.sampling import Border
from feedline.graph.arguments import Colour, Fraction, notes_of, one_of_these, own_parameters, varies
from feedline.graph.node import Node
from feedline.graph.pictures import picture_shape, toned, warped
from feedline.graph.stage_ops import retyped, staged
from feedline.graph.stages import Formula, Map, Picture
from feedline.graph.tracing import operator
from feedline.types import INTERP_LINEAR, DTypeLike, InterpType

Function = Callable[..., Any]
_KEYWORD, _EITHER = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


def _operator(
    make: Function,
    function: Function,
    hints: Collection[str] = (),
    positional: Collection[str] = (),
    name: str | None = None,
    takes_dtype: bool = False,
) -> Function:
    own = own_parameters(function)
    leading = [key for key, part in own.items() if key in positional or "picture" in notes_of(part)]
    leading.sort(key=lambda key: own[key].default is not inspect.Parameter.empty)
    kinds = ({"dtype": DTypeLike | None} if takes_dtype else {}) | {"p": Fraction, "seed": int | None}
    make = functools.partial(retyped, make) if takes_dtype else make
    common = {key: inspect.Parameter(key, _KEYWORD, default=None, annotation=kind) for key, kind in kinds.items()}
    images = inspect.Parameter("images", _EITHER, annotation=Node)
    parameters = [images, *(own.pop(key).replace(kind=_EITHER) for key in leading), *(own | common).values()]
    signature = inspect.Signature(parameters, return_annotation=Node)

    @functools.wraps(function)
    def apply(*arguments: Any, **keywords: Any) -> Node:
        return make(function, **signature.bind(*arguments, **keywords).arguments)

    apply.__signature__ = signature  # type: ignore[attr-defined]
    return operator(apply, hints, name, by_frame=True)


def warp(
    function: Function,
    hints: Collection[str] = (),
    name: str | None = None,
    positional: Collection[str] = (),
    takes_dtype: bool = False,
) -> Function:
    """Of a function from a `Size`, and optionally `draws`, to a `Warp` or to several in turn."""
    return _operator(warped, function, hints, positional, name, takes_dtype)


def recoloured(function: Function, images: Node, **arguments: Any) -> Node:
    picture_shape(images)
    if images.spec.is_mask:
        raise PipelineError("needs an image, not a mask.")
    if not images.spec.is_pixels:
        raise PipelineError(f"cannot compute with {images.spec.dtype}. Cast it to FLOAT first.")
    return toned(function, images, **arguments)


def tone(function: Function, positional: Collection[str] = ()) -> Function:
    """Of a function from what is known of the `image`, such as its `dtype` and `white`, to a `Tone`."""
    return _operator(recoloured, function, positional=positional)


def stages(function: Function, positional: Collection[str] = (), takes_dtype: bool = False) -> Function:
    """Of a function from a `Picture`, and optionally `draws`, to a stage or a list of them."""
    return _operator(staged, function, positional=positional, takes_dtype=takes_dtype)


def _formula_operator(
    function: Function, describe: Function, positional: Collection[str], *extra: inspect.Parameter
) -> Function:
    """`describe` makes a stage of a formula, its numbers, its constants and the `extra` arguments."""
    own = own_parameters(function)
    signature = inspect.Signature([*own.values(), *extra])

    def describing(given: dict[str, Any]) -> Function:
        varying = {name for name, part in own.items() if varies(part, given.get(name))}

        @functools.wraps(function)
        def described(_: Picture, **arguments: Any) -> Any:
            numbers = {name: arguments[name] for name in own if name in varying and arguments[name] is not None}
            constants = {name: arguments[name] for name in own if name not in numbers}
            return describe(function, numbers, constants, **{part.name: arguments[part.name] for part in extra})

        described.__signature__ = signature  # type: ignore[attr-defined]
        return described

    return _operator(lambda _, **given: staged(describing(given), **given), describing({}), positional=positional)


def kernel(
    function: Function, border: Border = "replicate", positional: Collection[str] = (), is_noise: bool = False
) -> Function:
    """Of a function from `Pixels` to the output pixel."""
    one_of_these("border", border, *(kind for kind in typing.get_args(Border) if kind != "constant"))
    return _formula_operator(function, functools.partial(Formula, border=border, is_noise=is_noise), positional)


def mapping(function: Function, interp_type: InterpType = INTERP_LINEAR, positional: Collection[str] = ()) -> Function:
    """Of a function from `Pixels` and a point x, y of the output to the point of the input that it shows."""

    def describe(*parts: Any, interp_type: InterpType, fill_value: Any) -> Map:
        return Map(*parts)._replace(interp_type=InterpType(interp_type), fill=fill_value)

    kind = inspect.Parameter("interp_type", _KEYWORD, default=interp_type, annotation=InterpType)
    fill = inspect.Parameter("fill_value", _KEYWORD, default=0, annotation=Colour)
    return _formula_operator(function, describe, positional, kind, fill)

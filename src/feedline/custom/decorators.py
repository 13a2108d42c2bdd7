"""The families' decorators, for functions as users write them. Each can be used bare or with options."""

import functools
from collections.abc import Callable
from typing import Any

from feedline.core.errors import PipelineError
from feedline.custom.results import checked_tone, checked_warps
from feedline.custom.signatures import Adapted, Function, adapted
from feedline.formulas.pixels import Pixels
from feedline.formulas.sampling import Border, with_endless_border
from feedline.graph import families
from feedline.types import INTERP_LINEAR, InterpType


def _operator(family: Callable[..., Function], own: Adapted, **options: Any) -> Function:
    return family(own.function, positional=own.positional, **options)


def kernel(function: Function | None = None, *, border: Border = "replicate") -> Function:
    """Make an operator of `function(image: Pixels, ...)`, which returns the output pixel."""
    if function is None:
        return functools.partial(kernel, border=border)

    def call(image: Pixels, **arguments: Any) -> Any:
        return function(with_endless_border(image, border), **arguments)

    return _operator(families.kernel, adapted(function, call, ["image"]), border=border)


def mapping(function: Function | None = None, *, interp_type: InterpType = INTERP_LINEAR) -> Function:
    """Make an operator of `function(image: Pixels, x, y, ...)`, which returns the input's point that (x, y) shows."""
    if function is None:
        return functools.partial(mapping, interp_type=interp_type)

    def call(*subjects: Any, **arguments: Any) -> Any:
        point = function(*subjects, **arguments)
        if not hasattr(point, "__len__") or len(point) != 2:
            raise PipelineError("its function must return an x and a y.")
        return point

    own = adapted(function, call, ["image", "x", "y"], reserved=["interp_type", "fill_value"])
    return _operator(families.mapping, own, interp_type=InterpType(interp_type))


def tone(function: Function) -> Function:
    """Make an operator of `function(image, ...)`, which returns a `Tone`. The image has a `dtype` and a `white`."""

    def call(image: Any, *draws: Any, **arguments: Any) -> Any:
        return checked_tone(function(image, *draws, **arguments), image)

    return _operator(families.tone, adapted(function, call, ["image"], is_formula=False))


def warp(function: Function) -> Function:
    """Make an operator of `function(size: Size, ...)`, which returns a `Warp`, or several to apply in turn."""

    def call(size: Any, *draws: Any, **arguments: Any) -> Any:
        return checked_warps(function(size, *draws, **arguments), size)

    return _operator(families.warp, adapted(function, call, ["size"], is_formula=False))

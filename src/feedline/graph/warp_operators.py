"""`@warp`: a public operator from a function that describes a `Warp`."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Any

from feedline.graph.node import Node
from feedline.graph.pictures import warped
from feedline.graph.tracing import operator


def warp(function: Callable[..., Any], hints: Collection[str] = (), name: str | None = None) -> Callable[..., Any]:
    """Make a public operator of a function that `warped` takes."""
    images = inspect.Parameter("images", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Node)
    common = [inspect.Parameter(extra, inspect.Parameter.KEYWORD_ONLY, default=None) for extra in ("p", "seed")]
    own = [part for part in inspect.signature(function).parameters.values() if part.kind is part.KEYWORD_ONLY]
    signature = inspect.Signature([images, *own, *common], return_annotation=Node)

    @functools.wraps(function)
    def apply(images: Node, **arguments: Any) -> Node:
        signature.bind(images, **arguments)
        return warped(function, images, **arguments)

    apply.__signature__ = signature  # type: ignore[attr-defined]
    return operator(apply, hints, name)


def warp_with_hints(hints: Collection[str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return functools.partial(warp, hints=hints)

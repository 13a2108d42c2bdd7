"""Give a user's function the kind of signature that the families expect."""

import functools
import inspect
import traceback
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from feedline.core.errors import PipelineError
from feedline.graph.arguments import ConstantOrNode, Limits, notes_of

Function = Callable[..., Any]
_RESERVED = ("images", "function", "p", "seed", "device", "draws")


class Adapted(NamedTuple):
    function: Function
    positional: list[str]
    """Its own arguments that callers may pass without their names."""


def _annotated(function: Function, part: inspect.Parameter, is_formula: bool) -> inspect.Parameter:
    if isinstance(text := part.annotation, str):
        try:
            part = part.replace(annotation=eval(text, inspect.unwrap(function).__globals__))
        except NameError as error:
            raise PipelineError(
                f"{function.__name__}: in the annotation of `{part.name}`, {error}. Import it at the top of the module."
            ) from None
    notes = notes_of(part)
    if "picture" in notes and not is_formula:
        raise PipelineError(f"{function.__name__}: only a kernel or a mapping can take another image.")
    if "picture" in notes or "per sample" in notes:
        return part
    if any(isinstance(note, Limits) for note in notes):
        raise PipelineError(
            f"{function.__name__}: `Limits` go with `PerSample`: Annotated[PerSample[float], Limits()]."
        )
    return part.replace(annotation=ConstantOrNode)


def _quoting(function: Function, call: Function) -> Function:
    """An error in defining a graph loses its traceback, so it has to say which line of the function raised it."""

    @functools.wraps(function)
    def quoting(*subjects: Any, **arguments: Any) -> Any:
        try:
            return call(*subjects, **arguments)
        except (ValueError, TypeError) as error:
            file = inspect.unwrap(function).__code__.co_filename
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
            if not own:
                raise
            raise PipelineError(f"{error}\n  at {file}:{own[-1].lineno}: {own[-1].line}") from error

    return quoting


def adapted(
    function: Function, call: Function, subjects: Sequence[str], reserved: Sequence[str] = (), is_formula: bool = True
) -> Adapted:
    """`call` stands in for the function. Whatever follows the `subjects`, and `draws`, is an argument of its own."""
    if not inspect.isfunction(inspect.unwrap(function)):
        raise PipelineError(f"An operator is made of a function, not of {function!r}. Pass options by name.")
    parts = list(inspect.signature(function).parameters.values())
    if not is_formula and [part.name for part in parts[1:2]] == ["draws"]:
        subjects = [*subjects, "draws"]
    leading, own = parts[: len(subjects)], parts[len(subjects) :]
    if len(leading) < len(subjects) or any(part.kind > part.POSITIONAL_OR_KEYWORD for part in leading):
        raise PipelineError(f"{function.__name__} must first take ({', '.join(subjects)}), by position.")
    for part in own:
        if part.kind not in (part.POSITIONAL_OR_KEYWORD, part.KEYWORD_ONLY):
            raise PipelineError(f"{function.__name__}: each argument needs a name of its own, which `{part}` lacks.")
        if part.name in (*_RESERVED, *subjects, *reserved):
            raise PipelineError(f"{function.__name__}: the operator has its own use for `{part.name}`. Rename it.")
    result = _quoting(function, call)
    result.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in subjects]
        + [_annotated(function, part, is_formula).replace(kind=part.KEYWORD_ONLY) for part in own]
    )
    return Adapted(result, [part.name for part in own if part.kind is part.POSITIONAL_OR_KEYWORD])

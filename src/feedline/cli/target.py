"""The pipeline that `script.py:name` or `module:name` stands for."""

import ast
import contextlib
import functools
import importlib
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from feedline import FeedlineError, Pipeline
from feedline.cli.text import printable
from feedline.runtime.options import NAMES as OPTIONS

_SCRIPT_NAME = "__feedline_target__"
"""Not `__main__`, so that the script does not start to train."""
_OURS = (f"{Path(__file__).parents[1]}{os.sep}", "<frozen", contextlib.__file__, importlib.__file__, runpy.__file__)


def pipeline_target(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the argument TARGET and the option `--arg`. It gets `pipeline=`, which is closed after it."""

    @click.argument("target")
    @click.option(
        "-a",
        "--arg",
        "arguments",
        multiple=True,
        metavar="NAME=VALUE",
        help="An argument of the function that TARGET names, or an option of its pipeline. May be repeated.",
    )
    @functools.wraps(command)
    def with_pipeline(target: str, arguments: Sequence[str], **options: Any) -> None:
        with opened(target, arguments) as pipeline:
            command(pipeline=pipeline, **options)

    return with_pipeline


@contextlib.contextmanager
def opened(target: str, arguments: Sequence[str]) -> Iterator[Pipeline]:
    """The user's code runs in the block too, in sources and samplers, so its errors are told in the same way."""
    with contextlib.closing(load_pipeline(target, arguments)) as pipeline:
        try:
            yield pipeline
        except (click.ClickException, FeedlineError, OSError):
            raise
        except Exception as error:
            raise _failure(f"Running {target}", error) from None


def load_pipeline(target: str, arguments: Sequence[str] = ()) -> Pipeline:
    """`target` names a pipeline, a loader or a function that returns either. Each argument is `name=value`."""
    place, _, name = target.rpartition(":")
    if not place or not name.isidentifier():
        raise click.UsageError(f"{target!r} is not of the form script.py:name or module:name.")
    texts = dict(map(_split, arguments))
    with _as_users_code(target, place):
        names = _names_in(place)
        if name not in names:
            known = ", ".join(key for key, value in names.items() if _may_be_meant(value))
            hint = f"It has {known}." if known else 'What is under `if __name__ == "__main__"` is not run.'
            raise click.ClickException(f"{place} has no {name!r}. {hint}")
        found = names[name]
        if callable(found) and _pipeline_in(found) is None:
            found, texts = _called(found, name, texts)
        _check_are_options(texts, name)
        if (pipeline := _pipeline_in(found)) is None:
            kind = type(found).__name__
            raise click.ClickException(f"{target} gives a value of type {kind}, not a Pipeline or a loader of one.")
        return pipeline.variant(**{key: _value(text) for key, text in texts.items()}) if texts else pipeline


def _check_are_options(texts: dict[str, str], name: str) -> None:
    if unknown := sorted(texts.keys() - OPTIONS):
        raise click.UsageError(f"{unknown[0]!r} is not an argument of {name}, nor an option of a pipeline.")


def _split(argument: str) -> tuple[str, str]:
    name, equals, text = argument.partition("=")
    if not (equals and name.isidentifier()):
        raise click.UsageError(f"--arg takes NAME=VALUE, not {argument!r}.")
    return name, text


def _value(text: str, annotation: Any = None) -> Any:
    """A Python literal, or else the text itself."""
    if annotation in (str, "str"):
        return text
    if annotation in (Path, "Path"):
        return Path(text)
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


@contextlib.contextmanager
def _as_users_code(target: str, place: str) -> Iterator[None]:
    """It does not see our command line, and what it prints stays out of our output."""
    own_line, sys.argv = sys.argv, [place]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except click.ClickException:
        raise
    except FeedlineError as error:
        hint = " Give one with --arg batch_size=64." if "needs a `batch_size`" in str(error) else ""
        raise click.ClickException(printable(f"{error}{hint}".split("\n"))) from None
    except SystemExit:
        advice = 'Put its own work under `if __name__ == "__main__"`.'
        raise click.ClickException(f"{place} exited while it was being loaded. {advice}") from None
    except Exception as error:
        raise _failure(f"Loading {target}", error) from None
    finally:
        sys.argv = own_line


def _failure(doing: str, error: Exception) -> click.ClickException:
    """With the user's own frames, or with all if there are none, since the fault is then ours."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_OURS)]
    is_users = theirs or isinstance(error, SyntaxError | ImportError)
    lines = traceback.format_list(theirs if is_users else frames) + traceback.format_exception_only(error)
    return click.ClickException(printable(f"{doing} failed:\n{''.join(lines).rstrip()}".split("\n")))


def _names_in(place: str) -> dict[str, Any]:
    """Imports are found as under `python script.py` or `python -m module`."""
    is_script = place.endswith(".py") or os.sep in place
    if is_script and not os.path.isfile(place):
        raise click.ClickException(f"There is no file {place}.")
    folder = os.path.dirname(os.path.realpath(place)) if is_script else os.getcwd()
    if folder not in sys.path:
        sys.path.insert(0, folder)
    return runpy.run_path(place, run_name=_SCRIPT_NAME) if is_script else vars(importlib.import_module(place))


def _may_be_meant(value: Any) -> bool:
    return _pipeline_in(value) is not None or (inspect.isfunction(value) and hasattr(value, "__wrapped__"))


def _pipeline_in(value: Any) -> Pipeline | None:
    own = getattr(value, "__dict__", {})  # a lazy module's attributes would import it
    held = own.get("pipelines") or [own.get("pipeline", value)]
    return held[0] if isinstance(held, list) and len(held) == 1 and isinstance(held[0], Pipeline) else None


def _called(function: Callable[..., Any], name: str, texts: dict[str, str]) -> tuple[Any, dict[str, str]]:
    """Also returns the arguments that the function does not take."""
    parameters = inspect.signature(function).parameters
    named = {key: each for key, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    # A `@pipeline_def` shows the signature of the function that it wraps, but takes options too.
    outermost = inspect.signature(function, follow_wrapped=False).parameters.values()
    takes_options = any(each.kind is each.VAR_KEYWORD for each in outermost)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    given = {
        key: _value(text, named[key].annotation if key in named else None)
        for key, text in texts.items()
        if key in named or takes_any or (takes_options and key in OPTIONS)
    }
    _check_are_options(rest := {key: text for key, text in texts.items() if key not in given}, name)
    try:
        return function(**given), rest
    except TypeError as error:
        missing = [key for key, each in named.items() if each.default is each.empty and key not in given]
        if not missing or "missing" not in str(error):
            raise
        raise click.UsageError(f"{name} needs {' '.join(f'--arg {key}=...' for key in missing)}") from None

"""`@pipeline_def`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

from feedline.pipeline import Pipeline
from feedline.runtime import options as pipeline_options
from feedline.runtime.outputs import as_sequence

Factory = Callable[..., Pipeline]


@overload
def pipeline_def(function: Callable[..., Any], /, **defaults: Any) -> Factory: ...
@overload
def pipeline_def(**defaults: Any) -> Callable[[Callable[..., Any]], Factory]: ...
def pipeline_def(function: Callable[..., Any] | None = None, /, **defaults: Any) -> Any:
    """Turn a function that returns nodes into one that returns a `Pipeline`, and takes its options too."""
    if function is None:
        return functools.partial(pipeline_def, **defaults)
    signature = inspect.signature(function)

    @functools.wraps(function)
    def make(*arguments: Any, **keywords: Any) -> Pipeline:
        own = {
            name: value
            for name, value in keywords.items()
            if name in signature.parameters or name not in pipeline_options.NAMES
        }
        # A parameter that shares an option's name is both.
        bound = signature.bind_partial(*arguments, **own)
        for name in defaults.keys() & signature.parameters.keys():
            bound.arguments.setdefault(name, defaults[name])
        bound.apply_defaults()
        given = bound.arguments | keywords
        pipeline = Pipeline(
            **defaults | {name: value for name, value in given.items() if name in pipeline_options.NAMES}
        )
        pipeline.set_outputs(*as_sequence(function(*bound.args, **bound.kwargs)))
        return pipeline

    return make

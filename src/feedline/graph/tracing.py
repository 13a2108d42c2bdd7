"""`@operator`: what makes a function of nodes a public operator."""

import functools
import inspect
import os
import sys
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np

from feedline.core.errors import BadSamples, PipelineError
from feedline.graph.node import NO_GPU, OPERATORS, Call, current_call, nodes_in

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NAMESPACES = ("readers", "decoders", "random", "sample")
_EXECUTOR_HINTS = frozenset({"name", "bytes_per_sample_hint", "preserve", "seed"})


def operator(function: Function, hints: Collection[str] = (), name: str | None = None) -> Function:
    """Register an operator. It also takes `device`, and, to no effect, `hints` that only tune DALI's executor."""
    namespace = next((part + "." for part in function.__module__.split(".") if part in _NAMESPACES), "")
    name, signature = name or namespace + function.__name__, inspect.signature(function)
    ignored = _EXECUTOR_HINTS.union(hints).difference(signature.parameters)

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        if current_call.get() is not None:  # one operator made of others
            return function(*arguments, **keywords)
        call = Call(name, {}, *_users_line())
        token = current_call.set(call)
        try:
            if (device := keywords.pop("device", None)) not in (None, "cpu", "auto"):
                raise PipelineError(f"device={device!r} cannot be used: {NO_GPU}")
            # As in DALI, None leaves an argument at its default.
            given = {key: value for key, value in keywords.items() if key not in ignored and value is not None}
            bound = signature.bind(*arguments, **given)
            for key, value in bound.arguments.items():
                gathers = signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD
                call.arguments |= _snapshot(value if gathers else {key: value})
            result = function(**call.arguments)
        except (ValueError, TypeError, OverflowError, BadSamples) as error:
            kind = TypeError if isinstance(error, TypeError) else PipelineError
            raise kind(f"fn.{name}: {error}\n  in {call}") from None
        finally:
            current_call.reset(token)
        call.outputs = nodes_in(result)
        return result

    OPERATORS[name] = traced
    return cast(Function, traced)


def operator_with_hints(hints: Collection[str]) -> Callable[[Function], Function]:
    return functools.partial(operator, hints=hints)


def _snapshot(arguments: dict[str, Any]) -> dict[str, Any]:
    """So that editing a list later cannot make a stored pipeline differ from the running one."""
    return {
        key: value.copy() if isinstance(value, list | dict | np.ndarray) else value for key, value in arguments.items()
    }


def _users_line() -> tuple[str, int]:
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno

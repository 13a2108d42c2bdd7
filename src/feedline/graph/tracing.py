"""`@operator`: what makes a function of nodes a public operator."""

import contextlib
import functools
import inspect
import itertools
import os
import secrets
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from feedline.core.errors import BadSamples, DataError, PipelineError
from feedline.graph.arguments import one_of_these
from feedline.graph.inputs import ExternalOp
from feedline.graph.joint import apply_jointly, is_sample
from feedline.graph.node import CUSTOM, OPERATORS, Call, Node, Op, current_call, nodes_in, ops_behind
from feedline.graph.sequences import frame_by_frame, sequences_in
from feedline.graph.spec import UNKNOWN

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_NAMESPACES = ("readers", "decoders", "random", "sample", "noise")
_EXECUTOR_HINTS = frozenset({"name", "bytes_per_sample_hint", "preserve", "seed"})
_LARGEST_COPIED = 1 << 24


@contextlib.contextmanager
def making(call: Call) -> Iterator[None]:
    """Operations made within belong to this call, and errors quote it."""
    token = current_call.set(call)
    try:
        yield
    except (ValueError, TypeError, OverflowError, BadSamples) as error:
        kind = TypeError if isinstance(error, TypeError) else PipelineError
        raise kind(f"fn.{call.name}: {error}\n  in {call}") from None
    except (OSError, DataError) as error:
        raise DataError.at(error, call) from None
    finally:
        current_call.reset(token)


class DeferredOp(Op):
    """A call on a value whose type is not known yet. It is made once a first sample has been seen."""

    def __init__(self, inputs: list[Node], make: Callable[[], Any], count: int) -> None:
        super().__init__(inputs, *[UNKNOWN] * count)
        self._make = make
        self.take_device_of_call()
        self.awaits_input: bool = any(
            isinstance(node.op, ExternalOp) or (isinstance(node.op, DeferredOp) and node.op.awaits_input)
            for node in inputs
            if node.spec is UNKNOWN
        )
        """If so, its operations count as written last, which stored states depend on for their draws."""

    def resolve(self) -> None:
        with making(self.call):
            for node, made in zip(self.outputs, nodes_in(self._make()), strict=True):
                vars(node).update(vars(made), call=self.call)
        if not self.awaits_input:
            self._hand_over_place()

    def _hand_over_place(self) -> None:
        """Random operations are numbered in order, and waiting for a type must not change their draws."""
        made = [op for op in ops_behind(self.outputs) if op.call is self.call and op.serial > self.serial]
        span = max((op.serial - self.serial for op in made), default=0) + 1
        for op in made:
            op.serial = self.serial + (op.serial - self.serial) / span


def _deferred(inputs: list[Node], make: Callable[[], Any], like: Any) -> Any:
    """`like` is a sample, or a count."""
    outputs = DeferredOp(inputs, make, len(like) if is_sample(like) else like).outputs
    return dict(zip(like, outputs, strict=True)) if is_sample(like) else outputs[0] if like == 1 else tuple(outputs)


def _on_device(result: Any, call: Call) -> Any:
    """A sample's annotations stay where they were."""
    for node in nodes_in(result) if call.device and not (is_sample(result) and "image" in result) else ():
        if node.op.call is call:
            node.op.take_device_of_call()
    return result


def _name_of(function: Callable[..., Any]) -> str:
    module = str(function.__module__).replace("__mp_main__", "__main__")
    if module.startswith("feedline."):
        return next((part + "." for part in module.split(".") if part in _NAMESPACES), "") + function.__name__
    if "<" in function.__qualname__:  # local or a lambda: another process may give that name to another function
        return f"{CUSTOM}{module}:{function.__name__}#{secrets.token_hex(4)}"
    # Pipelines that were made with an earlier definition must keep it.
    suffixes = itertools.chain([""], (f"#{count}" for count in itertools.count(2)))
    return next(
        name for suffix in suffixes if (name := f"{CUSTOM}{module}:{function.__qualname__}{suffix}") not in OPERATORS
    )


def operator(
    function: Function,
    hints: Collection[str] = (),
    name: str | None = None,
    outputs: Callable[[dict[str, Any]], Any] = lambda _: 1,
    takes_samples: bool = False,
    by_frame: bool | Callable[[dict[str, Any]], bool] = False,
) -> Function:
    """Register an operator. It also takes `device`, and, to no effect, `hints` that only tune DALI's executor.

    `outputs` counts them from the arguments, or gives a dict like theirs. Unless it `takes_samples` itself, a dict in
    place of its first argument has the operator applied to its "image", and the rest moved to match.
    `by_frame` says, maybe from the arguments, whether it takes a sequence as its frames and not as one array.
    """
    name, signature = name or _name_of(function), inspect.signature(function)
    ignored = _EXECUTOR_HINTS.union(hints).difference(signature.parameters)
    starred = {part.kind: key for key, part in signature.parameters.items()}
    rest, others = starred.get(inspect.Parameter.VAR_POSITIONAL, ""), starred.get(inspect.Parameter.VAR_KEYWORD, "")

    leading = next((key for key, part in signature.parameters.items() if part.kind is part.POSITIONAL_OR_KEYWORD), "")

    def apply(*arguments: Any, **keywords: Any) -> Any:
        may_split = by_frame and sequences_in((arguments, keywords))
        if may_split and (not callable(by_frame) or by_frame(signature.bind(*arguments, **keywords).arguments)):
            return frame_by_frame(apply_to_sample, arguments, keywords)
        return apply_to_sample(*arguments, **keywords)

    def apply_to_sample(*arguments: Any, **keywords: Any) -> Any:
        if takes_samples or not arguments or not is_sample(arguments[0]):
            return function(*arguments, **keywords)
        return apply_jointly(arguments[0], lambda image: function(image, *arguments[1:], **keywords))

    @functools.wraps(function)
    def traced(*arguments: Any, **keywords: Any) -> Any:
        if current_call.get() is not None:  # one operator made of others
            return apply(*arguments, **keywords)
        call = Call(name, {}, *_users_line())

        def make() -> Any:
            named = {key: value for key, value in call.arguments.items() if key != "device"}
            return _on_device(
                apply(*([named.pop(leading)] if leading in named else named.pop(rest, ())), **named), call
            )

        with making(call):
            device = keywords.pop("device", None)
            one_of_these("device", device, None, "cpu", "gpu", "auto", *["mixed"] * name.startswith("decoders."))
            arguments += tuple(keywords.pop(rest, ()))  # as a stored call has them
            # As in DALI, None leaves an argument at its default.
            given = {key: value for key, value in keywords.items() if key not in ignored and value is not None}
            bound = dict(signature.bind(*arguments, **given).arguments)
            call.arguments = _snapshot(bound.pop(others, {}) | bound | ({"device": device} if device else {}))
            inputs = nodes_in(call.arguments)
            is_known = all(node.spec is not UNKNOWN for node in inputs)
            first = call.arguments.get(leading)
            result = (
                make() if is_known else _deferred(inputs, make, first if is_sample(first) else outputs(call.arguments))
            )
        call.outputs = nodes_in(result)
        return result

    OPERATORS[name] = traced
    return cast(Function, traced)


def operator_with_hints(hints: Collection[str]) -> Callable[[Function], Function]:
    return functools.partial(operator, hints=hints)


def image_operator(function: Function) -> Function:
    return operator(function, by_frame=True)


def _snapshot(arguments: dict[str, Any]) -> dict[str, Any]:
    """So that editing a list later cannot make a stored pipeline differ from the running one."""
    return {
        key: value.copy()
        if type(value) in (list, dict, np.ndarray) and getattr(value, "nbytes", 0) <= _LARGEST_COPIED
        else value
        for key, value in arguments.items()
    }


def _users_line() -> tuple[str, int]:
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno

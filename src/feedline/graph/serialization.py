"""A graph as JSON values: the calls that the user wrote, which are simply made again."""

import base64
import enum
import os
from typing import Any, NoReturn

import numpy as np

from feedline import types
from feedline.core.errors import PipelineError, StateError
from feedline.core.storable import STORABLE
from feedline.graph.node import CUSTOM, OPERATORS, Call, Node, calls_behind, nodes_in, replay

_ENUMS = {kind.__name__: kind for kind in (types.DataType, types.ImageType, types.InterpType)}


def dump_graph(outputs: Any) -> dict[str, Any]:
    numbers = {call: number for number, call in enumerate(calls_behind(nodes_in(outputs)))}
    calls = []
    for call in numbers:
        try:
            if callable(function := call.arguments.get("function")):  # even a type, which would pass for a dtype
                _refuse(function)
            arguments = {name: _dump(value, numbers) for name, value in call.arguments.items()}
        except PipelineError as error:
            raise PipelineError(f"{error}\n  in {call}") from None
        calls.append(
            {"operator": call.name, "arguments": arguments, "file": os.path.basename(call.file), "line": call.line}
        )
    return {"calls": calls, "outputs": _dump(outputs, numbers)}


def _dump(value: Any, numbers: dict[Call, int]) -> Any:
    """Whatever JSON lacks becomes an object of one key, which says what it is."""
    match value:
        case enum.Enum() if type(value).__name__ in _ENUMS:
            return {"enum": [type(value).__name__, value.value]}
        case np.ndarray() | np.generic():
            dtype = value.dtype.name if value.dtype.kind in "biuf" else None
            return {"array": [_dump(value.tolist(), numbers), dtype]} if dtype else _dump(value.tolist(), numbers)
        case float() if not np.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case Node():
            return {"node": [numbers[value.call], value.place]}
        case os.PathLike():
            return os.fsdecode(value)
        case bytes():
            return {"bytes": base64.b64encode(value).decode()}
        case _ if STORABLE.get(type(value).__name__) is type(value):
            return {"object": [type(value).__name__, _dump(vars(value), numbers)]}
        case list() | range():
            return [_dump(part, numbers) for part in value]
        case tuple():
            return {"tuple": _dump(list(value), numbers)}
        case dict():
            return {"dict": [_dump(list(pair), numbers) for pair in value.items()]}
        case slice():
            return {"slice": _dump([value.start, value.stop, value.step], numbers)}
        case np.dtype() | type() if np.dtype(value).kind != "O":
            return np.dtype(value).name
    if value is Ellipsis:
        return {"ellipsis": None}
    _refuse(value)


def _refuse(value: Any) -> NoReturn:
    kind = "a Python callable" if callable(value) else f"a {type(value).__name__}"
    raise PipelineError(f"A pipeline that holds {kind} cannot be serialised. Pickle it, or share its source.")


def load_graph(saved: dict[str, Any]) -> Any:
    calls: list[Call] = []
    for call in saved["calls"]:
        if call["operator"] not in OPERATORS:
            is_custom = str(call["operator"]).startswith(CUSTOM)
            advice = "is not defined. Import its module first" if is_custom else "this Feedline lacks. Upgrade it"
            raise StateError(f"This pipeline uses fn.{call['operator']}, which {advice}.")
        arguments = {name: _load(value, calls) for name, value in call["arguments"].items()}
        # The brackets keep error messages from quoting whichever file a stored pipeline names.
        calls.append(replay(call["operator"], arguments, f"<{str(call['file']).strip('<>')}>", int(call["line"])))
    return _load(saved["outputs"], calls)


def _load(value: Any, calls: list[Call]) -> Any:
    match value:
        case list():
            return [_load(part, calls) for part in value]
        case {"node": [int(number), int(place)]}:
            return calls[number].outputs[place]
        case {"enum": [kind, member]}:
            return _ENUMS[kind](member)
        case {"array": [values, dtype]}:
            return np.array(_load(values, calls), types.numpy_dtype(dtype))[()]
        case {"bytes": str(text)}:
            return base64.b64decode(text, validate=True)
        case {"object": [kind, fields]}:
            return STORABLE[kind](**_load(fields, calls))
        case {"float": text}:
            return float(text)
        case {"tuple": parts}:
            return tuple(_load(parts, calls))
        case {"dict": pairs}:
            return dict(_load(pairs, calls))
        case {"slice": parts}:
            return slice(*_load(parts, calls))
        case {"ellipsis": None}:
            return Ellipsis
        case dict():
            raise ValueError(f"unknown kind of value: {list(value)}")
    return value

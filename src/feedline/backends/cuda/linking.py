"""Compile a plain function for one target, together with the functions that it calls."""

import dis
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any


class Linker:
    def __init__(self, compile_one: Callable[[Any], Any], own: Mapping[Any, Any]) -> None:
        """`own` has what the target uses in place of some functions."""
        self._compile_one, self._linked = compile_one, dict(own)

    def link(self, function: Any) -> Any:
        """A callee may be one of the CPU's `inline` functions, whose Python is then compiled anew."""
        if function not in self._linked:
            source = getattr(function, "py_func", function)
            names = (each.argval for each in dis.get_instructions(source) if each.opname == "LOAD_GLOBAL")
            used = {name: source.__globals__[name] for name in names if name in source.__globals__}
            callees = {name: self.link(value) for name, value in used.items() if _is_ours(value)}
            twin = FunctionType(
                source.__code__, source.__globals__ | callees, source.__name__, None, source.__closure__
            )
            self._linked[function] = self._compile_one(twin)
        return self._linked[function]


def _is_ours(value: Any) -> bool:
    source = getattr(value, "py_func", value)
    return isinstance(source, FunctionType) and source.__module__.startswith("feedline.")

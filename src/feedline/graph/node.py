"""The graph: calls that users wrote, the operations that each stands for, and the nodes between them."""

import importlib
import itertools
import linecache
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

from feedline.core.errors import PipelineError
from feedline.core.urls import without_credentials
from feedline.graph.spec import UNKNOWN, Spec

OPERATORS: dict[str, Callable[..., Any]] = {}
"""Every public operator, by its name under `fn`."""
CUSTOM = "custom."
"""A user's own is named this, its module, a colon and its name there. "#" and a tag follow if that is ambiguous."""

_serials = itertools.count()


@dataclass(eq=False)
class Call:
    """One call of a public operator. Errors quote it, and a stored pipeline is a list of these."""

    name: str
    arguments: dict[str, Any]
    file: str
    line: int
    outputs: list["Node"] = field(default_factory=list)
    serial: int = field(default_factory=_serials.__next__)

    @property
    def device(self) -> str | None:
        """If the user named one."""
        return self.arguments.get("device")

    def __str__(self) -> str:
        text = without_credentials(linecache.getline(self.file, self.line).strip())
        return f"fn.{self.name}, at {self.file}:{self.line}" + (f": {text}" if text else "")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.name, self.arguments, self.file, self.line)


current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


def checked_node(value: object) -> "Node":
    if isinstance(value, Node):
        return value
    hint = ""
    if isinstance(value, tuple | list) and any(isinstance(part, Node) for part in value):
        hint = " A reader gives several: unpack them, as in `files, labels = fn.readers.file(...)`, and pass one."
    raise PipelineError(f"needs a node as its input, not {type(value).__name__}.{hint}")


def replay(name: str, arguments: dict[str, Any], file: str, line: int) -> Call:
    call = max((node.call for node in nodes_in(OPERATORS[name](**arguments))), key=lambda made: made.serial)
    call.file, call.line = file, line
    return call


def _unpickled(name: str, *rest: Any) -> Call:
    if name.startswith(CUSTOM) and "#" not in name and name not in OPERATORS:
        importlib.import_module(name.removeprefix(CUSTOM).partition(":")[0])
    if name not in OPERATORS:
        raise PipelineError(f"fn.{name} is not defined here. Define it once, at the top level of its module.")
    return replay(name, *rest)


@dataclass(eq=False)
class Frames:
    """Values that have this hold a row for each frame of each sample."""

    counts: "Node"
    length: int | None
    """Of every sample, if the graph fixes it."""


class Op:
    """One operation, of one family. A call makes one or several."""

    mixes_samples = False
    """Whether a sample's result depends on the others in its batch."""
    makes_pixels = False
    """Whether a back end runs it. Others compute on the host; their `device` is where the result is handed out."""
    serial: float
    """Orders operations as they were written."""

    def __init__(self, inputs: Iterable[Any], *specs: Spec) -> None:
        call = current_call.get()
        assert call is not None, "operations are made inside operators"
        self.call, self.serial = call, next(_serials)
        self.inputs = [value for value in inputs if isinstance(value, Node)]
        self.frames = next((node.frames for node in self.inputs if node.frames), None)
        """Those that it runs on. An input without them is repeated for each."""
        self.outputs = [Node(self, spec) for spec in specs]
        inherited = {node.op.device for node in (self.inputs[:1] if self.makes_pixels else self.inputs)}
        self.device: str = next((device for device in ("gpu", "auto") if device in inherited), "cpu")
        if self.makes_pixels:
            self.take_device_of_call()

    def take_device_of_call(self) -> None:
        self.device = "gpu" if self.call.device == "mixed" else self.call.device or self.device


def _arithmetic(operation: str, reflected: bool = False) -> Callable[..., "Node"]:
    def apply(*operands: Any) -> "Node":
        return OPERATORS["arithmetic"](operation, operands[::-1] if reflected else operands)

    return apply


class Node:
    """A value that each sample has. Pass it to operators, or combine it with Python's."""

    __array_ufunc__ = None  # so that `array * node` comes to us

    def __init__(self, op: Op, spec: Spec) -> None:
        self.op, self.spec, self.call, self.key = op, spec, op.call, next(_serials)
        self.frames: Frames | None = op.frames
        self.pictures: Node | None = None
        """Of a sequence: its frames, once something has made or asked for them."""
        self.size: Node | None = None
        """Of a picture: its width and height, once something has asked."""
        self.stated_size: Node | None = None
        """Of an encoded image: the height and width that its annotations say it has."""

    def __repr__(self) -> str:
        return f"<fn.{self.op.call.name}: {self.spec}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _output_of, (self.call, self.place)

    @property
    def place(self) -> int:
        """Among the outputs of its call."""
        return next(place for place, node in enumerate(self.call.outputs) if node is self)

    def __bool__(self) -> NoReturn:
        raise PipelineError(
            "A node has a different value for each sample, so `if`, `and`, `or` and `not` cannot use it. "
            "Choose per sample with fn.cond, fn.one_of or an operator's p=, and combine conditions with & | ~."
        )

    def __iter__(self) -> NoReturn:
        raise PipelineError(f"fn.{self.op.call.name} has one output, which cannot be unpacked. Index it for its parts.")

    def __getitem__(self, key: Any) -> "Node":
        return OPERATORS["subscript"](self, key)

    def cpu(self) -> "Node":
        return self if self.op.device == "cpu" else OPERATORS["copy"](self, device="cpu")

    def gpu(self) -> "Node":
        is_there = self.op.device == "gpu" and self.spec is not UNKNOWN
        return self if is_there else OPERATORS["copy"](self, device="gpu")

    __hash__ = object.__hash__
    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", True)
    __sub__, __rsub__ = _arithmetic("subtract"), _arithmetic("subtract", True)
    __mul__, __rmul__ = _arithmetic("multiply"), _arithmetic("multiply", True)
    __truediv__, __rtruediv__ = _arithmetic("divide"), _arithmetic("divide", True)
    __floordiv__, __rfloordiv__ = _arithmetic("floor_divide"), _arithmetic("floor_divide", True)
    __mod__, __rmod__ = _arithmetic("remainder"), _arithmetic("remainder", True)
    __pow__, __rpow__ = _arithmetic("power"), _arithmetic("power", True)
    __and__, __rand__ = _arithmetic("bitwise_and"), _arithmetic("bitwise_and", True)
    __or__, __ror__ = _arithmetic("bitwise_or"), _arithmetic("bitwise_or", True)
    __xor__, __rxor__ = _arithmetic("bitwise_xor"), _arithmetic("bitwise_xor", True)
    __lshift__, __rlshift__ = _arithmetic("left_shift"), _arithmetic("left_shift", True)
    __rshift__, __rrshift__ = _arithmetic("right_shift"), _arithmetic("right_shift", True)
    __lt__, __le__ = _arithmetic("less"), _arithmetic("less_equal")
    __gt__, __ge__ = _arithmetic("greater"), _arithmetic("greater_equal")
    __eq__, __ne__ = _arithmetic("equal"), _arithmetic("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = _arithmetic("negative"), _arithmetic("positive")
    __abs__, __invert__ = _arithmetic("absolute"), _arithmetic("invert")


def mixing(node: Node, mixes_samples: bool = True) -> Node:
    node.op.mixes_samples = mixes_samples
    return node


def _output_of(call: Call, place: int) -> Node:
    return call.outputs[place]


def nodes_in(value: Any) -> list[Node]:
    if isinstance(value, Node):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return []
    return [node for part in value if isinstance(part, Node | dict | list | tuple) for node in nodes_in(part)]


def _ancestors(last: Iterable[Any], parents: Callable[[Any], Iterable[Any]]) -> list[Any]:
    seen, waiting = set(), list(last)
    while waiting:
        if (item := waiting.pop()) not in seen:
            seen.add(item)
            waiting += parents(item)
    return sorted(seen, key=lambda item: item.serial)


def _ops_before(op: Op) -> list[Op]:
    return [node.op for node in ([*op.inputs, op.frames.counts] if op.frames else op.inputs)]


def ops_behind(outputs: Iterable[Node]) -> list[Op]:
    """In the order that they were written, except that each comes after its inputs."""
    ordered: dict[Op, None] = {}
    waiting = _ancestors((node.op for node in outputs), _ops_before)[::-1]
    while waiting:
        earlier = [op for op in _ops_before(waiting[-1]) if op not in ordered]
        waiting += earlier[::-1]
        if not earlier:
            ordered[waiting.pop()] = None
    return list(ordered)


def calls_behind(outputs: Iterable[Node]) -> list[Call]:
    return _ancestors((node.call for node in outputs), lambda call: (node.call for node in nodes_in(call.arguments)))

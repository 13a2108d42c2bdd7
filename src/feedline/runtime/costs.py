"""The parts of a plan that time is charged to, and what one job cost each of them."""

import time
from typing import Literal, NamedTuple

from feedline.backends.meter import Doing, Meter
from feedline.graph.inputs import DecodeOp, HeaderOp
from feedline.graph.node import Call, Op
from feedline.graph.pictures import WarpOp
from feedline.plan.planner import Pass, Plan, ops_of

Kind = Literal["storage", "decoding", "operator"]
_TO_UNIX_TIME = time.time() - time.perf_counter()


def unix_time(counter: float) -> float:
    """Of a `perf_counter`, so that other machines' times can stand beside it."""
    return counter + _TO_UNIX_TIME


class Part(NamedTuple):
    kind: Kind
    name: str
    op: Op
    """The one whose line is quoted."""


class Span(NamedTuple):
    thread: str
    step: int
    doing: str
    started: float
    ended: float


class Bill(NamedTuple):
    """Plain values, which can come from another machine. Steps and parts go by their numbers."""

    parts: list[float]
    """Seconds of the workers."""
    slow_seconds: float
    """Those of `parts` that libraries took to decode."""
    is_distorted: bool
    """By compiling."""
    spans: list[Span]


class Parts(list[Part]):
    """Storage, each decoder, and each operator; or each group of them that is one loop over the pixels."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._numbers: dict[tuple[Kind, tuple[Call, ...]], int] = {}
        self._step_of = {op: number for number, step in enumerate(plan.steps) for op in ops_of(step)}
        self._own: dict[Op, int] = {}
        self._links: dict[Op, int] = {}
        for segment in (segment for step in plan.steps if isinstance(step, Pass) for segment in step.segments):
            self._add_segment(segment.ops)
        by_call = {op.call: number for op, number in reversed(self._own.items())}
        decoders = {op.inputs[0].key: number for op, number in self._own.items() if isinstance(op, DecodeOp)}
        for op in self._step_of:
            if op not in self._own:  # it reads headers for a decoder, or draws an operator's arguments, or is its own
                shared = decoders.get(op.inputs[0].key) if isinstance(op, HeaderOp) else by_call.get(op.call)
                self._own[op] = self._number("operator", [op]) if shared is None else shared
        self._storage = {op: self._number("storage", [op]) for op in self._step_of if not op.makes_pixels}

    def _add_segment(self, ops: list[Op]) -> None:
        first = ops[0]
        if isinstance(first, DecodeOp):
            self._own |= {op: self._number("decoding", [first]) for op in ops if op.call is first.call}
        rest = [op for op in ops if op not in self._own]
        if rest:
            self._own |= dict.fromkeys(rest, self._number("operator", rest))
        self._links[first] = self._own[rest[0] if rest else first]

    def _number(self, kind: Kind, ops: list[Op]) -> int:
        calls = tuple(dict.fromkeys(op.call for op in ops))
        if (kind, calls) not in self._numbers:
            self._numbers[kind, calls] = len(self)
            heaviest = next((op for op in ops if isinstance(op, WarpOp) and op.resamples), ops[0])
            self.append(Part(kind, " → ".join(call.name for call in calls), heaviest))
        return self._numbers[kind, calls]

    def number_of(self, op: Op) -> int:
        return self._own[op]

    def bill(self, meter: Meter, is_distorted: bool, is_traced: bool) -> Bill:
        """A pass is charged what its clocks say, which leaves out its threads' waits for the GIL."""
        parts, clocked = [0.0] * len(self), {op for op, _ in meter.passes}
        for op, _, doing, _, seconds in meter.stretches:
            if doing is Doing.READING or doing is Doing.STARVING:
                parts[self._storage.get(op, self._own[op])] += seconds
            elif doing is Doing.PREPARING or (doing is Doing.COMPUTING and op not in clocked):
                parts[self._own[op]] += seconds
        for first, clocks in meter.passes:
            links, decoder = clocks.seconds()
            parts[self._own[first]] += decoder
            for op, seconds in zip(clocks.ops, links, strict=True):
                parts[self._links.get(op, self._own[op])] += seconds
        slow_seconds = 0.0
        for op, _, seconds in meter.slow_decodes:
            parts[self._own[op]] += seconds if op in clocked else 0
            slow_seconds += seconds
        for op, seconds in meter.video_decodes:
            parts[self._own[op]] += seconds if op in clocked else 0
        return Bill(parts, slow_seconds, is_distorted, self._spans(meter) if is_traced else [])

    def _spans(self, meter: Meter) -> list[Span]:
        return [
            Span(thread, self._step_of[op], doing.value, unix_time(started), unix_time(started + seconds))
            for op, thread, doing, started, seconds in meter.stretches
            if doing is not Doing.STARVING
        ]

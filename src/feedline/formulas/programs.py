"""From a formula's Python to the few loops that compute it."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError
from feedline.formulas.pixels import Format, Pixels
from feedline.formulas.tape import BETWEEN, FIRST_OTHER, SOURCE, STORED, TARGET, Instruction, Kind, Tap, Tape
from feedline.formulas.values import Value, value_on

MOST_OTHERS, MOST_INSTRUCTIONS = 3, 50_000
Change = Callable[[Instruction], Instruction]


class Loop(NamedTuple):
    """Runs its instructions at each pixel of one picture."""

    instructions: tuple[Instruction, ...]
    outputs: tuple[int, ...]
    over: int
    formats: tuple[Format, ...]
    """Of every picture."""
    measures: tuple[tuple[str, int], ...] = ()
    """If its outputs are measured rather than stored: how, and into which of the sample's numbers."""
    by_value: bool = False
    """Whether one output stands for every channel, each made from that channel alone."""

    def taps(self, name: str, picture: int) -> list[Tap]:
        return [each.detail for each in self.instructions if each.name == name and each.detail.picture == picture]


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    main: Loop
    measuring: Loop | None
    """Runs first, over the whole source."""
    down: Loop | None
    """Makes each row of the picture between. That gets a margin of `beside` pixels before `main` reads it."""
    beside: int
    layers: int
    """Of the picture between. A tap's `dy` chooses one."""
    numbers: int

    @property
    def loops(self) -> list[Loop]:
        return [loop for loop in (self.measuring, self.down, self.main) if loop is not None]

    @functools.cached_property
    def read_in_place(self) -> set[int]:
        """The pictures that must have the output's size."""
        return {each.detail.picture for loop in self.loops for each in loop.instructions if each.name == "read"}

    @property
    def is_random(self) -> bool:
        return any(each.name == "key" for loop in self.loops for each in loop.instructions)

    @property
    def result(self) -> Format:
        return self.main.formats[TARGET]


class _NotByValue(Exception):
    pass


def _as_first_channel(channel: int, channels: int, formats: tuple[Format, ...], each: Instruction) -> Instruction:
    if each.name in ("x", "gather") or (each.name == "place" and each.detail != (channel, channels)):
        raise _NotByValue
    if each.name == "read":
        form = formats[each.detail.picture]
        if each.detail.channel != channel or form.channels != channels or form.planar:
            raise _NotByValue
        return each._replace(detail=each.detail._replace(channel=0))
    return each._replace(detail=(0, channels)) if each.name == "place" else each


def _by_value(loop: Loop, tape: Tape) -> Loop:
    """Interleaved channels that are all treated alike need not be taken apart."""
    flat, channels = Tape(), loop.formats[loop.over].channels
    try:
        outputs = [
            flat.copied(tape, [term], functools.partial(_as_first_channel, at % channels, channels, loop.formats))[0]
            for at, term in enumerate(loop.outputs)
        ]
    except _NotByValue:
        return loop
    if loop.formats[loop.over].planar or any(term != outputs[at - at % channels] for at, term in enumerate(outputs)):
        return loop
    return loop._replace(instructions=tuple(flat.instructions), outputs=tuple(outputs[::channels]), by_value=True)


def _loop(tape: Tape, outputs: Iterable[int], change: Change, over: int, formats: list[Format]) -> Loop:
    own = Tape()
    terms = own.copied(tape, outputs, change)
    loop = Loop(tuple(own.instructions), tuple(terms), over, tuple(formats))
    return loop if over == SOURCE else _by_value(loop, own)


def _only_own_pixel(each: Instruction) -> Instruction:
    if each.name in ("measure", "beside", "gather") or (each.name == "read" and (each.detail.dx or each.detail.dy)):
        raise PipelineError("what mean(), min() and max() measure must come from the pixel itself.")
    return each


def _only_own_column(each: Instruction) -> Instruction:
    is_column = each.name == "read" and each.detail.picture == SOURCE and not each.detail.dx
    if each.name in ("measure", "beside", "gather", "x", "place") or (each.name == "read" and not is_column):
        raise PipelineError("what beside() moves must come from the image's pixels above and below.")
    return each


def _split(whole: Tape, result: list[int], formats: list[Format], numbers: int) -> Program:
    tape = Tape()
    outputs = tape.copied(whole, result, lambda each: each)
    measures = [each for each in tape.instructions if each.name == "measure"]
    moved = [each for each in tape.instructions if each.name == "beside"]
    stored = list(dict.fromkeys(each.operands[0] for each in moved))
    beside, kind = max((abs(each.detail) for each in moved), default=0), moved[0].kind if moved else None
    if any(each.kind is not kind for each in moved) or kind is Kind.BOOL:
        raise PipelineError("what beside() moves must be numbers of one type.")
    channels = 1 if len(stored) % formats[SOURCE].channels else formats[SOURCE].channels
    if kind is not None:
        formats[BETWEEN] = Format(np.dtype(STORED[kind]), channels, formats[SOURCE].planar and channels > 1)

    def as_leaf(each: Instruction) -> Instruction:
        if each.name == "measure":
            return Instruction("number", Kind.REAL, (), numbers + measures.index(each))
        if each.name == "beside":
            layer, channel = divmod(stored.index(each.operands[0]), channels)
            return Instruction("read", each.kind, (), Tap(BETWEEN, channel, each.detail, layer))
        return each

    measuring = down = None
    if measures:
        measuring = _loop(tape, (each.operands[0] for each in measures), _only_own_pixel, SOURCE, formats)
        measuring = measuring._replace(measures=tuple((each.detail, at) for at, each in enumerate(measures, numbers)))
    if moved:
        down = _loop(tape, stored, _only_own_column, BETWEEN, formats)
    main = _loop(tape, outputs, as_leaf, TARGET, formats)
    return Program(main, measuring, down, beside, len(stored) // channels, numbers + len(measures))


@functools.lru_cache(maxsize=1024)
def trace(
    function: Callable[..., Any],
    source: Format,
    target: Format,
    counts: tuple[tuple[str, int], ...],
    others: tuple[tuple[str, Format], ...],
    constants: tuple[tuple[str, Any], ...],
) -> Program:
    """`counts` says how many numbers each per-sample argument has. The function decides the target's channels."""
    if len(others) > MOST_OTHERS:
        raise PipelineError(f"a formula can read {MOST_OTHERS} other images at most.")
    tape, arguments, numbers = Tape(), dict(constants), 0
    for name, count in counts:
        terms = [tape.add(Instruction("number", Kind.REAL, (), numbers + at)) for at in range(count)]
        arguments[name], numbers = Value(tape, terms), numbers + count
    arguments |= {name: Pixels(tape, picture, form) for picture, (name, form) in enumerate(others, FIRST_OTHER)}
    result = function(Pixels(tape, SOURCE, source), **arguments)
    terms = [] if result is None else value_on(tape, result).terms
    if not terms:
        raise PipelineError("its function must return the pixel.")
    if len(tape.instructions) > MOST_INSTRUCTIONS:
        raise PipelineError(f"its formula is past the limit of {MOST_INSTRUCTIONS:,} operations a pixel.")
    target = target._replace(channels=len(terms), planar=target.planar and len(terms) > 1)
    return _split(tape, terms, [target, source, source, *(form for _, form in others)], numbers)

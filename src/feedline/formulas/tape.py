"""Straight-line programs over one output pixel. A term is the number of the instruction that makes it."""

import enum
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Kind(enum.IntEnum):
    """Each holds the values of those before it. INT has 32 bits and wraps; REAL is float32."""

    BOOL = 0
    BYTE = 1
    INT = 2
    REAL = 3


STORED = {Kind.BOOL: "bool", Kind.BYTE: "uint8", Kind.INT: "int32", Kind.REAL: "float32"}
TARGET, SOURCE, BETWEEN, FIRST_OTHER = range(4)
"""The pictures that a program touches."""


class Tap(NamedTuple):
    """Which value a "read" or a "gather" takes, relative to the output's position or to where a "locate" says."""

    picture: int
    channel: int
    dx: int = 0
    dy: int = 0


class Instruction(NamedTuple):
    name: str
    kind: Kind
    operands: tuple[int, ...] = ()
    detail: Any = None


class Tape:
    """An instruction is recorded once, however often it is asked for."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._terms: dict[Instruction, int] = {}

    def add(self, instruction: Instruction) -> int:
        if instruction not in self._terms:
            self._terms[instruction] = len(self.instructions)
            self.instructions.append(instruction)
        return self._terms[instruction]

    def as_kind(self, term: int, kind: Kind) -> int:
        """A REAL is rounded to the nearest. Narrowing saturates."""
        return term if self.instructions[term].kind is kind else self.add(Instruction("convert", kind, (term,)))

    def copied(self, source: "Tape", outputs: Iterable[int], change: Callable[[Instruction], Instruction]) -> list[int]:
        """Record what these terms of another tape need, with each instruction changed, and nothing else."""
        wanted = list(outputs)
        changed, waiting = {}, list(wanted)
        while waiting:
            if (term := waiting.pop()) not in changed:
                changed[term] = change(source.instructions[term])
                waiting += changed[term].operands
        terms: dict[int, int] = {}
        for term, instruction in sorted(changed.items()):
            terms[term] = self.add(instruction._replace(operands=tuple(terms[each] for each in instruction.operands)))
        return [terms[term] for term in wanted]

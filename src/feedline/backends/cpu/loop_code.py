"""Compile a formula's loop to a function of a frame's address."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from feedline.backends.cpu.frames import FRAME, PICTURE, PICTURES, TILE_COLUMNS
from feedline.backends.cpu.loop_access import Access, Located
from feedline.backends.cpu.loop_maths import F32, I32, I64, Maths
from feedline.core.jit import compile_function
from feedline.core.memory import offset_of, pointer
from feedline.formulas.programs import Loop
from feedline.formulas.tape import SOURCE, TARGET, Instruction, Kind

_VARYING = frozenset({"x", "place", "read", "gather"})
_F64 = ir.DoubleType()
_SHORT_LOOP = 32


def _is_wide(loop: Loop) -> bool:
    """Whether any value that differs along a row is wider than a byte."""
    varies: list[bool] = []
    for each in loop.instructions:
        varies.append(each.name in _VARYING or any(varies[term] for term in each.operands))
    kinds = [each.kind for each, flag in zip(loop.instructions, varies, strict=True) if flag]
    if any(each.name == "gather" for each in loop.instructions):
        return True
    return max([loop.formats[loop.over].kind, *kinds]) > Kind.BYTE


def lanes_of(loop: Loop) -> int:
    """Several vectors at once, where registers are likely to suffice."""
    if not _is_wide(loop):
        return 32
    return 8 if not loop.by_value else 32 if len(loop.instructions) < _SHORT_LOOP else 16


def _before_gathers(loop: Loop) -> set[int]:
    """The terms that no gather leads to."""
    late: set[int] = set()
    for term, each in enumerate(loop.instructions):
        if each.name == "gather" or late.intersection(each.operands):
            late.add(term)
    return set(range(len(loop.instructions))) - late


class _Writer:
    def __init__(self, function: Any, loop: Loop, lanes: int) -> None:
        self._builder = ir.IRBuilder(function.append_basic_block())
        self._frame, self._loop, self._maths = function.args[0], loop, Maths(self._builder, lanes, _is_wide(loop))
        self._pictures = [
            Located(*(self._field(name, offset_of(PICTURE, field)) for field in Located._fields))
            for name in PICTURES[: len(loop.formats)]
        ]
        self._over = self._pictures[loop.over]
        self._step = loop.formats[loop.over].channels if loop.by_value else 1
        # Loaded before the loops, where no store can be suspected of changing them.
        self._columns = (
            (self._field("left"), self._field("right")) if loop.over == TARGET else (I64(0), self._over.width)
        )
        self._ahead, self._ahead_row = self._field("ahead"), self._field("ahead_row")
        self._values = {
            term: value for term, each in enumerate(loop.instructions) if (value := self._fixed(each)) is not None
        }

    def _field(self, name: str, offset: int = 0, element: Any = I64) -> Any:
        address = self._builder.add(self._frame, I64(offset_of(FRAME, name) + offset))
        return self._builder.load(pointer(self._builder, address, element))

    def _number(self, place: int) -> Any:
        return pointer(self._builder, self._builder.add(self._field("numbers"), I64(4 * place)), F32)

    def _fixed(self, each: Instruction) -> Any:
        if each.name == "constant":
            return self._maths.constant(each.kind, each.detail)
        if each.name == "number":
            return self._maths.splat(self._builder.load(self._number(each.detail)))
        if each.name == "key":
            return self._maths.splat(self._field("key", 4 * each.detail, I32))
        return (
            self._maths.splat(getattr(self._pictures[each.detail], each.name)) if each.name in Located._fields else None
        )

    def _counting_from(self, start: Any, step: int = 1) -> Any:
        steps = ir.Constant(self._maths.vector(I32), list(range(0, step * self._maths.lanes, step)))
        return self._builder.add(self._maths.splat(start), steps)

    def _place(self, channel: int, channels: int, start: Any, y: Any) -> Any:
        builder, step = self._builder, channels // self._step
        row = builder.mul(builder.mul(y, self._over.width), I64(channels))
        return self._counting_from(builder.add(builder.add(row, builder.mul(start, I64(step))), I64(channel)), step)

    def _evaluate(
        self, terms: Iterable[int], known: dict[int, Any], access: Access, start: Any, y: Any
    ) -> dict[int, Any]:
        values = self._values | known
        for term in terms:
            name, kind, inputs, detail = self._loop.instructions[term]
            operands = [values[each] for each in inputs]
            if name in ("x", "y"):
                values[term] = self._counting_from(start) if name == "x" else self._maths.splat(y)
            elif name == "place":
                values[term] = self._place(detail[0], detail[1], start, y)
            elif name in ("read", "locate", "gather"):
                values[term] = getattr(access, name)(detail, *operands)
            elif name == "convert":
                values[term] = self._maths.convert(operands[0], kind)
            elif operands:
                values[term] = self._maths.apply(name, operands, kind)
        return values

    @contextlib.contextmanager
    def _each_row(self) -> Iterator[Any]:
        with cgutils.for_range_slice(self._builder, self._field("top"), self._field("bottom"), I64(1)) as (y, _):
            yield y

    @contextlib.contextmanager
    def _each_block(self) -> Iterator[tuple[Any, Any]]:
        """Where it starts, and where its new pixels do: the last of a row overlaps the one before."""
        builder, lanes = self._builder, I64(self._maths.lanes)
        first, count = (builder.mul(column, I64(self._step)) for column in self._columns)
        last = builder.sub(count, lanes)
        with cgutils.for_range_slice(builder, first, count, lanes) as (fresh, _):
            yield builder.select(builder.icmp_signed("<", fresh, last), fresh, last), fresh

    def _kept(self, array: Any, fresh: Any) -> Any:
        block = self._builder.udiv(self._builder.sub(fresh, self._columns[0]), I64(self._maths.lanes))
        return self._builder.gep(array, [block])

    def _write_before_gathers(self, early: set[int], y: Any) -> dict[int, Any]:
        """Finding a pixel and then blending it is too long a chain for the CPU to overlap, so each gets its own loop.

        Returns the arrays in which this one leaves what the next needs.
        """
        loop, blocks = self._loop, TILE_COLUMNS // self._maths.lanes
        late = (each for term, each in enumerate(loop.instructions) if term not in early)
        wanted = {*loop.outputs, *(term for each in late for term in each.operands)}.intersection(early)
        with self._each_block() as (start, fresh):
            access, arrays = Access(self._maths, loop, self._pictures, start, y), {}
            values = self._evaluate(sorted(early), {}, access, start, y)
            for term in sorted(wanted - self._values.keys()):
                arrays[term] = cgutils.alloca_once(self._builder, values[term].type, blocks)
                self._builder.store(values[term], self._kept(arrays[term], fresh))
                if loop.instructions[term][::3] == ("locate", SOURCE):
                    access.prefetch_around(values[term])
        return arrays

    def write_storing(self) -> None:
        builder, loop = self._builder, self._loop
        early = _before_gathers(loop) if loop.taps("gather", SOURCE) else set()
        late = [term for term in range(len(loop.instructions)) if term not in early]
        with self._each_row() as y:
            arrays = self._write_before_gathers(early, y) if early else {}
            with self._each_block() as (start, fresh):
                access = Access(self._maths, loop, self._pictures, start, y)
                if loop.over == TARGET and not early:
                    access.prefetch(builder.add(self._ahead, builder.mul(y, self._ahead_row)))
                known = {term: builder.load(self._kept(array, fresh)) for term, array in arrays.items()}
                values = self._evaluate(late, known, access, start, y)
                access.store([values[term] for term in loop.outputs])
        builder.ret_void()

    def write_measuring(self) -> None:
        builder, maths, loop = self._builder, self._maths, self._loop
        ways, kinds = [way for way, _ in loop.measures], [loop.instructions[term].kind for term in loop.outputs]
        running = [
            cgutils.alloca_once_value(builder, maths.convert(maths.constant(F32, _START[way]), kind))
            for way, kind in zip(ways, kinds, strict=True)
        ]
        totals = [cgutils.alloca_once_value(builder, maths.constant(_F64, 0)) for _ in ways]
        zero = maths.constant(F32, 0)
        with self._each_row() as y:
            with self._each_block() as (start, fresh):
                is_new = maths.compare(">=", self._counting_from(start), maths.splat(fresh))
                access = Access(maths, loop, self._pictures, start, y)
                values = self._evaluate(range(len(loop.instructions)), {}, access, start, y)
                outputs = [values[term] for term in loop.outputs]
                for way, slot, value in zip(ways, running, outputs, strict=True):
                    name, value = ("add", builder.select(is_new, value, zero)) if way == "mean" else (way, value)
                    builder.store(maths.apply(name, [value, builder.load(slot)]), slot)
            for way, slot, total in zip(ways, running, totals, strict=True):
                if way == "mean":  # float32 would drift over more than a row
                    builder.store(
                        builder.fadd(builder.load(total), builder.fpext(builder.load(slot), maths.vector(_F64))), total
                    )
                    builder.store(zero, slot)
        pixels = maths.splat(builder.sitofp(builder.mul(self._over.width, self._over.height), _F64))
        for (way, place), slot, total in zip(loop.measures, running, totals, strict=True):
            share = builder.fptrunc(builder.fdiv(builder.load(total), pixels), maths.vector(F32))
            value = share if way == "mean" else maths.convert(builder.load(slot), Kind.REAL)
            builder.store(self._across_lanes("add" if way == "mean" else way, value), self._number(place))
        builder.ret_void()

    def _across_lanes(self, name: str, value: Any) -> Any:
        lanes = self._maths.lanes
        for distance in (1 << power for power in range(lanes.bit_length() - 1)):
            value = self._maths.apply(name, [value, self._maths.shuffle(value, [at ^ distance for at in range(lanes)])])
        return self._builder.extract_element(value, I32(0))


_START = {"mean": 0.0, "minimum": float("inf"), "maximum": float("-inf")}


@functools.cache
def compiled(loop: Loop, lanes: int) -> int:
    """Its address. It needs rows of at least `lanes` pixels, or values if it runs by value."""

    def write(function: Any) -> None:
        writer = _Writer(function, loop, lanes)
        writer.write_measuring() if loop.measures else writer.write_storing()

    return compile_function(write)

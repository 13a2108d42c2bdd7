"""How a compiled loop reads and writes pictures, a block of pixels at a time.

Bounds: a block lies within its row, and exactly its bytes are touched. Neighbours are read from a source that has been
given a margin. A gather's place is clamped to that margin, or to another picture's own pixels.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from feedline.backends.cpu import loop_bytes
from feedline.backends.cpu.loop_maths import F32, I8, I32, I64, Maths
from feedline.core.memory import pointer, prefetch_line
from feedline.formulas.pixels import Format
from feedline.formulas.programs import Loop
from feedline.formulas.tape import BETWEEN, SOURCE, Kind, Tap


class Located(NamedTuple):
    """A picture's fields of the frame."""

    origin: Any
    row: Any
    plane: Any
    width: Any
    height: Any


def gather_span(loop: Loop) -> tuple[int, int]:
    """The least and the greatest offset of the source's gathers, along either axis."""
    offsets = [0, *(step for tap in loop.taps("gather", SOURCE) for step in (tap.dx, tap.dy))]
    return min(offsets), max(offsets)


def _element(dtype: np.dtype) -> Any:
    return F32 if dtype == np.float32 else ir.IntType(8 * dtype.itemsize)


class Access:
    def __init__(self, maths: Maths, loop: Loop, pictures: list[Located], start: Any, y: Any) -> None:
        """`start` counts values in a loop by value, and otherwise pixels."""
        self._maths, self._builder, self._loop = maths, maths.builder, loop
        self._pictures, self._start, self._y = pictures, start, y
        self._span = gather_span(loop)
        self._known: dict[Any, Any] = {}

    def _once(self, key: Any, make: Any) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def _sum(self, first: Any, *products: tuple[Any, Any]) -> Any:
        for factors in products:
            first = self._builder.add(
                first, self._builder.mul(*(I64(at) if isinstance(at, int) else at for at in factors))
            )
        return first

    def _woven(self, form: Format) -> int:
        """How many channels a block holds."""
        return 1 if form.planar or self._loop.by_value else form.channels

    def _corner(self, tap: Tap) -> Any:
        """The address that a tap's offsets and plane move the origin to."""
        form, picture = self._loop.formats[tap.picture], self._pictures[tap.picture]
        plane = tap.channel if form.planar else 0
        return self._sum(picture.origin, (tap.dy, picture.row), (tap.dx, form.pixel_bytes), (plane, picture.plane))

    def _block(self, tap: Tap) -> Any:
        form = self._loop.formats[tap.picture]
        step, values = self._woven(form) * form.dtype.itemsize, self._woven(form) * self._maths.lanes
        y = 0 if tap.picture == BETWEEN else self._y
        address = self._sum(self._corner(tap), (y, self._pictures[tap.picture].row), (self._start, step))
        return pointer(self._builder, address, ir.VectorType(_element(form.dtype), values))

    def _widened(self, values: Any, form: Format) -> Any:
        extend = self._builder.sext if form.dtype.kind == "i" else self._builder.zext
        return values if form.kind is Kind.REAL else extend(values, self._maths.vector(form.kind))

    def _byte_of(self, words: Any, byte: int) -> Any:
        if self._maths.has_avx2:
            return loop_bytes.byte_of(self._maths, words, byte)
        moved = self._builder.lshr(words, self._maths.constant(I32, 8 * byte))
        return self._builder.and_(moved, self._maths.constant(I32, 255))

    def read(self, tap: Tap) -> Any:
        form, maths = self._loop.formats[tap.picture], self._maths
        woven = self._woven(form)
        first = tap if woven == 1 else tap._replace(channel=0)
        if woven == 3 and form.kind is Kind.BYTE and maths.has_avx2:
            return self._once(first, lambda: loop_bytes.load_three(maths, self._block(first)))[tap.channel]
        block = self._once(first, lambda: self._builder.load(self._block(first), align=1))
        if woven == 1:
            return self._widened(block, form)
        return self._widened(maths.shuffle(block, list(range(tap.channel, woven * maths.lanes, woven))), form)

    def _back(self, picture: int) -> tuple[int, int, Any]:
        """How many pixels a gather may lie before and after a picture, and the bytes back to the first of them."""
        before, after = (self._span[1] + 1, -self._span[0]) if picture == SOURCE else (0, -1)
        pixel = self._loop.formats[picture].pixel_bytes
        return before, after, self._sum(I64(-before * pixel), (-before, self._pictures[picture].row))

    def locate(self, picture: int, x: Any, y: Any) -> Any:
        """Each lane's bytes from the first pixel that a gather may lie at."""
        maths, builder, located = self._maths, self._builder, self._pictures[picture]
        (before, after, back), pixel = self._back(picture), I64(self._loop.formats[picture].pixel_bytes)
        offsets = maths.splat(builder.neg(back))
        for place, length, stride in ((x, located.width, pixel), (y, located.height, located.row)):
            place = maths.extreme("maximum", place, maths.constant(I32, -before))
            place = maths.extreme("minimum", place, maths.splat(builder.add(length, I64(after))))
            offsets = builder.add(offsets, builder.mul(place, maths.splat(stride)))
        return offsets

    def prefetch_around(self, offsets: Any) -> None:
        """The source's rows that these lanes need first, or that the next output rows are likely to."""
        for lane, dy in ((0, self._span[0]), (0, self._span[1] + 3), (self._maths.lanes // 2, self._span[1] + 3)):
            offset = self._builder.zext(self._builder.extract_element(offsets, I32(lane)), I64)
            corner = self._corner(Tap(SOURCE, 0, 0, dy))
            prefetch_line(self._builder, self._sum(corner, (self._back(SOURCE)[2], 1), (offset, 1)))

    def _lanes(self, offsets: Any) -> list[Any]:
        """Offsets that wait in memory are loaded one by one, which is cheaper than taking a vector apart."""
        builder, lanes = self._builder, range(self._maths.lanes)
        if isinstance(offsets, ir.LoadInstr):
            words = builder.bitcast(offsets.operands[0], I32.as_pointer())
            return [builder.zext(builder.load(builder.gep(words, [I32(lane)])), I64) for lane in lanes]
        return [builder.zext(builder.extract_element(offsets, I32(lane)), I64) for lane in lanes]

    def _gathered(self, tap: Tap, offsets: Any, byte: int, element: Any, order: Sequence[int] = ()) -> Any:
        lanes, back = self._once(offsets, lambda: self._lanes(offsets)), self._back(tap.picture)[2]
        corner = pointer(self._builder, self._sum(self._corner(tap), (back, 1), (byte, 1)))
        values = ir.Constant(self._maths.vector(element), None)
        for lane, offset in enumerate([lanes[at] for at in order] or lanes):
            address = self._builder.bitcast(self._builder.gep(corner, [offset]), element.as_pointer())
            values = self._builder.insert_element(values, self._builder.load(address, align=1), I32(lane))
        return values

    def gather(self, tap: Tap, offsets: Any) -> Any:
        form, maths = self._loop.formats[tap.picture], self._maths
        within = 0 if form.planar else tap.channel * form.dtype.itemsize
        if tap.picture != SOURCE or form.kind is not Kind.BYTE:
            return self._widened(self._gathered(tap, offsets, within, _element(form.dtype)), form)
        # A margin has room to spare, so one load can fetch the bytes of neighbouring taps.
        least, most = self._span
        first = tap._replace(dx=least, channel=tap.channel if form.planar else 0)
        size = 4 if (most - least + 1) * form.pixel_bytes <= 4 else 8
        word, byte = divmod((tap.dx - least) * form.pixel_bytes + within, size)
        # In this order, the halves of long words come together without crossing between a vector's halves.
        order = [0, 1, 4, 5, 2, 3, 6, 7] if size == 8 and maths.lanes == 8 else list(range(maths.lanes))
        key, element = (first, offsets, word), ir.IntType(8 * size)
        words = self._once(key, lambda: self._gathered(first, offsets, word * size, element, order))
        halves = self._builder.bitcast(words, ir.VectorType(I32, maths.lanes * size // 4))
        return self._byte_of(maths.shuffle(halves, [at * size // 4 + byte // 4 for at in order]), byte % 4)

    def _stored(self, value: Any, form: Format) -> Any:
        if form.kind is Kind.REAL:
            return self._maths.convert(value, form.kind)
        if value.type.element == I8 and form.kind is Kind.BYTE:
            return value
        limits = np.iinfo(form.dtype)
        whole = self._maths.nearest(value, limits.min, limits.max)
        return self._builder.trunc(whole, self._maths.vector(_element(form.dtype)))

    def _blocks(self, values: list[Any], form: Format) -> list[Any]:
        """One for each plane."""
        maths, woven = self._maths, self._woven(form)
        if form.kind is Kind.BYTE and maths.has_avx2 and woven <= 4:
            whole = [maths.unclamped(value, 255) for value in values]
            return [loop_bytes.woven(maths, whole)] if woven > 1 else [loop_bytes.packed(maths, at) for at in whole]
        blocks = [self._stored(value, form) for value in values]
        order = [channel * maths.lanes + lane for lane in range(maths.lanes) for channel in range(woven)]
        return [maths.shuffle(maths.join(blocks), order)] if woven > 1 else blocks

    def store(self, values: list[Any]) -> None:
        form = self._loop.formats[self._loop.over]
        channels = 1 if self._loop.by_value else form.channels
        for layer in range(len(values) // channels):
            for plane, block in enumerate(self._blocks(values[layer * channels : (layer + 1) * channels], form)):
                self._builder.store(block, self._block(Tap(self._loop.over, plane, 0, layer)), align=1)

    def prefetch(self, row: Any) -> None:
        """The source's block in the row at this address."""
        form = self._loop.formats[SOURCE]
        prefetch_line(self._builder, self._sum(row, (self._start, self._woven(form) * form.dtype.itemsize)))

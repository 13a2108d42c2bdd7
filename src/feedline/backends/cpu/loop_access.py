"""How a compiled loop reads and writes pictures, a block of pixels at a time.

Bounds: a block lies within its row, and exactly its bytes are touched. Neighbours are read from a source that has been
given a margin. A gather's place is clamped to that margin, or to another picture's own pixels.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from feedline.backends.cpu.loop_maths import F32, I8, I32, I64, Maths
from feedline.core.memory import pointer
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
        if form.kind is not Kind.INT:
            return values
        return (self._builder.sext if form.dtype.kind == "i" else self._builder.zext)(values, self._maths.vector(I32))

    def _byte_of(self, words: Any, byte: int) -> Any:
        return self._builder.trunc(
            self._builder.lshr(words, self._maths.constant(I32, 8 * byte)), self._maths.vector(I8)
        )

    def read(self, tap: Tap) -> Any:
        form, maths = self._loop.formats[tap.picture], self._maths
        woven = self._woven(form)
        first = tap if woven == 1 else tap._replace(channel=0)
        block = self._once(first, lambda: self._builder.load(self._block(first), align=1))
        if woven == 1:
            return self._widened(block, form)
        return self._widened(maths.shuffle(block, list(range(tap.channel, woven * maths.lanes, woven))), form)

    def _offsets(self, picture: int, x: Any, y: Any) -> tuple[list[Any], Any]:
        """Of each lane's pixel, from a corner that lies this far before the origin."""
        maths, builder, located = self._maths, self._builder, self._pictures[picture]
        before, after = (self._span[1] + 1, -self._span[0]) if picture == SOURCE else (0, -1)
        offsets, pixel = maths.constant(I32, 0), I64(self._loop.formats[picture].pixel_bytes)
        for place, length, stride in ((x, located.width, pixel), (y, located.height, located.row)):
            place = maths.extreme("maximum", place, maths.constant(I32, -before))
            place = maths.extreme("minimum", place, maths.splat(builder.add(length, I64(after))))
            offsets = builder.add(
                offsets, builder.mul(builder.add(place, maths.constant(I32, before)), maths.splat(stride))
            )
        lanes = [builder.zext(builder.extract_element(offsets, I32(lane)), I64) for lane in range(maths.lanes)]
        return lanes, self._sum(I64(0), (-before, pixel), (-before, located.row))

    def _gathered(self, tap: Tap, x: Any, y: Any, byte: int, element: Any) -> Any:
        lanes, back = self._once((tap.picture, x, y), lambda: self._offsets(tap.picture, x, y))
        corner = pointer(self._builder, self._sum(self._corner(tap), (back, 1), (byte, 1)))
        values = ir.Constant(self._maths.vector(element), None)
        for lane, offset in enumerate(lanes):
            address = self._builder.bitcast(self._builder.gep(corner, [offset]), element.as_pointer())
            values = self._builder.insert_element(values, self._builder.load(address, align=1), I32(lane))
        return values

    def gather(self, tap: Tap, x: Any, y: Any) -> Any:
        form, maths = self._loop.formats[tap.picture], self._maths
        within = 0 if form.planar else tap.channel * form.dtype.itemsize
        if tap.picture != SOURCE or form.kind is not Kind.BYTE:
            return self._widened(self._gathered(tap, x, y, within, _element(form.dtype)), form)
        # A margin has room to spare, so one load can fetch the bytes of neighbouring taps.
        least, most = self._span
        first = tap._replace(dx=least, channel=tap.channel if form.planar else 0)
        size = 4 if (most - least + 1) * form.pixel_bytes <= 4 else 8
        word, byte = divmod((tap.dx - least) * form.pixel_bytes + within, size)
        words = self._once((first, x, y, word), lambda: self._gathered(first, x, y, word * size, ir.IntType(8 * size)))
        halves = self._builder.bitcast(words, ir.VectorType(I32, maths.lanes * size // 4))
        return self._byte_of(maths.shuffle(halves, list(range(byte // 4, halves.type.count, size // 4))), byte % 4)

    def _stored(self, value: Any, form: Format) -> Any:
        if form.kind is not Kind.INT:
            return self._maths.convert(value, form.kind)
        limits = np.iinfo(form.dtype)
        whole = self._maths.nearest(value, limits.min, limits.max)
        return self._builder.trunc(whole, self._maths.vector(_element(form.dtype)))

    def store(self, values: list[Any]) -> None:
        form, maths = self._loop.formats[self._loop.over], self._maths
        channels = 1 if self._loop.by_value else form.channels
        for layer in range(len(values) // channels):
            blocks = [self._stored(value, form) for value in values[layer * channels : (layer + 1) * channels]]
            if (woven := self._woven(form)) > 1:
                order = [channel * maths.lanes + lane for lane in range(maths.lanes) for channel in range(woven)]
                blocks = [maths.shuffle(maths.join(blocks), order)]
            for channel, block in enumerate(blocks):
                self._builder.store(block, self._block(Tap(self._loop.over, channel, 0, layer)), align=1)

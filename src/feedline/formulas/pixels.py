"""An image as a formula sees it: from the output pixel that is being made."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import PipelineError
from feedline.formulas.tape import SOURCE, STORED, Instruction, Kind, Tap, Tape
from feedline.formulas.values import Value, record, value_on

MOST_REACH = 255
_GOLDEN, _ROW_STEP = 0x9E3779B9, 0x85EBCA6B


class Format(NamedTuple):
    dtype: np.dtype
    channels: int
    planar: bool = False
    white: float = 255
    is_normalised: bool = False

    @property
    def kind(self) -> Kind:
        return Kind.BYTE if self.dtype == np.uint8 else Kind.INT if self.dtype.kind in "iu" else Kind.REAL

    @property
    def planes(self) -> int:
        return self.channels if self.planar else 1

    @property
    def pixel_bytes(self) -> int:
        """Within a plane."""
        return self.dtype.itemsize * self.channels // self.planes


def _unsigned_shift(word: Any, count: int) -> Any:
    return word >> count & (1 << 32 - count) - 1


class Pixels:
    def __init__(self, tape: Tape, picture: int, form: Format) -> None:
        self._tape, self._picture, self._form = tape, picture, form
        self._draws = itertools.count(1 + (picture - SOURCE << 16))
        self.channels, self.dtype = form.channels, form.dtype
        self.is_normalised = form.is_normalised
        self.is_integer = form.kind is not Kind.REAL
        self.x, self.y = (self._leaves(name, Kind.INT, None).astype(np.float32) for name in "xy")
        """The output pixel's column and row, from 0."""
        self.width, self.height = (
            self._leaves(name, Kind.INT, picture).astype(np.float32) for name in ("width", "height")
        )

    @property
    def white(self) -> float:
        """The brightest level: 255 for 8-bit pixels, whatever their dtype now; 1 for other floats."""
        if self.is_normalised:
            raise PipelineError(
                "needs floats from 0 to 1, or 8-bit levels, but this image has been normalised or scaled to another "
                "range. Apply it before that step."
            )
        return self._form.white

    def _leaves(self, name: str, kind: Kind, *details: Any) -> Any:
        return Value(self._tape, [self._tape.add(Instruction(name, kind, (), detail)) for detail in details])

    def _taps(self, dx: int, dy: int) -> list[Tap]:
        if not all(isinstance(step, int | np.integer) and abs(step) <= MOST_REACH for step in (dx, dy)):
            raise PipelineError(f"an offset must be a constant whole number up to {MOST_REACH}. Use at() for others.")
        if self._picture != SOURCE and (dx or dy):
            raise PipelineError("only the first image has neighbours. Use at() for another's.")
        return [Tap(self._picture, channel, int(dx), int(dy)) for channel in range(self.channels)]

    @property
    def pixel(self) -> Any:
        """A number for each channel."""
        return self.near(0, 0)

    def as_stored(self, value: Any) -> Any:
        """Rounded and saturated now, rather than at the end. Work on bytes alone is several times faster."""
        stored = value_on(self._tape, value).astype(STORED[self._form.kind])
        if self._form.kind is not Kind.INT:
            return stored
        return np.clip(stored, np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)

    def near(self, dx: int, dy: int) -> Any:
        """The pixel this far to the right and down."""
        return self._leaves("read", self._form.kind, *self._taps(dx, dy))

    def at(self, x: Any, y: Any, dx: int = 0, dy: int = 0) -> Any:
        """The pixel nearest to any column and row, or a neighbour of it. Several columns or rows are one a channel."""
        column, row = (value_on(self._tape, place).astype(np.int32) for place in (x, y))
        if not {len(column), len(row)} <= {1, self.channels}:
            raise PipelineError("at() takes one column and row, or one for each channel.")
        places = record("locate", Kind.INT, column, row, detail=self._picture)
        taps = enumerate(self._taps(dx, dy))
        parts = [record("gather", self._form.kind, places[at % len(places)], detail=tap) for at, tap in taps]
        return value_on(self._tape, parts)

    def beside(self, value: Any, dx: int) -> Any:
        """What a value made from this column's pixels is, this far to the right: half of a separable filter."""
        return record("beside", value.kind, value, detail=self._taps(dx, 0)[0].dx)

    def mean(self, value: Any) -> Any:
        """Of each number of a value, over the whole image. Like `min` and `max`, it costs a pass."""
        return record("measure", Kind.REAL, value.astype(np.float32), detail="mean")

    def min(self, value: Any) -> Any:
        return record("measure", Kind.REAL, np.maximum(value, value), detail="minimum")

    def max(self, value: Any) -> Any:
        return record("measure", Kind.REAL, np.maximum(value, value), detail="maximum")

    def _unit(self, counter: Any, draw: int) -> Any:
        """A hash of the counter, keyed by the sample's own draw. The multipliers are from Wellons's search."""
        first, second = self._leaves("key", Kind.INT, 0, 1) + draw * _GOLDEN % (1 << 32)
        word = counter + first
        word = (word ^ _unsigned_shift(word, 16)) * 0x21F0AAAD ^ second
        word = (word ^ _unsigned_shift(word, 15)) * 0x735A2D97
        return _unsigned_shift(word ^ _unsigned_shift(word, 15), 8) * 2.0**-24

    def uniform(self, each_channel: bool = False) -> Any:
        """A new random number in [0, 1) for each pixel, or for each of its channels."""
        places = [(channel, self.channels) for channel in range(self.channels)] if each_channel else [(0, 1)]
        return self._unit(self._leaves("place", Kind.INT, *places), next(self._draws))

    def normal(self, each_channel: bool = False) -> Any:
        """Likewise, from the standard normal distribution."""
        radius = np.sqrt(np.maximum(-2.0 * np.log(1.0 - self.uniform(each_channel)), 0.0))
        return radius * np.cos(2 * math.pi * self.uniform(each_channel))

    def uniform_at(self, x: Any, y: Any, layer: int = 0) -> Any:
        """The random number in [0, 1) that this sample has at a point of a whole-numbered grid."""
        column, row = (value_on(self._tape, place).astype(np.int32) for place in (x, y))
        return self._unit(column + row * _ROW_STEP, -layer)

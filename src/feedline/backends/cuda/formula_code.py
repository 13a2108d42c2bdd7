"""Write a formula's loop as a kernel's body. A thread makes one pixel, or one value, or measures one column.

The text is made of the program's own names and numbers alone. Bytes and other integers are held as int32.
"""

import functools
from typing import Any

import numpy as np

from feedline.backends.cpu.frames import BORDERS
from feedline.backends.cpu.loop_access import gather_span
from feedline.backends.cpu.margins import folded
from feedline.backends.cuda import scalars
from feedline.backends.cuda.device import Body
from feedline.formulas.programs import Loop
from feedline.formulas.sampling import Border
from feedline.formulas.tape import BETWEEN, SOURCE, Instruction, Kind, Tap

START, WIDTH, HEIGHT, FIELDS = range(4)
"""A sample's row of the table has these for each picture, and then its key."""

_INFIX = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "bitwise_and": "&", "bitwise_or": "|"}
_INFIX |= {"bitwise_xor": "^", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
_INFIX |= {"equal": "==", "not_equal": "!="}
_OTHERS = {"where": "{1} if {0} else {2}", "absolute": "abs({0})"}
_OTHERS |= {"left_shift": "{0} << ({1} & 31)", "right_shift": "{0} >> ({1} & 31)"}
_INVERSES = {Kind.BOOL: "not {0}", Kind.BYTE: "{0} ^ 255", Kind.INT: "~{0}"}
_HELD = {Kind.BOOL: np.bool_, Kind.BYTE: np.int32, Kind.INT: np.int32, Kind.REAL: np.float32}
_MEASURES = {
    "mean": ("{} + {}", 0),
    "minimum": ("minimum({1}, {0})", np.inf),
    "maximum": ("maximum({1}, {0})", -np.inf),
}


class _Writer:
    def __init__(self, loop: Loop, border: Border) -> None:
        self._loop, self._border, self._span = loop, border, gather_span(loop)
        self.constants: dict[str, Any] = {}

    def _constant(self, kind: Kind, number: Any) -> str:
        value = np.int64(number).astype(np.int32) if kind is Kind.INT else _HELD[kind](number)
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def _channel(self, tap: Tap) -> str:
        return "channel" if self._loop.by_value else str(tap.channel)

    def _at(self, tap: Tap, x: str, y: str, layer: int = 0) -> str:
        form, n, channel = self._loop.formats[tap.picture], tap.picture, self._channel(tap)
        pixel, start = f"({y}) * w{n} + ({x})", f"s{n} + {layer * form.channels} * w{n} * h{n}"
        within = f"{channel} * w{n} * h{n} + {pixel}" if form.planar else f"({pixel}) * {form.channels} + {channel}"
        return f"p{n}[{start} + {within}]"

    def _folded(self, place: str, length: str) -> str:
        return f"folded({place}, {length}, {BORDERS.index(self._border)})"

    def _near(self, tap: Tap, x: str, y: str) -> str:
        """Of the source, or of its border."""
        x, y = f"{x} + {tap.dx}", f"{y} + {tap.dy}"
        if self._border != "constant":
            return self._at(tap, self._folded(x, f"w{SOURCE}"), self._folded(y, f"h{SOURCE}"))
        is_inside = f"0 <= {x} < w{SOURCE} and 0 <= {y} < h{SOURCE}"
        return f"{self._at(tap, x, y)} if {is_inside} else fills[sample, {self._channel(tap)}]"

    def _read(self, tap: Tap) -> str:
        if tap.picture == BETWEEN:
            return self._at(tap, self._folded(f"x + {tap.dx}", f"w{BETWEEN}") if tap.dx else "x", "y", tap.dy)
        return self._near(tap, "x", "y") if tap.dx or tap.dy else self._at(tap, "x", "y")

    def _locate(self, picture: int, x: str, y: str) -> str:
        before, after = (self._span[1] + 1, -self._span[0]) if picture == SOURCE else (0, -1)
        places = zip((x, y), "wh", strict=True)
        return ", ".join(f"clamp(np.int64({at}), {-before}, {side}{picture} + {after})" for at, side in places)

    def _converted(self, value: str, old: Kind, lowest: int, highest: int) -> str:
        return f"clamp({f'nearest({value})' if old is Kind.REAL else f'np.int32({value})'}, {lowest}, {highest})"

    def _leaf(self, each: Instruction) -> str:
        name, detail = each.name, each.detail
        if name == "place":
            return f"(y * w{self._loop.over} + x) * {detail[1]} + {'channel' if self._loop.by_value else detail[0]}"
        if name in ("number", "key"):
            return f"numbers[sample, {detail}]" if name == "number" else f"key >> {32 * detail}"
        if name in ("constant", "read"):
            return self._constant(each.kind, detail) if name == "constant" else self._read(detail)
        return name if name in "xy" else f"{name[0]}{detail}"

    def _expression(self, each: Instruction) -> str:
        name, operands = each.name, [f"t{term}" for term in each.operands]
        if not operands:
            return self._leaf(each)
        if name == "gather":
            place = f"{operands[0]}[0]", f"{operands[0]}[1]"
            return self._near(each.detail, *place) if each.detail.picture == SOURCE else self._at(each.detail, *place)
        if name == "convert" and each.kind is not Kind.REAL:
            limits = np.iinfo(np.uint8 if each.kind is Kind.BYTE else np.int32)
            return self._converted(operands[0], self._loop.instructions[each.operands[0]].kind, limits.min, limits.max)
        if name == "reinterpret":
            name = "from_bits" if each.kind is Kind.REAL else "float_bits"
        if name in _INFIX:
            return f" {_INFIX[name]} ".join(operands)
        forms = _OTHERS | {"convert": "{0}", "invert": _INVERSES.get(each.kind, "")}
        return forms[name].format(*operands) if name in forms else f"{name}({', '.join(operands)})"

    def _terms(self) -> list[str]:
        return [
            f"t{term} = {self._locate(each.detail, *(f't{at}' for at in each.operands))}"
            if each.name == "locate"
            else f"t{term} = np.{_HELD[each.kind].__name__.replace('bool', 'bool_')}({self._expression(each)})"
            for term, each in enumerate(self._loop.instructions)
        ]

    def storing(self) -> list[str]:
        loop, n = self._loop, self._loop.over
        form = loop.formats[n]
        step, channels = (form.channels, 1) if loop.by_value else (1, form.channels)
        lines = [f"if item >= w{n} * h{n} * {step}:", "    return"]
        lines += [f"pixel, channel = split(item, {step})", f"y, x = split(pixel, w{n})", *self._terms()]
        for place, term in enumerate(loop.outputs):
            value, (layer, channel) = f"t{term}", divmod(place, channels)
            if form.kind is not Kind.REAL:
                limits = np.iinfo(form.dtype)
                value = self._converted(value, loop.instructions[term].kind, limits.min, limits.max)
            lines.append(f"{self._at(Tap(n, channel), 'x', 'y', layer)} = {value}")
        return lines

    def measuring(self) -> list[str]:
        """It leaves a row of results for each measure in the place of the target."""
        ways = [_MEASURES[way] for way, _ in self._loop.measures]
        lines = [f"if item >= w{SOURCE}:", "    return", "x = item"]
        lines += [f"m{at} = {self._constant(Kind.REAL, start)}" for at, (_, start) in enumerate(ways)]
        steps = zip(ways, self._loop.outputs, strict=True)
        inner = [
            f"m{at} = " + way.format(f"m{at}", f"np.float32(t{term})") for at, ((way, _), term) in enumerate(steps)
        ]
        lines += [f"for y in range(h{SOURCE}):", *(f"    {line}" for line in (*self._terms(), *inner))]
        return [*lines, *(f"p0[s0 + {at} * w{SOURCE} + x] = m{at}" for at in range(len(ways)))]


@functools.cache
def body_of(loop: Loop, border: Border) -> Body:
    """It takes the table, the numbers, the fills, and then each picture's buffer."""
    writer, pictures = _Writer(loop, border), range(len(loop.formats))
    lines = [f"key = table[sample, {FIELDS * len(pictures)}]"]
    fields = {"s": START, "w": WIDTH, "h": HEIGHT}
    lines += [f"{name}{n} = table[sample, {FIELDS * n + place}]" for n in pictures for name, place in fields.items()]
    lines += writer.measuring() if loop.measures else writer.storing()
    header = f"def formula(sample, item, table, numbers, fills, {', '.join(f'p{n}' for n in pictures)}):"
    names: dict[str, Any] = vars(scalars) | writer.constants | {"folded": folded, "__name__": __name__}
    exec("\n    ".join([header, *lines]), names)
    return names["formula"]

"""Seeded changes to bytes and to JSON values. None of them spells a URL."""

import copy
import re

_BYTES = [0, 1, 0x11, 0x12, 0x21, 0x22, 0x41, 0x7F, 0x80, 0xF0, 0xFF]
EXTREMES = [b"\xff" * 4, b"\xff" * 9 + b"\1", b"\xff\xff\xff\x7f", bytes(2), bytes(4), b"9" * 11, b"9" * 19]
TEXT = [*(bytes([letter]) for letter in b" \t\r\n-.,#0\"'()"), b"9" * 19, b"9" * 20, b"1e999", "é\u2028".encode()]
_VALUES = [None, True, False, 0, 1, -1, 2, 7, 0.5, -0.5, 1e5, 1e39, 1 << 31, (1 << 63) - 1, 1 << 64, -(1 << 70)]
_VALUES += ["", "x", "1", "nan", "\0", "\ud800", [], [[]], [0], [None] * 6, ["a", "b"], {}, {"x": 1}]


def mutate(contents, chance, others=(), landmarks=rb"[^\0]", words=EXTREMES, may_resize=True):
    """Changes fall anywhere, or just after a match of `landmarks`. `words` are what the format gives a meaning."""
    data = bytearray(contents)
    marks = [found.start() for found in re.finditer(landmarks, contents)] or [0]
    for _ in range(chance.choice([1, 1, 1, 2, 3, 8])):
        anywhere, mark = chance.randrange(len(data)), chance.choice(marks)
        at = min(chance.choice([anywhere, anywhere, mark, mark + chance.randrange(24)]), len(data) - 1)
        length, word = chance.choice([1, 2, 5, 40, 600]), chance.choice(words)
        match chance.randrange(14 if may_resize else 9):
            case 0 | 1 | 2 | 3:
                data[at] ^= 1 << chance.randrange(8)
            case 4:
                data[at] = chance.choice(_BYTES)
            case 5:
                data[at : at + length] = chance.randbytes(length).replace(b"\xff", b"\xfe")
            case 6:
                data[at : at + length] = (chance.choice([b"\0", b"\xff\0", b"\xaa"]) * length)[:length]
            case 7 | 8:
                data[at : at + len(word)] = word
            case 9:
                del data[at + 1 : at + 1 + length]
            case 10:
                data[at:at] = word
            case 11:
                data[at + 1 :] = chance.choice([b"", word[:1], word])
            case 12:
                data[at:at] = data[anywhere : anywhere + length]
            case _:
                other = chance.choice(others or [contents])
                data[at + 1 :] = other[chance.choice([at + 1, chance.randrange(len(other))]) :]
    return bytes(data if may_resize else data[: len(contents)])


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def mutate_json(value, chance):
    """A copy that is still JSON, with parts replaced, dropped or repeated."""
    value = copy.deepcopy(value)
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        (holder, key), (donor, other) = chance.choices(list(_places(value)), k=2)
        match chance.randrange(8):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(donor[other])
            case 2 if isinstance(holder, list):
                holder.insert(key, copy.deepcopy(holder[key]))
            case 3 if isinstance(holder[key], str) and holder[key].isascii() and holder[key]:
                holder[key] = mutate(holder[key].encode(), chance, words=TEXT).decode("latin-1")
            case 3 | 4 if type(holder[key]) in (int, float):
                holder[key] += chance.choice([-1, 1, 100])
            case _:
                holder[key] = copy.deepcopy(chance.choice(_VALUES))
    return value

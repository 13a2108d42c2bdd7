"""Read fields of a batch of protobuf messages where they lie, without copying their bytes.

Bounds: every length is checked against the end of its message before it is used.
"""

from dataclasses import dataclass

import numpy as np

from feedline.core.blobs import Blobs
from feedline.core.errors import BadSamples
from feedline.core.jit import brief_kernel, inline, routine
from feedline.core.memory import c_memcmp, load_u8, load_u32

_VARINT, _FIXED_64, _BYTES, _FIXED_32 = 0, 1, 2, 5  # wire types
_MALFORMED = 0  # as an address


@inline
def _varint(at: int, end: int) -> tuple[int, int]:
    """Its value, and the address after it."""
    value = 0
    for index in range(min(end - at, 10)):
        value |= (load_u8(at + index) & 127) << 7 * index
        if load_u8(at + index) < 128:
            return value, at + index + 1
    return 0, _MALFORMED


@routine
def _value(wire: int, at: int, end: int) -> tuple[int, int]:
    """The number, or the address of the bytes; and the address after them."""
    if wire == _FIXED_32 and end - at >= 4:
        return load_u32(at), at + 4
    if wire == _FIXED_64 and end - at >= 8:
        return 0, at + 8
    number, after = _varint(at, end)
    if wire == _BYTES and after != _MALFORMED and 0 <= number <= end - after:
        return after, after + number
    return number, after if wire == _VARINT else _MALFORMED


@brief_kernel
def _collect(addresses: np.ndarray, sizes: np.ndarray, field: int, wanted: int, found: np.ndarray) -> int:
    """Fill columns of (message, value or address, size). Returns how many there are, or ~(a malformed message)."""
    count = 0
    for message in range(len(sizes)):
        at, end, packed_end = addresses[message], addresses[message] + sizes[message], 0
        while at < end:
            tag, limit = field << 3 | wanted, packed_end
            if at >= packed_end:
                (tag, at), limit = _varint(at, end), end
                if at == _MALFORMED:
                    return ~message
            value, at = _value(tag & 7, at, limit)
            if at == _MALFORMED or tag >> 3 == 0:
                return ~message
            if tag == field << 3 | wanted:
                if count < found.shape[1]:
                    found[0, count], found[1, count], found[2, count] = message, value, at - value
                count += 1
            elif tag == field << 3 | _BYTES:  # numbers, packed
                at, packed_end = value, at
    return count


@brief_kernel
def _equal(addresses: np.ndarray, sizes: np.ndarray, text: np.ndarray, same: np.ndarray) -> None:
    for row in range(len(sizes)):
        same[row] = sizes[row] == len(text) and c_memcmp(addresses[row], np.int64(text.ctypes.data), len(text)) == 0


@dataclass
class Messages:
    """Any number for each sample. One that is absent is empty, as protobuf has it."""

    blobs: Blobs
    rows: np.ndarray
    """The sample that each belongs to, in order."""

    @classmethod
    def of(cls, records: Blobs) -> "Messages":
        return cls(records, np.arange(len(records)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> "Messages":
        return Messages(
            Blobs(self.blobs.addresses[which], self.blobs.sizes[which], self.blobs.owners), self.rows[which]
        )

    def _find(self, field: int, wire: int) -> np.ndarray:
        room = 4 * len(self)
        while True:
            found = np.empty((3, room), np.int64)
            count = _collect(self.blobs.addresses, self.blobs.sizes, field, wire, found)
            if count < 0:
                raise BadSamples({int(self.rows[~count]): "it is not a well-formed protobuf message of this format"})
            if count <= room:
                return found[:, :count]
            room = count

    def every(self, field: int) -> tuple["Messages", np.ndarray]:
        """Each value of a field of bytes or messages, and which of these messages holds it."""
        parents, addresses, sizes = self._find(field, _BYTES)
        return Messages(Blobs(addresses, sizes, self.blobs.owners), self.rows[parents]), parents

    def spread(self, parts: "Messages", parents: np.ndarray) -> "Messages":
        """For each of these, the last of its `parts`."""
        blobs = Blobs.empty(len(self))
        blobs.assign(parents, parts.blobs)
        return Messages(blobs, self.rows)

    def one(self, field: int) -> "Messages":
        return self.spread(*self.every(field))

    def numbers(self, field: int, dtype: type = np.int64) -> tuple[np.ndarray, np.ndarray]:
        """Each value of a field of int64 or float32, and which of these messages holds it."""
        parents, values, _ = self._find(field, _VARINT if dtype is np.int64 else _FIXED_32)
        return (values if dtype is np.int64 else values.astype(np.uint32).view(np.float32)), parents

    def number(self, field: int, default: np.ndarray | int = 0, dtype: type = np.int64) -> np.ndarray:
        result: np.ndarray = np.full(len(self), default, dtype)
        values, parents = self.numbers(field, dtype)
        result[parents] = values
        return result

    def equal(self, text: bytes) -> np.ndarray:
        same = np.empty(len(self), np.bool_)
        _equal(self.blobs.addresses, self.blobs.sizes, np.frombuffer(text, np.uint8), same)
        return same

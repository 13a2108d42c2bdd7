"""The commonest PNGs, faster than Pillow reads them: 8 bits a value, no interlacing, no orientation,
and a palette only for a mask.

Bounds: the inflated data is checked to be exactly the picture's rows. Vectors are read from a padded copy of each row
and written to padded rows.
"""

import struct
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from feedline.core.jit import inline, kernel
from feedline.core.lanes import Lanes, at_least, at_most, load_u8x8, load_u8x16, store, to_i16, to_u8
from feedline.core.memory import address_of, copy_bytes, load_u8

_SIGNATURE = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_VALUES_A_PIXEL = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type
_INDEX_TYPES = {0: 1, 3: 1}  # grey and palette
_HARMLESS = frozenset(
    {b"IHDR", b"PLTE", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"pHYs", b"tIME", b"bKGD", b"sBIT", b"tRNS"}
)
_TEXT, _ORIENTING_KEYS = (b"tEXt", b"zTXt", b"iTXt"), (b"XML:", b"Raw profile type exif", b"exif", b"xmp")
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_PADDING = 16


@inline
def _paeth(left: Lanes, above: Lanes, corner: Lanes) -> Lanes:
    # The nearest of the three to left + above - corner, rearranged into two comparisons.
    threshold, low, high = corner * 3 - above - left, at_most(left, above), at_least(left, above)
    inner = low ^ (low ^ corner) & (threshold - high >> 15)
    return high ^ (high ^ inner) & (low - threshold >> 15)


@kernel
def _unfilter(source: int, height: int, row_bytes: int, step: int, pixels: int, stride: int) -> bool:
    """Row -1 of `pixels` is zeros, and row -2 is room for a copy of the filtered row."""
    filtered = pixels - 2 * stride
    for row in range(pixels, pixels + height * stride, stride):
        method, left = load_u8(source), to_i16(load_u8x8(pixels - stride))
        copy_bytes(row if method == _NONE else filtered, source + 1, row_bytes)
        source, corner = source + 1 + row_bytes, left
        if method > _PAETH:
            return False
        for x in range(0, row_bytes if method == _UP else 0, 16):
            store(row + x, load_u8x16(filtered + x) + load_u8x16(row - stride + x))
        for x in range(0, 0 if method in (_NONE, _UP) else row_bytes, step):
            above = to_i16(load_u8x8(row - stride + x))
            guess = _paeth(left, above, corner) if method == _PAETH else left if method == _SUB else left + above >> 1
            left, corner = guess + to_i16(load_u8x8(filtered + x)) & 255, above
            store(row + x, to_u8(left))
    return True


@dataclass
class PlainPng:
    height: int
    width: int
    step: int
    parts: list[memoryview]
    orientation = 1

    @classmethod
    def open(cls, data: bytes, as_indices: bool = False) -> "PlainPng | None":
        steps = _INDEX_TYPES if as_indices else _VALUES_A_PIXEL
        if len(data) < 33 or not data.startswith(_SIGNATURE):
            return None
        width, height, depth, colour_type, *methods = struct.unpack_from(">IIBBBBB", data, len(_SIGNATURE))
        if depth != 8 or colour_type not in steps or any(methods) or not width or not height:
            return None
        parts: list[memoryview] = []
        view, at, after_pixels = memoryview(data), 8, False
        while at + 12 <= len(data):
            length, kind = struct.unpack_from(">I4s", data, at)
            body, end = at + 8, at + 8 + length
            if kind == b"IEND":
                return cls(height, width, steps[colour_type], parts)
            if kind == b"IDAT" and not after_pixels:
                parts.append(view[body:end])
            else:
                is_harmless = kind in _HARMLESS or (kind in _TEXT and not data.startswith(_ORIENTING_KEYS, body))
                is_whole = isal_zlib.crc32(view[at + 4 : end]).to_bytes(4) == data[end : end + 4]
                if not (is_harmless and is_whole) or (kind == b"IHDR" and at > 8):
                    return None
                after_pixels = bool(parts)
            at = end + 4
        return None

    @property
    def channels(self) -> int:
        return 3 if self.step >= 3 else 1

    def pixels(self) -> np.ndarray | None:
        """None if anything is amiss."""
        row_bytes, inflater = self.width * self.step, isal_zlib.decompressobj()
        try:
            filtered = inflater.decompress(b"".join(self.parts), self.height * (row_bytes + 1) + 1)
        except isal_zlib.error:  # type: ignore[misc]
            return None
        if not inflater.eof or len(filtered) != self.height * (row_bytes + 1):
            return None
        rows = np.empty((self.height + 2, row_bytes + _PADDING), np.uint8)
        rows[1] = 0
        source = address_of(np.frombuffer(filtered, np.uint8))
        if not _unfilter(source, self.height, row_bytes, self.step, address_of(rows[2:]), rows.strides[0]):
            return None
        return rows[2:, :row_bytes].reshape(self.height, self.width, self.step)[..., : self.channels]

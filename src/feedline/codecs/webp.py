"""Still WebP pictures through the libwebp that Pillow has loaded, without the copies of Pillow's animation decoder."""

import contextlib
import ctypes
import functools
from dataclasses import dataclass

import numpy as np

from feedline.core.memory import address_of

_EXIF, _XMP, _ANIMATION = 0x08, 0x04, 0x02  # flags of the VP8X chunk


@functools.cache
def _libwebp() -> ctypes.CDLL | None:
    """None where Pillow has no libwebp, or has hidden its symbols."""
    with contextlib.suppress(ImportError, OSError, AttributeError):
        from PIL import _webp

        library, size, number = ctypes.CDLL(_webp.__file__), ctypes.c_size_t, ctypes.c_int
        library.WebPGetInfo.argtypes = [ctypes.c_char_p, size, ctypes.POINTER(number), ctypes.POINTER(number)]
        library.WebPDecodeRGBAInto.argtypes = [ctypes.c_char_p, size, ctypes.c_void_p, size, number]
        library.WebPDecodeRGBAInto.restype = ctypes.c_void_p
        return library
    return None


@dataclass
class PlainWebp:
    height: int
    width: int
    data: bytes
    library: ctypes.CDLL
    channels = 3
    orientation = 1

    @classmethod
    def open(cls, data: bytes) -> "PlainWebp | None":
        if len(data) < 30 or data[:4] != b"RIFF" or data[8:12] != b"WEBP" or (library := _libwebp()) is None:
            return None
        is_whole = int.from_bytes(data[4:8], "little") + 8 <= len(data)
        is_plain = data[12:16] != b"VP8X" or not data[20] & (_EXIF | _XMP | _ANIMATION)
        width, height = ctypes.c_int(), ctypes.c_int()
        if is_whole and is_plain and library.WebPGetInfo(data, len(data), width, height):
            return cls(height.value, width.value, data, library)
        return None

    def pixels(self) -> np.ndarray | None:
        """None if anything is amiss."""
        rgba = np.empty((self.height, self.width, 4), np.uint8)  # the layout that libwebp writes fastest
        done = self.library.WebPDecodeRGBAInto(self.data, len(self.data), address_of(rgba), rgba.nbytes, 4 * self.width)
        return rgba[..., :3] if done else None

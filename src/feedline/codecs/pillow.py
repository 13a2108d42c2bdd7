"""Every file that the faster decoders beside this one decline."""

import functools
import io
import struct
from typing import Any, Literal

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

MAX_PIXELS = 178_956_970
"""No larger picture is decoded or made. It is Pillow's own limit, which users may have lifted."""

Form = Literal["colour", "grey", "stored", "indices"]

_GREY_MODES = frozenset({"1", "L", "LA", "La", "F"})
_DEEP_MODES = frozenset({"I", "I;16", "I;16L", "I;16B", "I;16N"})
_PNG_METADATA = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_INVERSE_ORIENTATION = {6: 8, 8: 6}


@functools.cache
def _formats() -> tuple[str, ...]:
    Image.init()
    first = ("JPEG", "PNG", "WEBP")
    return (*first, *(name for name in Image.ID if name not in (*first, "EPS")))  # EPS would run Ghostscript


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ValueError(f"its {width}×{height} pixels are past the limit of {MAX_PIXELS:,}")


class PillowImage:
    """A file whose header has been read. Any exception from here means that the file is bad."""

    def __init__(self, data: bytes, form: Form, deep: bool, upright: bool) -> None:
        """`deep` asks for 16 bits a value, and `upright` for the EXIF orientation."""
        try:
            self._image = image = Image.open(io.BytesIO(data), formats=_formats())
        except UnidentifiedImageError:
            raise ValueError("it is not an image of a kind that Pillow reads" if data else "it is empty") from None
        check_size(image.height, image.width)
        self._data, self._form, self._deep = data, form, deep
        self._mode = self._choose_mode()
        self._refuse_filler()
        self.orientation = self._orientation(upright)
        self.height, self.width, self.channels = image.height, image.width, Image.getmodebands(self._mode)

    def _choose_mode(self) -> str:
        mode = self._image.mode
        if self._deep and mode not in _DEEP_MODES and self._has_16_bit_colour():
            raise ValueError("Pillow reads only 8 of the 16 bits of its colours, so it can be decoded only as UINT8")
        if self._form == "indices" and mode not in {"1", "L", "P", *_DEEP_MODES}:
            raise ValueError(f"its pixels are {mode} colours, not class indices")
        if self._form == "indices" or mode in _DEEP_MODES:
            return "L" if mode == "1" else mode
        if self._form == "stored" and self._image.has_transparency_data:
            return "LA" if mode in _GREY_MODES else "RGBA"
        return "L" if mode in _GREY_MODES or (self._form == "grey" and mode != "RGB") else "RGB"  # kernels grey RGB

    def _has_16_bit_colour(self) -> bool:
        image: Any = self._image
        if image.format == "TIFF":
            return max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))) > 8 and image.mode != "F"
        arguments = image.tile[0].args if image.tile else ""
        return ";16B" in str(arguments) or (
            image.format == "PPM" and isinstance(arguments[-1], int) and arguments[-1] > 255
        )

    def _refuse_filler(self) -> None:
        """Many training scripts set `LOAD_TRUNCATED_IMAGES`, and Pillow then makes up what a file lacks."""
        image: Any = self._image
        read = image.fp.read if image.format in ("JPEG", "MPO") else getattr(image, "load_read", None)

        def read_or_fail(size: int) -> bytes:
            try:
                data = read(size) if read else image.fp.read(size)
            except (IndexError, struct.error):
                data = b""
            if not data:
                raise OSError("it is truncated")
            return data

        image.load_read = read_or_fail
        image.decodermaxblock = max(len(self._data), image.decodermaxblock)  # one call, so one release of the GIL

    def _orientation(self, upright: bool) -> int:
        image: Any = self._image
        stated: Any
        if image.format == "TIFF":  # Pillow turns these upright itself
            stated = 1 if upright else image.getexif().get(ExifTags.Base.Orientation)
            stated = _INVERSE_ORIENTATION.get(stated, stated)
        elif not upright:
            return 1
        elif image.format == "PNG" and not self._has_late_metadata():
            stated = Image.Image.getexif(image).get(ExifTags.Base.Orientation)  # the PNG method would decode it all
        else:
            stated = image.getexif().get(ExifTags.Base.Orientation)
        return int(stated) if stated in range(1, 9) else 1

    def _has_late_metadata(self) -> bool:
        at, after_pixels = 8, False
        while at + 8 <= len(self._data):
            length, kind = struct.unpack_from(">I4s", self._data, at)
            if after_pixels and kind in _PNG_METADATA:
                return True
            at, after_pixels = at + 12 + length, after_pixels or kind == b"IDAT"
        return False

    def pixels(self) -> np.ndarray:
        """Height × width × channels, as stored: uint8, or float32 of 16-bit values if `deep`. Call it once."""
        image: Any = self._image
        canvas = self._lend_canvas()
        try:
            image.load()
        finally:
            del self._image, image.load_read  # which refers back to the image
        if canvas is not None:
            return canvas[..., :3]
        if image.mode == "P" and self._mode in ("L", "RGB"):
            image.info.pop("transparency", None)  # or Pillow warns that it is dropped
        values = np.asarray(image if image.mode == self._mode else image.convert(self._mode))
        values = values.reshape(self.height, self.width, self.channels)  # fails if the header misled us
        if self._form == "indices":
            return self._indices(values > 0 if image.mode == "1" else values)
        if self._mode in _DEEP_MODES:
            levels = np.clip(values.astype(np.float32), 0, 65535)
            return levels if self._deep else np.rint(levels / 257).astype(np.uint8)
        return values * np.float32(257) if self._deep else values

    def _lend_canvas(self) -> np.ndarray | None:
        """Have a colour JPEG decoded into an array of ours, which saves packing it and two copies."""
        if (self._image.format, self._image.mode, self._deep) != ("JPEG", "RGB", False):
            return None
        canvas = np.zeros((self.height, self.width, 4), np.uint8)
        self._image.im = Image.frombuffer("RGBX", self._image.size, canvas, "raw", "RGBX", 0, 1).im
        return canvas

    def _indices(self, values: np.ndarray) -> np.ndarray:
        if values.dtype.itemsize > 1 and not 0 <= values.min() <= values.max() <= (65535 if self._deep else 255):
            raise ValueError(f"its indices run from {values.min()} to {values.max()}, which the dtype cannot hold")
        return values.astype(np.float32 if self._deep else np.uint8, copy=False)

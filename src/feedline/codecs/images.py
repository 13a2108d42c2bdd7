"""A batch of encoded images whose headers have been read, each assigned to our JPEG decoder or to a library."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline.codecs.jpeg.header import HEADER, ORIENTATION_UNKNOWN, header_at, read_header
from feedline.codecs.jpeg.progressive import decode_progressive
from feedline.codecs.jpeg.stream import has_end_marker
from feedline.codecs.pillow import MAX_PIXELS, Form, PillowImage, check_size
from feedline.codecs.png import PlainPng
from feedline.codecs.webp import PlainWebp
from feedline.core.blobs import MAX_RECORD_BYTES, Blobs
from feedline.core.errors import BadSamples, refuse
from feedline.core.jit import brief_kernel
from feedline.core.memory import address_of
from feedline.core.planes import Window

OURS, OURS_UNORIENTED, LIBRARY, UNFINISHED = range(4)


@brief_kernel
def _read_headers(addresses: np.ndarray, sizes: np.ndarray, headers: int, routes: np.ndarray) -> bool:
    """True if every file is ours alone."""
    plain = True
    for row in range(len(sizes)):
        data, header = addresses[row], header_at(headers, row)
        if not read_header(data, sizes[row], header) or header.height * header.width > MAX_PIXELS:
            routes[row] = LIBRARY
        elif not has_end_marker(data + header.scan, data + sizes[row]):
            routes[row] = UNFINISHED
        else:
            routes[row] = OURS_UNORIENTED if header.orientation == ORIENTATION_UNKNOWN else OURS
        plain &= routes[row] == OURS
    return plain


@brief_kernel
def _fill_upright_sizes(headers: int, sizes: np.ndarray) -> None:
    for row in range(sizes.shape[1]):
        header = header_at(headers, row)
        is_turned = int(header.orientation >= 5)
        sizes[is_turned, row], sizes[1 - is_turned, row] = header.height, header.width


def explain(error: Exception) -> str:
    return f"it cannot be decoded: {getattr(error, 'strerror', None) or error or type(error).__name__}"


class Decoded(NamedTuple):
    """Pixels that cover at least the window that a row needs, and where they start."""

    row: int
    pixels: np.ndarray
    top: int = 0
    left: int = 0


class EncodedImages:
    is_slow = True
    """Whether what the picture kernel does not decode has missed a faster way."""

    def __init__(self, files: Blobs, form: Form, deep: bool, upright: bool) -> None:
        """Raises `BadSamples`. Of the headers of other files, only size, channels and orientation are filled."""
        if max(files.sizes.tolist(), default=0) > MAX_RECORD_BYTES:
            refuse(
                files.sizes > MAX_RECORD_BYTES,
                f"it is past the limit of {MAX_RECORD_BYTES:,} bytes",
                remedy="Leave it out",
            )
        self.files, self._options = files, (form, deep, upright)
        self.headers = np.zeros(len(files), HEADER)
        self.opened: dict[int, PillowImage | PlainPng | PlainWebp] = {}
        """The rows that are not JPEGs of ours."""
        routes = np.empty(len(files), np.int64)
        plain = _read_headers(files.addresses, files.sizes, address_of(self.headers), routes)
        if deep or form == "indices":
            routes[:], plain = LIBRARY, False
        if not plain:
            self._open_others(routes)
        self._foreign = frozenset(self.opened)
        if not upright:
            self.headers["orientation"] = 1
            for row, image in self.opened.items():
                self.headers["orientation"][row] = image.orientation

    def groups(self, rows: list[int]) -> list[list[int]]:
        """Those that one thread decodes together."""
        return [[row] for row in rows]

    def decode_group(self, rows: list[int], windows: np.ndarray, reasons: dict[int, str]) -> Iterator[Decoded]:
        """Bad rows are added to `reasons`."""
        for row in rows:
            try:
                pixels = self.decode(row, Window(*windows[row].tolist()))
                if pixels.shape != self.headers[["height", "width", "channels"]][row].item():
                    raise ValueError("its headers disagree about its size")
            except Exception as error:
                reasons[row] = explain(error)
            else:
                yield Decoded(row, pixels)

    def decode(self, row: int, window: Window) -> np.ndarray:
        """A file that the picture kernel did not take, as `PillowImage.pixels` gives it. It raises if bad.

        Only the pixels in `window` may be read.
        """
        image = self.opened.pop(row, None)
        if image is None and row in self._foreign:  # another pass has used it up
            image = self._open(row)
        if image is None and self.headers["progressive"][row]:
            pixels = decode_progressive(
                int(self.files.addresses[row]), int(self.files.sizes[row]), self.headers[row : row + 1], window
            )
            return PillowImage(self.files[row], *self._options).pixels() if pixels is None else pixels
        if isinstance(image, PlainPng | PlainWebp):
            pixels = image.pixels()
            form: Form = "indices" if self._options[0] == "indices" else "colour"
            return PillowImage(self.files[row], form, False, False).pixels() if pixels is None else pixels
        return (image or PillowImage(self.files[row], *self._options)).pixels()

    def _open(self, row: int) -> PillowImage | PlainPng | PlainWebp:
        data, (form, deep, _) = self.files[row], self._options
        plain: PlainPng | PlainWebp | None = (
            None if deep or form == "stored" else PlainPng.open(data, form == "indices")
        )
        plain = plain or (PlainWebp.open(data) if form in ("colour", "grey") and not deep else None)
        if plain is not None:
            check_size(plain.height, plain.width)
        return plain or PillowImage(data, *self._options)

    def _open_others(self, routes: np.ndarray) -> None:
        reasons, sizes = {}, self.headers[["height", "width", "orientation", "channels"]]
        for row in np.flatnonzero(routes).tolist():
            try:
                image = self._open(row)
                if routes[row] == OURS_UNORIENTED:
                    self.headers["orientation"][row] = image.orientation
                    continue
                if routes[row] == UNFINISHED:  # most likely truncated: find out before the batch is decoded for nothing
                    PillowImage(self.files[row], *self._options).pixels()
                sizes[row], self.opened[row] = (image.height, image.width, image.orientation, image.channels), image
            except Exception as error:
                reasons[row] = explain(error)
        if reasons:
            raise BadSamples(reasons)

    def agree_with(self, stated: np.ndarray) -> np.ndarray:
        """Use the orientation that gives each its stated height and width. Returns the rows where both do."""
        orientations, stored = (
            self.headers["orientation"],
            np.stack([self.headers["height"], self.headers["width"]], axis=1),
        )
        fits_upright, fits_stored = (stated == self.upright_sizes().T).all(axis=1), (stored == stated).all(axis=1)
        reason = "it is {}×{}, but its annotations or its mask are for {}×{}"
        refuse(
            ~(fits_upright | fits_stored), reason, *stored.T[::-1], *stated.T[::-1], remedy="Correct one or the other"
        )
        orientations[~fits_upright] = 1
        return np.flatnonzero(fits_stored & (orientations > 1))

    def are_baseline(self) -> np.ndarray:
        """Which files the picture kernel can decode by itself."""
        are_baseline = np.logical_not(self.headers["progressive"])
        if self._foreign:
            are_baseline[list(self._foreign)] = False
        return are_baseline

    def upright_sizes(self) -> np.ndarray:
        sizes = np.empty((2, len(self.headers)))
        _fill_upright_sizes(address_of(self.headers), sizes)
        return sizes

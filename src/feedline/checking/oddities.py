"""What is unusual about image files, from their headers."""

import io
import os
from collections.abc import Iterator
from typing import NamedTuple

from PIL import Image

from feedline.checking.report import Note
from feedline.codecs.images import EncodedImages
from feedline.codecs.pillow import PillowImage
from feedline.codecs.png import PlainPng

_JPEG_FORMATS = ("JPEG", "MPO")


class Description(NamedTuple):
    format: str
    notes: tuple[Note, ...]


UNKNOWN = Description("unknown", ())


def _fails_in_16_bits(data: bytes) -> bool:
    """The decoder refuses 16-bit colour, which Pillow presents as 8-bit."""
    try:
        PillowImage(data, "colour", deep=True, upright=False)
    except ValueError:
        return True
    return False


def describe(data: bytes) -> Description:
    try:
        image = Image.open(io.BytesIO(data))
    except Exception:
        return UNKNOWN
    is_deep, is_jpeg = image.mode.startswith(("I", "F")), image.format in _JPEG_FORMATS
    is_palette = image.mode in ("P", "PA")
    found = {
        Note.CMYK: image.mode == "CMYK",
        Note.GREY: not is_palette and Image.getmodebase(image.mode) == "L",
        Note.PALETTE: is_palette,
        Note.ALPHA: image.has_transparency_data,
        Note.DEEP: is_deep or (not is_jpeg and _fails_in_16_bits(data)),
        Note.PROGRESSIVE: is_jpeg and bool(image.info.get("progressive")),
        Note.UNUSUAL_JPEG: is_jpeg,
        Note.SEVERAL_FRAMES: not is_jpeg and _has_frames(image),
    }
    return Description("JPEG" if is_jpeg else str(image.format), _holding(found))


def _has_frames(image: Image.Image) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except Exception:  # what follows the first frame is damaged, which no pipeline would see
        return True


def _holding(found: dict[Note, bool]) -> tuple[Note, ...]:
    return tuple(note for note, holds in found.items() if holds)


def describe_all(images: EncodedImages) -> Iterator[Description]:
    """Our own decoders have already read the commonest headers, and Pillow's would cost more than a small picture."""
    for row, (channels, progressive) in enumerate(images.headers[["channels", "progressive"]].tolist()):
        if (opened := images.opened.get(row)) is None:
            yield Description("JPEG", _holding({Note.GREY: channels == 1, Note.PROGRESSIVE: progressive}))
        elif isinstance(opened, PlainPng) and b"tRNS" not in images.files[row]:
            yield Description("PNG", _holding({Note.GREY: channels == 1, Note.ALPHA: opened.step != channels}))
        else:
            yield describe(images.files[row])


def format_named(name: str) -> str | None:
    """The one that a file's extension stands for."""
    named = Image.registered_extensions().get(os.path.splitext(name)[1].lower())
    return "JPEG" if named in _JPEG_FORMATS else named

"""Refuse to time a contender whose pixels are wrong."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

CHECKED_FILES = 16
OTHER_DECODER_LEVELS = 5
"""How far a picture may be from Pillow's, on average, after another inverse DCT and another upsampling of chroma."""


def check_decoded(pictures: Iterable[np.ndarray], files: list[str]) -> None:
    for pixels, file in zip(pictures, files, strict=True):
        with Image.open(file) as image:
            expected = np.asarray(image.convert("RGB"), np.int16)
        if pixels.shape != expected.shape or abs(pixels - expected).mean() > OTHER_DECODER_LEVELS:
            raise ValueError(f"{file} was decoded wrongly")

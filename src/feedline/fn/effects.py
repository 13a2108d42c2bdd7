"""What a lens, a screen or a codec does to a picture."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.fn.channels import require_channels
from feedline.formulas.pixels import Pixels
from feedline.formulas.sampling import sample
from feedline.graph.arguments import Amount, Limits, PerSample
from feedline.graph.families import kernel, stages
from feedline.graph.stages import Formula, Picture, Recompress, Size, Stage
from feedline.types import INTERP_LINEAR, INTERP_NN, InterpType

Offsets = Annotated[PerSample[Sequence[int]], Limits(-1e6, 1e6, count=3, whole=True)]


def squared_distance(image: Pixels) -> Any:
    """From the middle pixel."""
    return (image.x - image.width // 2) ** 2 + (image.y - image.height // 2) ** 2


@kernel
def vignette(image: Pixels, *, vignette: Amount = 4) -> Any:
    """Darken towards the corners, by exp(-vignette (d / 2r)²). d is from the middle, and r is half the longer side."""
    radius = np.maximum(np.maximum(image.width, image.height) // 2, 1.0)
    return image.pixel * np.exp(squared_distance(image) * (-0.25 * vignette / (radius * radius)))


@kernel
def glitch(image: Pixels, *, offset_x: Offsets = (4, 0, -4), offset_y: Offsets = (0, 2, 0)) -> Any:
    """Pull the three channels apart: each shows the pixel this far right and down, or its own if there is none."""
    require_channels(image.channels, 3)
    x, y = image.x + offset_x, image.y + offset_y
    return np.where((x >= 0) & (y >= 0) & (x < image.width) & (y < image.height), image.at(x, y), image.pixel)


def _rescaled(image: Pixels, *, size: Any, kind: InterpType) -> Any:
    x, y = (image.x + 0.5) * image.width / size[1], (image.y + 0.5) * image.height / size[0]
    return sample(image, x, y, kind, "replicate")


@stages
def pixelate(image: Picture, *, pixelate_percent: Annotated[PerSample[float], Limits(0, 100)] = 50) -> list[Stage]:
    """Shrink by this percentage, without antialiasing, and enlarge again in blocks."""
    small = Size(*(np.maximum(np.floor(length * (100 - pixelate_percent) / 100), 1) for length in image.size))
    return [
        Formula(_rescaled, {"size": np.column_stack(size)}, {"kind": kind}, size=size)
        for size, kind in ((small, INTERP_LINEAR), (image.size, INTERP_NN))
    ]


@stages
def jpeg_compression_distortion(
    image: Picture, *, quality: Annotated[PerSample[int], Limits(1, 100)] = 50
) -> Recompress:
    """What saving RGB or grey uint8 as a JPEG of this `quality`, with 4:2:0 chroma, and loading it again does."""
    require_channels(image.form.channels, 1, 3)
    return Recompress(np.rint(quality))

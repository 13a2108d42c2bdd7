"""What is known of a value before any data is read."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.annotations.motion import BoxFormat, KeypointFormat
from feedline.core.collate import Shape
from feedline.core.dtypes import PIXEL_TYPES
from feedline.core.errors import PipelineError

_PICTURE_LAYOUTS = ("HWC", "CHW", "HW")
SEQUENCE_LAYOUTS = ("FHWC", "FCHW", "CFHW")
_NEARLY_UNIT = (-0.25, 1.5)
"""Floats that stay within this count as running from 0 to 1."""

Span = tuple[float, float]


@dataclass(frozen=True)
class Spec:
    """Of one sample. An extent of None may differ between samples."""

    dtype: np.dtype
    shape: Shape = ()
    layout: str = ""
    encoded: bool = False
    levels: bool = False
    """Whether the values are still 8-bit pixel levels, 0 to 255, whatever the dtype."""
    boxes: BoxFormat | None = None
    keypoints: KeypointFormat | None = None
    instance_masks: bool = False
    mask_fill: float | None = None
    """If it is a mask of class indices, what shows outside it."""
    immovable: bool = False
    """Whether it has coordinates that no operator can move."""
    span: Span | None = None
    """Roughly the least and the most that scaling and shifting have made of black and white, if the graph shows it."""

    @property
    def is_mask(self) -> bool:
        return self.mask_fill is not None

    @functools.cached_property
    def is_fixed(self) -> bool:
        return None not in self.shape

    @functools.cached_property
    def picture_layout(self) -> str:
        """The layout if this can be a picture, or an empty string."""
        if self.boxes or self.keypoints or self.instance_masks:
            return ""
        layout = self.layout or {2: "HW", 3: "HWC"}.get(len(self.shape), "")
        return layout if layout in _PICTURE_LAYOUTS and self.dtype.kind != "U" else ""

    @property
    def is_sequence(self) -> bool:
        return self.layout in (*SEQUENCE_LAYOUTS, "FHW") and self.dtype.kind != "U"

    @functools.cached_property
    def is_pixels(self) -> bool:
        """Whether picture kernels can compute with it."""
        return bool(self.picture_layout) and self.dtype.name in PIXEL_TYPES

    @functools.cached_property
    def is_image(self) -> bool:
        """Whether it is pixels that say they are, and not just any array of two or three axes."""
        return bool(self.layout) and self.is_pixels

    @property
    def white(self) -> float:
        """The brightest level: 255 for 8-bit pixels, whatever their dtype now; 1 for other floats."""
        return 255 if self.levels else np.iinfo(self.dtype).max if self.dtype.kind in "iu" else 1

    @property
    def known_span(self) -> Span | None:
        return (0, 255) if self.levels else self.span

    @property
    def is_normalised(self) -> bool:
        """Whether they are floats that plainly do not run from 0 to `white`."""
        if self.span is None or self.white != 1:
            return False
        return self.span[0] < _NEARLY_UNIT[0] or self.span[1] > _NEARLY_UNIT[1]

    @property
    def storage(self) -> tuple[np.dtype, bool, int | None]:
        """Of a picture: its dtype, whether it is in planes, and its channels."""
        return self.dtype, self.picture_layout == "CHW", self.picture_shape()[2]

    def picture_shape(self) -> tuple[int | None, int | None, int | None]:
        """Height, width and channels."""
        if not self.picture_layout:
            hint = " Decode it first, with fn.decoders.image." if self.encoded else ""
            if self.boxes or self.keypoints or self.instance_masks:
                hint = ' Annotations move with their image, in a dict such as {"image": images, "boxes": boxes}.'
            elif len(self.shape) == 4:
                hint = ' A sequence needs a layout that says so, such as "FHWC".'
            raise PipelineError(f"needs an image laid out as HWC, CHW or HW, but its input is {self}.{hint}")
        extents = dict(zip(self.picture_layout, self.shape, strict=True))
        return extents["H"], extents["W"], extents.get("C", 1)

    def __str__(self) -> str:
        if self.encoded:
            return "encoded bytes"
        extents = ", ".join("?" if length is None else str(length) for length in self.shape)
        return f"{self.dtype.name}[{extents}] {self.boxes or self.layout}".strip()


ENCODED = Spec(np.dtype(np.uint8), (None,), encoded=True)
UNKNOWN = Spec(np.dtype(np.void))
"""Of an external input or a Python function's result before its first sample, and of all that depends on it."""
OBJECTS = PLACEMENT = Spec(np.dtype(object))
"""Of a tuple that only operations see."""
INSTANCE_MASKS = Spec(np.dtype(np.uint8), (None, None, None), instance_masks=True)
INT64 = Spec(np.dtype(np.int64))
TEXT = Spec(np.dtype(np.str_))


def in_layout(layout: str, *extents: Any) -> tuple[Any, ...]:
    """Of a height, a width and channels."""
    return tuple(extents["HWC".index(axis)] for axis in layout)


def common_shape(specs: Sequence[Spec]) -> Shape:
    extents = zip(*(spec.shape for spec in specs), strict=True)
    return tuple(lengths[0] if len(set(lengths)) == 1 else None for lengths in extents)

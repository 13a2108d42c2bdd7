"""One step of a picture pass, ready for its kernel, and what steps need to know of the batches they read."""

from typing import Any, NamedTuple

import numpy as np

from feedline.core.dtypes import convert
from feedline.core.errors import refuse
from feedline.core.memory import address_of
from feedline.core.ragged import Ragged, packed
from feedline.graph.arguments import Numbers, by_channel
from feedline.graph.spec import Spec
from feedline.graph.stages import Picture, Size, format_of

STREAMING_BYTES = 8 << 20
"""A larger batch is written past the CPU's caches."""


class Link(NamedTuple):
    kernel: Any
    jobs: np.ndarray
    """A row for each sample."""
    owner: Any = None
    """Of all that the jobs hold the addresses of."""


def row_addresses(table: np.ndarray) -> Any:
    """Of a contiguous table with a row for each sample, or one for all."""
    start = address_of(table)
    return np.arange(start, start + table.nbytes, table.nbytes // len(table)) if len(table) > 1 else start


def sample_addresses(batch: Ragged) -> np.ndarray:
    return batch.offsets[:-1] * batch.dtype.itemsize + address_of(batch.values)


def extents_of(spec: Spec, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Heights, widths and channels."""
    extents = dict(zip(spec.picture_layout, shapes.T, strict=True))
    height, width, channels = extents["H"], extents["W"], extents.get("C", np.ones(len(shapes), np.int64))
    refuse(height * width * channels == 0, "it has no pixels", remedy="Leave it out")
    return height, width, channels


def picture_of(spec: Spec, batch: Any) -> Picture:
    """Of an array, or of a packed batch on any device."""
    pixels = packed(batch) if isinstance(batch, np.ndarray) else batch
    height, width, _ = extents_of(spec, pixels.shapes)
    return Picture(height.astype(np.float64), width.astype(np.float64), format_of(spec), pixels)


def picture_addresses(picture: Picture) -> np.ndarray:
    assert isinstance(picture.batch, Ragged)
    addresses = sample_addresses(picture.batch)
    return addresses if picture.samples is None else addresses[picture.samples]


def check_same_size(own: Size, other: Size, where: Any) -> None:
    differs = ((own.height != other.height) | (own.width != other.width)) & where
    reason = "it is {}×{}, but the image it is to go with is {}×{}"
    refuse(differs, reason, *own[::-1], *other[::-1], remedy="Resize them alike first")


def pixels_of(colour: Numbers, picture: Picture) -> np.ndarray:
    """A row for each sample, or one for all."""
    if not np.count_nonzero(colour):
        return np.zeros((1, picture.form.channels), picture.form.dtype)
    values = convert(by_channel(colour), picture.form.dtype)
    return np.ascontiguousarray(np.broadcast_to(values, (len(values), picture.form.channels)))

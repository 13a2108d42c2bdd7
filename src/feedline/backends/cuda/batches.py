"""Batches in a device's memory."""

from typing import Any, NamedTuple

import numpy as np

from feedline.backends.cpu.links import extents_of
from feedline.backends.cuda.device import Buffer, Device
from feedline.core.ragged import Batch, Ragged, packed, starts_of
from feedline.graph.spec import Spec
from feedline.graph.stages import FORMULA_TYPES, Picture, Size


def held_as(dtype: np.dtype) -> np.dtype:
    """Kernels only move the types that they do not compute with, so those pass for unsigned integers."""
    return dtype if dtype.name in FORMULA_TYPES else np.dtype(f"uint{8 * dtype.itemsize}")


class OnDevice(NamedTuple):
    """Packed end to end, like a `Ragged`."""

    values: Buffer
    shapes: np.ndarray
    dtype: np.dtype

    @classmethod
    def of(cls, device: Device, batch: "Batch | OnDevice") -> "OnDevice":
        if isinstance(batch, OnDevice):
            return batch
        ragged = packed(batch)
        return cls(device.upload(ragged.values.view(held_as(ragged.dtype))), ragged.shapes, ragged.dtype)

    def downloaded(self, device: Device) -> Ragged:
        return Ragged(device.download(self.values).view(self.dtype), self.shapes)


class Images(NamedTuple):
    """Some of a buffer's pictures, each packed. All but `values` have an int64 for each."""

    values: Buffer
    starts: np.ndarray
    height: np.ndarray
    width: np.ndarray
    channels: np.ndarray
    dtype: np.dtype
    planar: bool

    @classmethod
    def of(cls, batch: OnDevice, spec: Spec) -> "Images":
        starts, planar = starts_of(batch.shapes.prod(axis=1)), spec.picture_layout == "CHW"
        return cls(batch.values, starts, *extents_of(spec, batch.shapes), batch.dtype, planar)

    @classmethod
    def of_other(cls, device: Device, picture: Picture) -> "Images":
        """Of an image that is an argument."""
        batch, form = OnDevice.of(device, picture.batch), picture.form
        starts = starts_of(batch.shapes.prod(axis=1))[slice(None) if picture.samples is None else picture.samples]
        return cls(batch.values, starts, *_whole(*picture.size, form.channels), form.dtype, form.planar)

    @classmethod
    def empty(cls, device: Device, size: Size, channels: Any, dtype: np.dtype, planar: bool) -> "Images":
        extents = _whole(*size, channels)
        lengths = np.prod(extents, axis=0)
        return cls(device.empty(int(lengths.sum()), held_as(dtype)), starts_of(lengths), *extents, dtype, planar)

    @property
    def size(self) -> Size:
        return Size(self.height, self.width)

    @property
    def pixels(self) -> np.ndarray:
        return self.height * self.width

    @property
    def lengths(self) -> np.ndarray:
        return self.pixels * self.channels

    @property
    def strides(self) -> tuple[Any, Any, Any]:
        """In values: of a row, a column and a channel."""
        return (self.width, 1, self.pixels) if self.planar else (self.width * self.channels, self.channels, 1)

    def only(self, rows: Any) -> "Images":
        fields = ("starts", "height", "width", "channels")
        return self._replace(**{name: getattr(self, name)[rows] for name in fields})

    def alike(self, device: Device, dtype: np.dtype | None = None) -> "Images":
        return Images.empty(device, self.size, self.channels, dtype or self.dtype, self.planar)


def _whole(height: Any, width: Any, channels: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    extents = np.array(np.broadcast_arrays(height, width, channels), np.int64)
    return extents[0], extents[1], extents[2]


def table_of(device: Device, *columns: Any) -> Buffer:
    """int64, with a row for each sample."""
    return device.upload(np.column_stack(np.broadcast_arrays(*columns)).astype(np.int64, copy=False))


def of_rows(values: Any, rows: np.ndarray) -> np.ndarray:
    """Of numbers with a row for each sample, or one for all."""
    values = np.atleast_1d(values)
    return values[rows % len(values)]

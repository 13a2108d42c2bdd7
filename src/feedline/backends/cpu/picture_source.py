"""The input of a picture pass, as the kernel's jobs: encoded files, or arrays that an earlier step made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.backends.cpu.jobs import JOB, JPEG, PIXELS, UNDECODED
from feedline.backends.cpu.links import extents_of, row_addresses, sample_addresses
from feedline.codecs.images import EncodedImages
from feedline.core.ragged import Batch, Ragged, packed
from feedline.graph.arguments import Numbers
from feedline.graph.inputs import DecodeOp, HeaderOp
from feedline.graph.spec import Spec
from feedline.types import ANY_DATA, GRAY


@dataclass
class PictureSource:
    jobs: np.ndarray
    sizes: np.ndarray
    """float64: a row of heights and a row of widths."""
    channels: Numbers
    dtype: np.dtype
    item: int
    """Of the values that the kernel reads: 1 for uint8, 4 for float32."""
    owner: Any = None
    images: EncodedImages | None = None
    op: HeaderOp | None = None


def open_images(op: HeaderOp, images: EncodedImages) -> PictureSource:
    dtype = op.outputs[0].spec.dtype
    deep, files = isinstance(op, DecodeOp) and dtype == np.uint16, images.files
    jobs = np.zeros(len(files), JOB)
    jobs["source"], jobs["encoded"], jobs["encoded_size"] = (
        np.where(images.are_baseline(), JPEG, UNDECODED),
        files.addresses,
        files.sizes,
    )
    jobs["header"] = row_addresses(images.headers)
    for name in ("height", "width", "channels", "orientation"):
        jobs[name] = images.headers[name]
    channels = jobs["channels"].copy() if op.colour is ANY_DATA else 1 if op.colour is GRAY else 3
    return PictureSource(jobs, images.upright_sizes(), channels, dtype, 4 if deep else 1, images=images, op=op)


def open_between(spec: Spec, height: np.ndarray, width: np.ndarray, channels: Numbers) -> PictureSource:
    """Packed pictures, of uint8 or float32 unless they are only to be moved, whose addresses are not known yet."""
    size = 4 if spec.is_pixels and spec.dtype != np.uint8 else spec.dtype.itemsize
    item, jobs = size if spec.is_pixels else 1, np.zeros(len(height), JOB)
    jobs["source"], jobs["orientation"], jobs["height"], jobs["width"] = PIXELS, 1, height, width
    jobs["channels"] = channels * size // item  # the bytes of types that float32 cannot hold pass for channels
    if spec.picture_layout == "CHW":
        strides = size * width, size, size * width * height
    else:
        strides = size * width * channels, size * channels, item
    jobs["row_stride"], jobs["column_stride"], jobs["channel_stride"] = strides
    return PictureSource(jobs, np.array([height, width], np.float64), channels, spec.dtype, item)


def open_arrays(spec: Spec, batch: Batch) -> PictureSource:
    batch = packed(batch)
    if spec.picture_layout == "CHW" and not spec.is_pixels:
        planes_last = Ragged.from_arrays([np.moveaxis(sample, 0, -1) for sample in batch])
        return open_arrays(Spec(spec.dtype, (None, None, None), "HWC"), planes_last)
    source = open_between(spec, *extents_of(spec, batch.shapes))
    if spec.is_pixels and spec.dtype not in (np.uint8, np.float32):
        batch = Ragged(batch.values.astype(np.float32), batch.shapes)
    source.jobs["pixels"], source.owner = sample_addresses(batch), batch
    return source

"""The input of a picture pass, as the kernel's jobs: encoded files, or arrays that an earlier step made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.backends.cpu.jobs import JOB, JPEG, PIXELS, UNDECODED
from feedline.codecs.images import EncodedImages
from feedline.core.errors import refuse
from feedline.core.memory import address_of
from feedline.core.ragged import Batch, Ragged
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
    start = address_of(images.headers)
    jobs["header"] = np.arange(start, start + images.headers.nbytes, images.headers.itemsize)
    for name in ("height", "width", "channels", "orientation"):
        jobs[name] = images.headers[name]
    channels = jobs["channels"].copy() if op.colour is ANY_DATA else 1 if op.colour is GRAY else 3
    return PictureSource(jobs, images.upright_sizes(), channels, dtype, 4 if deep else 1, images=images, op=op)


def open_arrays(spec: Spec, batch: Batch) -> PictureSource:
    if not isinstance(batch, Ragged):
        batch = Ragged(np.ascontiguousarray(batch).reshape(-1), np.tile(batch.shape[1:], (len(batch), 1)))
    extents = dict(zip(spec.picture_layout, batch.shapes.T, strict=True))
    height, width, channels = extents["H"], extents["W"], extents.get("C", np.ones(len(batch), np.int64))
    refuse(height * width * channels == 0, "it has no pixels", remedy="Leave it out")
    # Types that float32 cannot hold are only ever moved, so their bytes pass for channels.
    values = batch.values.astype(np.float32, copy=False) if spec.is_pixels and spec.dtype != np.uint8 else batch.values
    item, size = values.itemsize if spec.is_pixels else 1, values.itemsize
    jobs = np.zeros(len(batch), JOB)
    jobs["source"], jobs["orientation"], jobs["pixels"] = PIXELS, 1, address_of(values) + size * batch.offsets[:-1]
    jobs["height"], jobs["width"] = height, width
    if spec.picture_layout == "CHW" and not spec.is_pixels:
        planes_last = Ragged.from_arrays([np.moveaxis(sample, 0, -1) for sample in batch])
        return open_arrays(Spec(spec.dtype, (None, None, None), "HWC"), planes_last)
    jobs["channels"] = channels * size // item
    if spec.picture_layout == "CHW":
        jobs["row_stride"], jobs["column_stride"], jobs["channel_stride"] = size * width, size, size * width * height
    else:
        jobs["row_stride"], jobs["column_stride"], jobs["channel_stride"] = (
            size * width * channels,
            size * channels,
            item,
        )
    return PictureSource(jobs, np.array([height, width], np.float64), channels, spec.dtype, item, values)

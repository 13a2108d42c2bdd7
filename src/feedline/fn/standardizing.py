"""TensorFlow's per-image standardisation.

Bounds: the kernel reads each sample's own bytes only.
"""

import numpy as np

from feedline.core.jit import brief_kernel
from feedline.core.lanes import lane, load_u8x16, multiply_add_pairs, splat_i16, splat_i32, to_i16
from feedline.core.memory import address_of, load_u8
from feedline.core.ragged import Batch, Ragged
from feedline.fn.axes import require_node
from feedline.fn.normalizing import normalize
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator
from feedline.types import FLOAT, DTypeLike

_RUN = 1 << 16  # bytes whose squares cannot overflow a lane


@brief_kernel
def _moments_of_bytes(values: int, offsets: np.ndarray, moments: np.ndarray) -> None:
    for row in range(len(moments)):
        at, end, total, squares = values + offsets[row], values + offsets[row + 1], 0, 0
        while at + 16 <= end:
            sums, square_sums, stop = splat_i32(0), splat_i32(0), min(at + _RUN, end - 15)
            while at < stop:
                levels = to_i16(load_u8x16(at))
                sums, square_sums = (
                    sums + multiply_add_pairs(levels, splat_i16(1)),
                    square_sums + multiply_add_pairs(levels, levels),
                )
                at += 16
            for index in range(8):
                total, squares = total + lane(sums, index), squares + lane(square_sums, index)
        for rest in range(at, end):
            total, squares = total + load_u8(rest), squares + load_u8(rest) * load_u8(rest)
        count = offsets[row + 1] - offsets[row]
        moments[row, 0], moments[row, 1] = total / count, squares / count - (total / count) * (total / count)


def _mean_and_deviation(_: Context, batch: Batch) -> np.ndarray:
    moments = np.empty((len(batch), 2))
    values = batch.values if isinstance(batch, Ragged) else np.ascontiguousarray(batch)
    offsets = batch.offsets if isinstance(batch, Ragged) else np.arange(len(batch) + 1) * (batch.size // len(batch))
    if batch.dtype == np.uint8:
        _moments_of_bytes(address_of(values), offsets, moments)
    else:
        moments[:] = [(sample.mean(dtype=np.float64), sample.var(dtype=np.float64)) for sample in batch]
    moments[:, 1] = np.sqrt(np.maximum(moments[:, 1], 1 / (offsets[1:] - offsets[:-1])))
    return moments


@operator
def per_image_standardization(images: Node, *, dtype: DTypeLike = FLOAT) -> Node:
    """`(value - mean) / max(deviation, 1 / sqrt(count))`, over all of each sample's values."""
    require_node(images)
    moments = batch_wide(Spec(np.dtype(np.float64), (2,)), _mean_and_deviation, images)
    return normalize(images, mean=moments[0], stddev=moments[1], dtype=dtype)

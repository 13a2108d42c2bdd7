"""Batches as eager tensors, which stay on the GPU that made them. In tf.data they would pass through the host."""

import collections
import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from feedline.backends.cuda import dlpack
from feedline.backends.cuda.arrays import DeviceArray
from feedline.core.errors import PipelineError
from feedline.core.ragged import Packed
from feedline.plugin.loader import Loader
from feedline.plugin.outputs import as_lists, is_text, shaped_like, values_of

_dropped: collections.deque[tuple[str, DeviceArray]] = collections.deque()
"""TensorFlow drops a tensor once its last use is queued, on a stream that it does not name. These await that stream."""


class FeedlineLoader(Loader):
    """For a training loop of your own. A `Ragged` comes as a list of tensors, and text as a list of strings."""

    def _epoch(self) -> Iterator[Any]:
        if not tf.executing_eagerly():
            raise PipelineError("Loop over a FeedlineLoader outside tf.function, or use FeedlineDataset.")
        return super()._epoch()

    def _convert(self, batch: Any) -> Any:
        _release_dropped()
        return shaped_like(batch, map(_output, values_of(batch)))

    def close(self) -> None:
        _release_dropped()
        super().close()


def _release_dropped() -> None:
    held = []
    with contextlib.suppress(IndexError):
        while True:  # loaders on other threads take from it too
            held.append(_dropped.popleft())
    for device in {device for device, _ in held}:
        with tf.device(device):
            tf.raw_ops.SyncDevice()


def _output(batch: Any) -> Any:
    if is_text(batch):
        return as_lists(batch)
    return [_tensor(sample) for sample in batch] if isinstance(batch, Packed) else _tensor(batch)


def _tensor(array: np.ndarray | DeviceArray) -> tf.Tensor:
    if not isinstance(array, DeviceArray) or array.dtype == np.int32 or array.size == 0:
        return tf.convert_to_tensor(np.asarray(array))  # even a GPU's kernels expect int32 on the host
    array = array.aligned()
    lent = array.reshape(array.shape)  # a twin, which only the capsule will hold
    capsule = dlpack.placed(lent.__dlpack__(stream=-1), _as_numbered(*array.__dlpack_device__()))
    tensor = tf.experimental.dlpack.from_dlpack(capsule)
    weakref.finalize(lent, _dropped.append, (tensor.device, array)).atexit = False
    return tensor


def _as_numbered(kind: int, number: int) -> tuple[int, int]:
    """TensorFlow counts only the GPUs that `set_visible_devices` has left it, in a capsule too."""
    if kind != dlpack.CUDA:
        return kind, number
    visible = [int(device.name.rpartition(":")[2]) for device in tf.config.get_visible_devices("GPU")]
    if number not in visible:
        raise PipelineError(f"The pipeline runs on GPU {number}, but TensorFlow sees only the GPUs {visible}.")
    return kind, visible.index(number)

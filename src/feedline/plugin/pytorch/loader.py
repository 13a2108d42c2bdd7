"""Batches as tensors that share the pipeline's memory."""

import functools
from typing import Any

import numpy as np
import torch

from feedline.backends.cuda.arrays import DeviceArray, DeviceBatch, DeviceRagged
from feedline.core.errors import PipelineError
from feedline.core.ragged import Batch, Ragged
from feedline.pipeline import Pipeline
from feedline.plugin.loader import Loader
from feedline.plugin.outputs import as_lists, is_text, output_specs, shaped_like, values_of


def _tensor(array: np.ndarray) -> torch.Tensor:
    if not array.flags.writeable or min(array.strides, default=0) < 0:  # a tensor can be neither
        array = array.copy()
    if array.dtype.kind == "V":  # bfloat16, which PyTorch does not take from NumPy
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def to_torch(batch: Batch | DeviceBatch) -> Any:
    if isinstance(batch, DeviceArray):
        return torch.from_dlpack(batch)  # PyTorch names its current stream
    if isinstance(batch, DeviceRagged):
        samples = torch.from_dlpack(batch.values).split(np.diff(batch.offsets).tolist())
        return [sample.view(shape) for sample, shape in zip(samples, batch.shapes.tolist(), strict=True)]
    if is_text(batch):
        return as_lists(batch)
    return [_tensor(sample) for sample in batch] if isinstance(batch, Ragged) else _tensor(batch)


def to_padded(batch: Batch | DeviceBatch) -> Any:
    if not isinstance(batch, DeviceRagged):
        return to_torch(batch.pad() if isinstance(batch, Ragged) and not is_text(batch) else batch)
    samples = to_torch(batch)
    padded = samples[0].new_zeros((len(samples), *batch.shapes.max(axis=0).tolist()))
    for row, sample in enumerate(samples):
        padded[(row, *map(slice, sample.shape))] = sample
    return padded


def _channels_first(images: Any) -> Any:
    return [image.permute(2, 0, 1) for image in images] if isinstance(images, list) else images.permute(0, 3, 1, 2)


class FeedlineLoader(Loader):
    """A pipeline where a `DataLoader` stood. A `Ragged` comes as a list of tensors, and text as a list of strings.

    With `channels_last`, HWC images come with the shape NCHW and the memory format `torch.channels_last`.
    With `ragged=False`, for all outputs or by output, a `Ragged` whose samples have one shape comes as one tensor.
    """

    def __init__(self, pipe: Pipeline, *, channels_last: bool = False, ragged: Any = None) -> None:
        super().__init__(pipe, ragged)
        self._channels_last = channels_last

    @functools.cached_property
    def _permuted(self) -> list[bool]:
        permuted = [spec.layout == "HWC" for spec in output_specs(self.pipeline).values()]
        if not any(permuted):
            raise PipelineError(
                "channels_last=True needs images laid out as HWC, and this pipeline has none. "
                'Pass output_layout="HWC" to fn.crop_mirror_normalize.'
            )
        return permuted

    def _convert(self, batch: Any) -> Any:
        outputs = [to_torch(output) for output in values_of(batch)]
        if self._channels_last:
            outputs = [
                _channels_first(output) if permuted else output
                for output, permuted in zip(outputs, self._permuted, strict=True)
            ]
        return shaped_like(batch, outputs)

"""Changing what an image's channels stand for."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Limits, PerSample, anywhere, one_of_these
from feedline.graph.families import kernel, stages
from feedline.graph.stages import Formula, Picture, Stage, for_each_kind
from feedline.types import BGR, GRAY, RGB, ImageType, YCbCr

_LUMA = np.array([0.299, 0.587, 0.114])
_STUDIO_RANGES, _STUDIO_ZEROS = np.array([219, 224, 224]) / 255, np.array([16, 128, 128]) / 255
_TO_YCBCR = _STUDIO_RANGES[:, np.newaxis] * [_LUMA, ([0, 0, 1] - _LUMA) / 1.772, ([1, 0, 0] - _LUMA) / 1.402]


def require_channels(channels: int, *counts: int) -> None:
    if channels not in counts:
        raise PipelineError(f"needs an image of {' or '.join(map(str, counts))} channel(s), not {channels}.")


def luma(image: Pixels) -> Any:
    """ITU-R 601's, of RGB or grey, rounded as Pillow rounds it."""
    require_channels(image.channels, 1, 3)
    if image.channels == 1:
        return image.pixel
    if image.dtype == np.uint8:
        return np.dot(image.pixel, np.array([19595, 38470, 7471], np.float32) / 65536).astype(np.uint8)
    return np.dot(image.pixel, _LUMA)


@kernel
def grayscale(image: Pixels, *, num_output_channels: int | None = None) -> Any:
    """The luma of RGB, in as many channels as there were, or in `num_output_channels`."""
    one_of_these("num_output_channels", num_output_channels, None, 1, 3)
    return [luma(image)] * (num_output_channels or image.channels)


@kernel
def color_space_conversion(image: Pixels, *, image_type: ImageType = RGB, output_type: ImageType = BGR) -> Any:
    """Between RGB, BGR, GRAY and YCbCr. The last is ITU-R 601's, whose luma runs from 16 to 235."""
    for name, value in (("image_type", image_type), ("output_type", output_type)):
        one_of_these(name, value, RGB, BGR, GRAY, YCbCr)
    require_channels(image.channels, 1 if image_type is GRAY else 3)
    pixel, zeros = image.pixel, _STUDIO_ZEROS * image.white if YCbCr in (image_type, output_type) else 0
    if image_type is output_type:
        return pixel
    if image_type is YCbCr:
        rgb = np.linalg.inv(_TO_YCBCR) @ (pixel - zeros)
    else:
        rgb = pixel[{RGB: [0, 1, 2], BGR: [2, 1, 0], GRAY: [0, 0, 0]}[image_type]]
    if output_type in (RGB, BGR):
        return rgb if output_type is RGB else rgb[::-1]
    return np.dot(rgb, _LUMA) if output_type is GRAY else _TO_YCBCR @ rgb + zeros


def _permuted(image: Pixels, *, order: tuple[int, ...]) -> Any:
    return image.pixel[list(order)]


@functools.partial(stages, positional=["permutation"])
def channel_permute(
    image: Picture, *, permutation: Annotated[PerSample[Sequence[int]], Limits(0, count=None, whole=True)] = None
) -> list[Stage]:
    """Channel i takes the values of channel `permutation[i]`. By default they are reversed."""
    channels = image.form.channels
    orders = np.arange(channels)[np.newaxis, ::-1] if permutation is None else np.asarray(permutation)
    if orders.shape[1] != channels:
        raise PipelineError(f"has {orders.shape[1]} numbers in `permutation` for an image of {channels} channel(s).")
    refuse(anywhere(orders >= channels), f"`permutation` must be of channels below {channels}")
    return for_each_kind(orders, lambda *order: Formula(_permuted, constants={"order": order}))

"""Encoded files to images. The planner passes any crop that follows down to the decoder, however it is spelt."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.codecs.pillow import Form
from feedline.core.errors import PipelineError
from feedline.fn.cropping import crop, random_window
from feedline.fn.slicing import slice
from feedline.fn.video import video as video
from feedline.graph.arguments import whole_number
from feedline.graph.inputs import DecodeOp, HeaderOp
from feedline.graph.node import Node
from feedline.graph.params import each
from feedline.graph.pictures import LayoutOp, warped
from feedline.graph.spec import Spec
from feedline.graph.tracing import operator, operator_with_hints
from feedline.types import ANY_DATA, GRAY, INT64, RGB, UINT8, DTypeLike, ImageType, numpy_dtype

_decoder = operator_with_hints(
    {"affine", "hw_decoder_load", "hybrid_huffman_threshold", "jpeg_fancy_upsampling", "memory_stats"}
    | {f"{place}_memory_padding{codec}" for place in ("device", "host") for codec in ("", "_jpeg2k")}
    | {"preallocate_height_hint", "preallocate_width_hint", "split_stages", "use_chunk_allocator"}
)
_OWN_ARGUMENTS = ("output_type", "dtype", "adjust_orientation", "draft", "hardware")


def _colour(kind: ImageType) -> ImageType:
    if ImageType(kind) is ImageType.YCbCr:
        raise PipelineError("does not decode to YCbCr. Follow it with fn.color_space_conversion.")
    return ImageType(kind)


def _form(colour: ImageType) -> Form:
    return "grey" if colour is GRAY else "stored" if colour is ANY_DATA else "colour"


def _pixel_type(dtype: DTypeLike) -> np.dtype:
    if numpy_dtype(dtype) not in (np.uint8, np.uint16):
        raise PipelineError(f"decodes to UINT8 or UINT16, not {numpy_dtype(dtype)}. Follow it with fn.cast.")
    return numpy_dtype(dtype)


def _already_decoded(images: Node, colour: ImageType, dtype: np.dtype) -> Node:
    """So that one pipeline serves a source of either kind."""
    channels = images.spec.picture_shape()[2]
    if images.spec.dtype != dtype or (colour is not ANY_DATA and channels not in ((1,) if colour is GRAY else (1, 3))):
        raise PipelineError(
            f"cannot make {colour.name} {dtype} of pictures that are already decoded, as {images.spec}."
        )
    images = LayoutOp(images, "HWC").outputs[0]
    if colour in (ANY_DATA, GRAY) or (colour, channels) == (RGB, 3):
        return images
    spec = dataclasses.replace(images.spec, shape=(*images.spec.shape[:2], 3))
    return each(spec, lambda pixels: pixels[..., ::-1].repeat(3 // pixels.shape[-1], axis=-1), images)


@_decoder
def image(
    encoded: Node,
    *,
    output_type: ImageType = RGB,
    dtype: DTypeLike = UINT8,
    adjust_orientation: bool = True,
    draft: bool = False,
    hardware: bool = False,
) -> Node:
    """Decode to HWC, with Pillow's pixels. `draft` and `hardware` each trade those for speed.

    `draft` lets a JPEG that is then shrunk be decoded small. `hardware` gives baseline JPEGs to a GPU's JPEG engines.
    """
    colour, pixel_type = _colour(output_type), _pixel_type(dtype)
    if isinstance(encoded, Node) and encoded.spec.is_image:
        return _already_decoded(encoded, colour, pixel_type)
    channels = None if colour is ANY_DATA else 1 if colour is GRAY else 3
    spec = Spec(pixel_type, (None, None, channels), "HWC", levels=pixel_type == np.uint8)
    op = DecodeOp(encoded, spec, _form(colour), colour, bool(adjust_orientation))
    op.draft, op.hardware = bool(draft), bool(hardware)
    if op.hardware and op.device != "gpu":  # under "auto", pixels would depend on which side took the file
        raise PipelineError('`hardware=True` needs device="mixed".')
    if op.hardware and pixel_type != np.uint8:
        raise PipelineError("`hardware=True` decodes only to UINT8.")
    return op.outputs[0]


@_decoder
def mask(encoded: Node, *, dtype: DTypeLike = UINT8, adjust_orientation: bool = True, fill: int = 0) -> Node:
    """Decode a label mask to its class indices, in one channel: a palette's indices, or grey values unscaled.

    Geometric operators sample it at pixel centres, and show `fill` outside it.
    """
    spec = Spec(_pixel_type(dtype), (None, None, 1), "HWC", mask_fill=whole_number("fill", fill, 0))
    if fill > np.iinfo(spec.dtype).max:
        raise PipelineError(f"`fill` is {fill}, which {spec.dtype} cannot hold.")
    return DecodeOp(encoded, spec, "indices", GRAY, bool(adjust_orientation)).outputs[0]


def _decode(encoded: Node, arguments: dict[str, Any]) -> Node:
    """Takes the decoder's own out of `arguments`."""
    return image(encoded, **{name: arguments.pop(name) for name in _OWN_ARGUMENTS if name in arguments})


@_decoder
def image_crop(encoded: Node, *, seed: int | None = None, **arguments: Any) -> Node:
    """`image`, then `fn.crop`, with the arguments of both."""
    return crop(_decode(encoded, arguments), seed=seed, **arguments)


@_decoder
def image_slice(encoded: Node, anchor: Any = None, extent: Any = None, **arguments: Any) -> Node:
    """`image`, then `fn.slice`, with the arguments of both."""
    return slice(_decode(encoded, arguments), anchor, extent, **arguments)


@_decoder
def image_random_crop(
    encoded: Node,
    *,
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    seed: int | None = None,
    **arguments: Any,
) -> Node:
    """`image`, then the crop of `fn.random_resized_crop`."""
    window = {"random_area": random_area, "random_aspect_ratio": random_aspect_ratio, "num_attempts": num_attempts}
    return warped(random_window, image(encoded, **arguments), seed=seed, **window)


def peek_image_shape(
    encoded: Node, *, dtype: DTypeLike = INT64, image_type: ImageType = RGB, adjust_orientation: bool = True
) -> Node:
    """The height, width and channels that `image` would give, from the header alone."""
    colour = _colour(image_type)
    return HeaderOp(encoded, Spec(numpy_dtype(dtype), (3,)), _form(colour), colour, bool(adjust_orientation)).outputs[0]


peek_image_shape = operator(peek_image_shape, name="peek_image_shape")

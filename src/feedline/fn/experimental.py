"""The operators that DALI keeps in `fn.experimental`. They are the same as those in `fn`."""

from feedline.fn import decoders
from feedline.fn.bending import remap
from feedline.fn.curves import equalize
from feedline.fn.decoders import peek_image_shape
from feedline.fn.filtering import dilate, erode, median_blur
from feedline.fn.projecting import warp_perspective
from feedline.fn.resizing import resize

__all__ = [
    "decoders",
    "dilate",
    "equalize",
    "erode",
    "median_blur",
    "peek_image_shape",
    "remap",
    "resize",
    "warp_perspective",
]

"""The operators."""

from feedline.fn import arithmetic, decoders, random, readers, sample
from feedline.fn.choosing import cond, one_of
from feedline.fn.cropping import center_crop, crop, flip
from feedline.fn.decoders import peek_image_shape
from feedline.fn.normalizing import crop_mirror_normalize, normalize
from feedline.fn.padding import pad
from feedline.fn.resizing import random_resized_crop, resize
from feedline.fn.slicing import slice
from feedline.fn.tensors import cast, one_hot, stack, transpose

__all__ = [
    "arithmetic",
    "cast",
    "center_crop",
    "cond",
    "crop",
    "crop_mirror_normalize",
    "decoders",
    "flip",
    "normalize",
    "one_hot",
    "one_of",
    "pad",
    "peek_image_shape",
    "random",
    "random_resized_crop",
    "readers",
    "resize",
    "sample",
    "slice",
    "stack",
    "transpose",
]

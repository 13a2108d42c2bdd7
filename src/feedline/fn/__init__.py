"""The operators."""

from feedline.fn import arithmetic, decoders, io, random, readers, sample
from feedline.fn.choosing import cond, one_of
from feedline.fn.cropping import center_crop, crop, crop_or_pad, flip
from feedline.fn.decoders import peek_image_shape
from feedline.fn.external import external_source
from feedline.fn.normalizing import crop_mirror_normalize, normalize
from feedline.fn.padding import pad
from feedline.fn.resizing import random_resized_crop, resize
from feedline.fn.slicing import slice
from feedline.fn.standardizing import per_image_standardization
from feedline.fn.tensors import cast, one_hot, stack, transpose

__all__ = [
    "arithmetic",
    "cast",
    "center_crop",
    "cond",
    "crop",
    "crop_mirror_normalize",
    "crop_or_pad",
    "decoders",
    "external_source",
    "flip",
    "io",
    "normalize",
    "one_hot",
    "one_of",
    "pad",
    "peek_image_shape",
    "per_image_standardization",
    "random",
    "random_resized_crop",
    "readers",
    "resize",
    "sample",
    "slice",
    "stack",
    "transpose",
]

"""The operators."""

from feedline.fn import arithmetic, decoders, io, random, readers, sample
from feedline.fn.annotating import (
    as_boxes,
    as_instance_masks,
    as_keypoints,
    as_mask,
    bb_flip,
    box_convert,
    source_matrix,
)
from feedline.fn.box_cropping import random_bbox_crop
from feedline.fn.box_encoding import box_encoder, ssd300_default_boxes
from feedline.fn.choosing import cond, one_of
from feedline.fn.colour import color_twist
from feedline.fn.cropping import center_crop, crop, crop_or_pad, flip
from feedline.fn.decoders import peek_image_shape
from feedline.fn.external import external_source
from feedline.fn.framing import instance_crop, large_scale_jitter, letterbox, pad_to_multiple
from feedline.fn.mosaic import mosaic
from feedline.fn.normalizing import crop_mirror_normalize, normalize
from feedline.fn.padding import pad
from feedline.fn.python import python_function
from feedline.fn.resizing import random_resized_crop, resize
from feedline.fn.scheduling import schedule
from feedline.fn.slicing import slice
from feedline.fn.standardizing import per_image_standardization
from feedline.fn.tensors import cast, one_hot, stack, transpose

__all__ = [
    "arithmetic",
    "as_boxes",
    "as_instance_masks",
    "as_keypoints",
    "as_mask",
    "bb_flip",
    "box_convert",
    "box_encoder",
    "cast",
    "center_crop",
    "color_twist",
    "cond",
    "crop",
    "crop_mirror_normalize",
    "crop_or_pad",
    "decoders",
    "external_source",
    "flip",
    "instance_crop",
    "io",
    "large_scale_jitter",
    "letterbox",
    "mosaic",
    "normalize",
    "one_hot",
    "one_of",
    "pad",
    "pad_to_multiple",
    "peek_image_shape",
    "per_image_standardization",
    "python_function",
    "random",
    "random_bbox_crop",
    "random_resized_crop",
    "readers",
    "resize",
    "sample",
    "schedule",
    "slice",
    "source_matrix",
    "ssd300_default_boxes",
    "stack",
    "transpose",
]

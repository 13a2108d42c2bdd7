"""The operators."""

from feedline.fn import arithmetic, decoders, experimental, io, noise, random, readers, sample
from feedline.fn.annotating import (
    as_boxes,
    as_instance_masks,
    as_keypoints,
    as_mask,
    bb_flip,
    box_convert,
    source_matrix,
)
from feedline.fn.bending import elastic, fish_eye, jitter, lens_correction, remap, water
from feedline.fn.blending import blend, crop_and_patch, non_linear_blend
from feedline.fn.box_cropping import random_bbox_crop
from feedline.fn.box_encoding import box_encoder, ssd300_default_boxes
from feedline.fn.channels import channel_permute, color_space_conversion, grayscale
from feedline.fn.choosing import cond, one_of, random_order, switch
from feedline.fn.colour import (
    brightness,
    brightness_contrast,
    color_cast,
    color_temp,
    color_twist,
    contrast,
    exposure,
    hsv,
    hue,
    saturation,
)
from feedline.fn.cropping import center_crop, crop, crop_or_pad, flip
from feedline.fn.curves import autocontrast, equalize, gamma_correction, invert, lookup_table, posterize, solarize
from feedline.fn.decoders import peek_image_shape
from feedline.fn.effects import glitch, jpeg_compression_distortion, pixelate, vignette
from feedline.fn.enhancing import color_jitter, sharpness
from feedline.fn.erasing import erase, grid_mask, random_erasing
from feedline.fn.external import external_source
from feedline.fn.filtering import blur, dilate, erode, gaussian_blur, median_blur
from feedline.fn.framing import instance_crop, large_scale_jitter, letterbox, pad_to_multiple
from feedline.fn.label_mixing import cutmix, mixup, ricap
from feedline.fn.mosaic import mosaic
from feedline.fn.moving import copy
from feedline.fn.normalizing import crop_mirror_normalize, normalize
from feedline.fn.padding import pad
from feedline.fn.policies import auto_augment, rand_augment, trivial_augment
from feedline.fn.projecting import rotate, warp_affine, warp_perspective
from feedline.fn.python import python_function
from feedline.fn.resizing import random_resized_crop, resize
from feedline.fn.scheduling import schedule
from feedline.fn.slicing import slice
from feedline.fn.standardizing import per_image_standardization
from feedline.fn.tensors import cast, one_hot, stack, transpose
from feedline.fn.video import sequence_rearrange
from feedline.fn.weather import fog, rain, snow, spatter

__all__ = [
    "arithmetic",
    "as_boxes",
    "as_instance_masks",
    "as_keypoints",
    "as_mask",
    "auto_augment",
    "autocontrast",
    "bb_flip",
    "blend",
    "blur",
    "box_convert",
    "box_encoder",
    "brightness",
    "brightness_contrast",
    "cast",
    "center_crop",
    "channel_permute",
    "color_cast",
    "color_jitter",
    "color_space_conversion",
    "color_temp",
    "color_twist",
    "cond",
    "contrast",
    "copy",
    "crop",
    "crop_and_patch",
    "crop_mirror_normalize",
    "crop_or_pad",
    "cutmix",
    "decoders",
    "dilate",
    "elastic",
    "equalize",
    "erase",
    "erode",
    "experimental",
    "exposure",
    "external_source",
    "fish_eye",
    "flip",
    "fog",
    "gamma_correction",
    "gaussian_blur",
    "glitch",
    "grayscale",
    "grid_mask",
    "hsv",
    "hue",
    "instance_crop",
    "invert",
    "io",
    "jitter",
    "jpeg_compression_distortion",
    "large_scale_jitter",
    "lens_correction",
    "letterbox",
    "lookup_table",
    "median_blur",
    "mixup",
    "mosaic",
    "noise",
    "non_linear_blend",
    "normalize",
    "one_hot",
    "one_of",
    "pad",
    "pad_to_multiple",
    "peek_image_shape",
    "per_image_standardization",
    "pixelate",
    "posterize",
    "python_function",
    "rain",
    "rand_augment",
    "random",
    "random_bbox_crop",
    "random_erasing",
    "random_order",
    "random_resized_crop",
    "readers",
    "remap",
    "resize",
    "ricap",
    "rotate",
    "sample",
    "saturation",
    "schedule",
    "sequence_rearrange",
    "sharpness",
    "slice",
    "snow",
    "solarize",
    "source_matrix",
    "spatter",
    "ssd300_default_boxes",
    "stack",
    "switch",
    "transpose",
    "trivial_augment",
    "vignette",
    "warp_affine",
    "warp_perspective",
    "water",
]

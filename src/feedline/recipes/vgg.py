"""The resize and crop of TensorFlow's VGG preprocessing, as one resize of the window that the crop would show."""

from feedline import fn
from feedline.graph.node import Node
from feedline.recipes.common import smaller
from feedline.types import FLOAT, FLOAT64, INT64, InterpType


def vgg_crop(images: Node, shape: Node, train: bool, size: int, resize_size: int, interp_type: InterpType) -> Node:
    """`shape` is each image's. Its short side becomes `resize_size`, or in training from that to twice that."""
    short_side = resize_size + fn.random.choice(resize_size + 1) if train else resize_size
    lengths = fn.cast(shape[:2], dtype=FLOAT)  # TensorFlow truncates a float32 product, so 256 can come out as 255
    resized = lengths * (short_side / smaller(lengths[0], lengths[1]))
    resized = fn.cast(resized - resized % 1, dtype=FLOAT64)
    spare = fn.cast(resized - size, dtype=INT64)
    corner = fn.stack([fn.random.choice(spare[axis] + 1) for axis in (0, 1)]) if train else spare // 2

    step = lengths / resized
    extent = size * step
    # TensorFlow 1 lined up the first pixels' centres, not the images' edges. Where that would take the window a
    # fraction of a pixel outside the image, it is moved back in.
    start = corner * step + (1 - step) / 2
    end = smaller(start * (start > 0) + extent, lengths)
    return fn.resize(images, size=size, roi_start=end - extent, roi_end=end, interp_type=interp_type, antialias=False)

"""What the operators mean, in plain Pillow, SciPy, NumPy and Python."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

from feedline import types

FILTERS = {
    types.INTERP_NN: Image.Resampling.NEAREST,
    types.INTERP_LINEAR: Image.Resampling.BILINEAR,
    types.INTERP_CUBIC: Image.Resampling.BICUBIC,
    types.INTERP_LANCZOS3: Image.Resampling.LANCZOS,
}
MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


def resized(pixels, height, width, kind=types.INTERP_LINEAR, box=None):
    """A channel at a time, so that none is taken for alpha. Anything but uint8 is filtered as float32."""
    planes = np.moveaxis(np.atleast_3d(pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32)), -1, 0)
    results = [np.asarray(Image.fromarray(plane).resize((width, height), FILTERS[kind], box)) for plane in planes]
    return np.stack(results, axis=-1).reshape(height, width, *pixels.shape[2:])


def shorter_side_size(height, width, side, max_size=None):
    """torchvision's."""
    short, long = side, int(side * max(height, width) / min(height, width))
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def windowed(pixels, top, left, height, width, fill=0):
    result = np.empty((height, width, *pixels.shape[2:]), pixels.dtype)
    result[...] = fill
    rows, columns = np.arange(top, top + height), np.arange(left, left + width)
    down, across = (rows >= 0) & (rows < pixels.shape[0]), (columns >= 0) & (columns < pixels.shape[1])
    result[np.ix_(down, across)] = pixels[np.ix_(rows[down], columns[across])]
    return result


def cropped(pixels, height, width, y=0.5, x=0.5, fill=0):
    top, left = round(y * (pixels.shape[0] - height)), round(x * (pixels.shape[1] - width))
    return windowed(pixels, top, left, height, width, fill)


def centre_cropped(pixels, height, width):
    """torchvision's."""
    top, left = (
        round((have - want) / 2) if have >= want else -((want - have) // 2)
        for have, want in zip(pixels.shape, (height, width), strict=False)
    )
    return windowed(pixels, top, left, height, width)


def standardised(pixels):
    return ((pixels - MEAN) / STD).astype(np.float32)


def unit(seed, position, draw=0):
    """In the first epoch, of an operator with its own seed: Philox4x32-10."""
    counter, key = [position, 0, 0xFFFFFFFF, draw], [seed, 0]
    for _ in range(10):
        high, low = divmod(counter[0] * 0xD2511F53, 2**32)
        other_high, other_low = divmod(counter[2] * 0xCD9E8D57, 2**32)
        counter = [other_high ^ counter[1] ^ key[0], other_low, high ^ counter[3] ^ key[1], low]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return ((counter[0] << 32 | counter[1]) >> 11) / 2**53


def random_window(height, width, draw):
    """torchvision's, as top, left, height and width. `draw(n)` is the nth random number."""
    for attempt in range(1, 11):
        area = height * width * (0.08 + 0.92 * draw(2 * attempt))
        ratio = math.exp(math.log(3 / 4) + math.log(16 / 9) * draw(2 * attempt + 1))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            return int(draw(0) * (height - rows + 1)), int(draw(1) * (width - columns + 1)), rows, columns
    rows, columns = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return (height - rows) // 2, (width - columns) // 2, rows, columns


def twisted(pixels, hue=0, saturation=1, contrast=1, brightness=1, grey=128):
    """DALI's, before rounding."""
    to_yiq = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
    y, i, q = np.moveaxis(pixels @ to_yiq.T, -1, 0)
    cos, sin = saturation * math.cos(math.radians(hue)), saturation * math.sin(math.radians(hue))
    rgb = np.stack([y, i * cos + q * sin, q * cos - i * sin], axis=-1) @ np.linalg.inv(to_yiq).T
    return brightness * (grey + contrast * (rgb - grey))


def as_bytes(values):
    return stored(values, np.uint8)


def white(pixels):
    return np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1


def stored(values, dtype):
    """Rounded and saturated."""
    if np.dtype(dtype).kind in "iu":
        values = np.rint(np.float64(values)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def luma(pixels):
    return pixels @ np.array([[0.299], [0.587], [0.114]] if pixels.shape[2] == 3 else [[1.0]])


def grid(pixels):
    """Each pixel's column and row."""
    return np.indices(pixels.shape[:2], float)[::-1]


def squared_distances(pixels):
    x, y = grid(pixels)
    return ((x - pixels.shape[1] // 2) ** 2 + (y - pixels.shape[0] // 2) ** 2)[..., np.newaxis]


def sampled(pixels, x, y, order=1, fill=0, mode="grid-constant"):
    """Whole coordinates are the centres of pixels."""
    planes = zip(np.float64(pixels).transpose(2, 0, 1), np.broadcast_to(fill, pixels.shape[2]), strict=True)
    return np.dstack([ndimage.map_coordinates(plane, [y, x], None, order, mode, own) for plane, own in planes])


def projected(pixels, matrix, size=None, **options):
    """The matrix takes output points to input points, and whole coordinates are the corners of pixels."""
    y, x = np.indices(size or pixels.shape[:2]) + 0.5
    x, y, *scale = np.tensordot(np.reshape(matrix, (-1, 3)), [x, y, np.ones_like(x)], 1)
    return sampled(pixels, *(place / (scale or [1])[0] - 0.5 for place in (x, y)), **options)


def areas(boxes):
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def shared_areas(boxes, others):
    """Of each ltrb box with each of the others."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return sides.clip(0).prod(axis=-1)


def ious(boxes, others):
    shared = shared_areas(boxes, others)
    return shared / (areas(boxes)[:, None] + areas(others) - shared)


def centred(boxes):
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


def matched(boxes, labels, anchors, criteria=0.5):
    """For each anchor, its box as cxcywh and its label, or itself and 0. The last wins a tie."""
    encoded, classes = centred(anchors), np.zeros(len(anchors), np.int64)
    if len(boxes):
        overlaps = ious(boxes, anchors)
        overlaps[np.arange(len(boxes)), len(anchors) - 1 - overlaps[:, ::-1].argmax(axis=1)] = 2
        owners, found = len(boxes) - 1 - overlaps[::-1].argmax(axis=0), overlaps.max(axis=0) > criteria
        encoded[found], classes[found] = centred(boxes)[owners[found]], labels[owners[found]]
    return encoded, classes

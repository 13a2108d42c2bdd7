"""What every library is asked to do. Both environments import this."""

import numpy as np

SHAPES = {"224²": (256, 224, 224, 3), "1080p": (16, 1080, 1920, 3)}
"""Of a batch of uint8 photographs."""

ANGLE = 20
AFFINE = np.array([[0.9, 0.15, -5], [-0.1, 1.05, 12]])
CAMERA, DISTORTION = np.array([[900.0, 0, 110], [0, 900, 115], [0, 0, 1]]), (-0.2, 0.05, 0.001, 0.002)
GAIN, HUE, GAMMA, BITS, THRESHOLD = 1.25, 30, 0.5, 4, 128
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
TABLE = np.random.default_rng(0).permutation(256).astype(np.uint8)
BOX, GAUSSIAN, SIGMA, MEDIAN, MORPHOLOGY = 3, 7, 1.5, 3, 3
DEVIATION, QUALITY, CLASSES = 12, 50, 1000
HOLE = (40, 30, 90, 120)  # top, left, height, width
CORNER, MARGIN, MULTIPLE, SIDE = (40, 30), 32, 128, 224
SCALES, CENTRES = (0.1, 2.0), (0.25, 0.75)
PERSON = (0.2, 0.2, 0.8, 0.8)
"""A relative box, which the usual padding of 1.25 grows to the middle `part`."""


def perspective(width: int) -> np.ndarray:
    return np.vstack([AFFINE, [0.2 / width, -0.1 / width, 1]])


def maps(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    y, x = np.mgrid[:height, :width]
    return np.float32(x + 8 * np.sin(y / 20)), np.float32(y + 8 * np.cos(x / 20))


def part(height: int, width: int) -> tuple[int, int]:
    """The size to crop or resize to."""
    return height * 3 // 4, width * 3 // 4


def half(height: int, width: int) -> tuple[int, int]:
    return height // 2, width // 2


def wide(height: int, width: int) -> tuple[int, int]:
    """As high as `part`, and wider than the picture."""
    return part(height, width)[0], width + MARGIN

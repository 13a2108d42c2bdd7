"""Changes to each pixel's colour."""

import cv2
import numpy as np
from torchvision.transforms.v2 import functional as vision

from feedline import types
from tests.fn import references as ref
from tests.fn.cases.kinds import Change, drawing, each
from tests.fn.torch_references import by_torchvision, jittered

COLOUR = ("colour",)
TABLE = np.random.default_rng(0).permutation(256)


def grey_level(image):
    return 0.5 if image.dtype.kind == "f" else (ref.white(image) + 1) / 2


def twisted(image, value=1, **arguments):
    return value * ref.twisted(image, grey=grey_level(image), **arguments)


def levelled(image, brightness=1, brightness_shift=0, contrast=1, contrast_center=None):
    centre = grey_level(image) if contrast_center is None else contrast_center
    return brightness_shift * ref.white(image) + brightness * (centre + contrast * (np.float64(image) - centre))


def tinted(image, alpha, rgb):
    return alpha * np.float64(image) + (1 - alpha) * np.array(rgb) * ref.white(image) / 255


def greyed(image):
    if image.dtype == np.uint8:
        return by_torchvision(vision.rgb_to_grayscale, image, image.shape[2])
    return ref.luma(image) * np.ones(image.shape[2])


def as_ycbcr(image, **_):
    """OpenCV's fills the range, where the studio's leaves room at both ends."""
    full = cv2.cvtColor(np.float32(image / ref.white(image)), cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    return ((full - [0, 0.5, 0.5]) * [219, 224, 224] + [16, 128, 128]) * (ref.white(image) / 255)


def posterized(image, num_bits):
    if image.dtype.kind in "iu" and image.dtype != np.uint8:
        return image - image % (ref.white(image) + 1 >> num_bits)
    return by_torchvision(vision.posterize, image, num_bits)


def looked_up(image, keys, values):
    table = np.zeros(1 << 16)
    table[list(keys)] = values
    return table[image]


def of_torchvision(function):
    return each(lambda image, **arguments: by_torchvision(function, image, *arguments.values()))


TWIST = {"hue": [40, -100], "saturation": [0.7, 1.5]}
BRIGHTNESS = {"brightness": [1.2, 0.5], "brightness_shift": [-0.1, 0.2]}
CHANGES = {
    "autocontrast": Change(of_torchvision(vision.autocontrast)),
    "brightness": Change(each(levelled), BRIGHTNESS, is_idle=True),
    "brightness_contrast": Change(each(levelled), BRIGHTNESS | {"contrast": [0.6, 2]}, is_idle=True),
    "channel_permute": Change(
        each(lambda image, permutation: image[..., permutation]),
        {"permutation": [(1, 2, 0), (0, 0, 1)]},
        tolerance=0,
        needs=COLOUR,
    ),
    "color_cast": Change(each(tinted), {"alpha": [0.6, 0.1], "rgb": [(10, 200, 90), (0, 0, 255)]}, needs=COLOUR),
    "color_jitter": Change(  # hue has tests of its own, as Pillow's HSV is coarse
        drawing(jittered), {"brightness": [0.4, 0.1], "contrast": [(0.5, 0.9), (1, 2)], "saturation": [0.3, 2]}
    ),
    "color_space_conversion": Change(
        each(as_ycbcr), constants={"output_type": types.YCbCr}, needs=COLOUR, precision=0.1
    ),
    "color_temp": Change(
        each(lambda image, adjustment_value: image + np.array([1, 0, -1]) * adjustment_value * ref.white(image) / 255),
        {"adjustment_value": [40, -70]},
        tolerance=0,
        needs=COLOUR,
    ),
    "color_twist": Change(
        each(twisted), TWIST | {"contrast": [1.2, 0.3], "brightness": [0.9, 2]}, needs=COLOUR, is_idle=True
    ),
    "contrast": Change(
        each(levelled),
        {"contrast": [1.4, 0.2], "contrast_center": [100, 30]},
        in_levels=("contrast_center",),
        is_idle=True,
    ),
    "equalize": Change(of_torchvision(vision.equalize), tolerance=0, needs=("uint8",)),
    "exposure": Change(each(lambda image, exposure: image * 2.0**exposure), {"exposure": [0.7, -2]}),
    "gamma_correction": Change(
        each(lambda image, gamma: ref.white(image) * (image / ref.white(image)) ** gamma),
        {"gamma": [0.6, 2.2]},
        tolerance=0,
    ),
    "grayscale": Change(each(greyed), tolerance=0),
    "hsv": Change(each(twisted), TWIST | {"value": [1.1, 0.4]}, in_own_type=True, needs=COLOUR, is_idle=True),
    "hue": Change(each(twisted), {"hue": TWIST["hue"]}, needs=COLOUR, is_idle=True),
    "invert": Change(of_torchvision(vision.invert), tolerance=0),
    "lookup_table": Change(
        each(looked_up),
        constants={"keys": list(range(256)), "values": TABLE},
        in_own_type=True,
        tolerance=0,
        needs=("integers",),
        required=("keys", "values"),
    ),
    "posterize": Change(each(posterized), {"num_bits": [3, 7]}, tolerance=0),
    "saturation": Change(each(twisted), {"saturation": TWIST["saturation"]}, needs=COLOUR, is_idle=True),
    "solarize": Change(
        of_torchvision(vision.solarize), {"threshold": [100.5, 256]}, tolerance=0, in_levels=("threshold",)
    ),
}

"""torchvision's own code, on arrays, and with its random choices made for it."""

from unittest import mock

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as vision

from tests.fn import references as ref

RAND, TRIVIAL = v2.RandAugment(), v2.TrivialAugmentWide()


def by_torchvision(function, image, *arguments):
    """Bytes go as a Pillow image, and other types as floats up to 1. A threshold is the only argument in levels."""
    if image.dtype == np.uint8:
        result = function(Image.fromarray(image if image.shape[2] == 3 else image[..., 0]), *arguments)
        return np.atleast_3d(np.asarray(result))
    white = ref.white(image)
    arguments = [value / white for value in arguments] if function is vision.solarize else arguments
    return function(torch.from_numpy(image / white).permute(2, 0, 1), *arguments).permute(1, 2, 0).numpy() * white


def truncated_blend(first, second, share):
    dull, own = np.float32(first), np.float32(second)
    return Image.fromarray((dull + np.float32(share) * (own - dull)).clip(0, 255).astype(np.uint8))


# Pillow rounds from 13.1. Before that it rounded down, as torchvision does for tensors. In a chain it adds up.
rounding_down = mock.patch.object(Image, "blend", truncated_blend)


@rounding_down
def jittered(image, draw, **spreads):
    """`ColorJitter`."""
    jitter, steps = v2.ColorJitter(**spreads), []
    for number, name in enumerate(("brightness", "contrast", "saturation", "hue")):
        if name in spreads:
            low, high = getattr(jitter, name)
            steps.append((getattr(vision, f"adjust_{name}"), low + (high - low) * draw(number)))

    def in_turn(picture):
        for place in sorted(range(len(steps)), key=lambda place: draw(4 + place)):
            picture = steps[place][0](picture, steps[place][1])
        return picture

    return by_torchvision(in_turn, image)


@rounding_down
def operated(policy, image, name, magnitude, bins, sign_draw, fill_value=0, interpolation="nearest"):
    """One step of a policy."""
    magnitudes, is_signed = policy._AUGMENTATION_SPACE[name]
    magnitudes = magnitudes(bins, *image.shape[:2])
    amount = 0.0 if magnitudes is None else float(magnitudes[magnitude]) * (-1 if is_signed and sign_draw < 0.5 else 1)
    # Where these should be whole, such as 16 pixels, torchvision's float32 falls a little to one side or the other.
    amount *= {"Solarize": 1 - 1e-6, "TranslateX": 1 + 1e-6, "TranslateY": 1 + 1e-6}.get(name, 1)
    options = v2.InterpolationMode(interpolation), {"others": fill_value}
    return by_torchvision(policy._apply_image_or_video_transform, image, name, amount, *options)


def chosen(options, unit):
    return list(options)[int(unit * len(options))]


def rand_augmented(image, draw, n, m, num_magnitude_bins=31, **options):
    for turn in range(n):
        name = chosen(RAND._AUGMENTATION_SPACE, draw(2 * turn))
        image = operated(RAND, image, name, m, num_magnitude_bins, draw(2 * turn + 1), **options)
    return image


def trivially_augmented(image, draw, **options):
    name = chosen(TRIVIAL._AUGMENTATION_SPACE, draw(0))
    return operated(TRIVIAL, image, name, int(31 * draw(2)), 31, draw(1), **options)


def auto_augmented(image, draw, policy):
    learnt = v2.AutoAugment(v2.AutoAugmentPolicy(policy))
    for turn, (name, chance, magnitude) in enumerate(chosen(learnt._policies, draw(0))):
        if draw(1 + 2 * turn) < chance:
            image = operated(learnt, image, name, magnitude, 10, draw(2 + 2 * turn))
    return image

"""`fn.color_twist`."""

import numpy as np
import pytest

from feedline import fn, types
from feedline.core.errors import PipelineError
from tests.fn import references as ref
from tests.fn.checkers import check, given, noise

IMAGES = [noise((*size, 3), seed=seed) for seed, size in enumerate([(1, 1), (5, 7), (9, 33), (20, 16)])]
TWIST = {"hue": -70, "saturation": 1.4, "contrast": 0.8, "brightness": 1.1}


def test_the_defaults_change_nothing():
    check(fn.color_twist(given(IMAGES, "HWC")), IMAGES)


@pytest.mark.parametrize("name", TWIST)
def test_each_argument_can_differ_by_sample(name):
    values = [TWIST[name] * factor for factor in (1, 0, 0.5, 2)]
    expected = [ref.as_bytes(ref.twisted(image, **{name: value})) for image, value in zip(IMAGES, values, strict=True)]
    check(fn.color_twist(given(IMAGES, "HWC"), **{name: given(values)}), expected, 1)


def test_floats_are_not_clipped():
    expected = [ref.twisted(image, **TWIST).astype(np.float32) for image in IMAGES]
    check(fn.color_twist(given(IMAGES, "HWC"), dtype=types.FLOAT, **TWIST), expected, 1e-3)


def test_the_grey_of_floats_is_a_half():
    images = [(image / 255).astype(np.float32) for image in IMAGES]
    expected = [ref.twisted(image, grey=0.5, **TWIST).astype(np.float32) for image in images]
    check(fn.color_twist(given(images, "HWC"), **TWIST), expected, 1e-5)


def test_bytes_are_clipped_before_they_are_normalised():
    node = fn.crop_mirror_normalize(fn.color_twist(given(IMAGES, "HWC"), **TWIST), mean=ref.MEAN, std=ref.STD)
    expected = [ref.standardised(ref.as_bytes(ref.twisted(image, **TWIST))).transpose(2, 0, 1) for image in IMAGES]
    check(node, expected, 1 / 57)


def test_padding_is_twisted_only_if_it_comes_first():
    def twisted(image):
        return ref.as_bytes(ref.twisted(image, **TWIST))

    images, padding = given(IMAGES, "HWC"), {"multiple": 40, "fill_values": 9}
    before = [twisted(ref.windowed(image, 0, 0, 40, 40, 9)) for image in IMAGES]
    check(fn.color_twist(fn.pad_to_multiple(images, **padding), **TWIST), before, 1)
    after = [ref.windowed(twisted(image), 0, 0, 40, 40, 9) for image in IMAGES]
    check(fn.pad_to_multiple(fn.color_twist(images, **TWIST), **padding), after, 1)


def test_a_mask_is_refused():
    with pytest.raises(PipelineError, match="not a mask"):
        fn.color_twist(fn.as_mask(given(IMAGES, "HWC")))

"""Colour operators besides `fn.color_twist`."""

import colorsys
import itertools

import cv2
import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms.v2 import functional as vision

from feedline import fn, types
from tests.fn import references as ref
from tests.fn.cases import CHANGES, colour
from tests.fn.checkers import (
    applied,
    assert_close,
    assert_refused,
    assert_same,
    check,
    first_batch,
    given,
    noise,
    random_images,
)
from tests.fn.torch_references import by_torchvision, rounding_down

IMAGES = random_images(6)
LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "sharpness"])
@pytest.mark.parametrize("factor", [0, 0.37, 1, 1.83])
def test_adjustments_of_photographs_are_torchvisions(photographs, name, factor):
    function = getattr(vision, f"adjust_{name}")
    if name == "sharpness":
        made = applied(fn.sharpness, photographs, factor=factor)
    else:
        made = applied(fn.color_jitter, photographs, **{name: (factor, factor)})
    assert_same(made, [by_torchvision(function, image, factor) for image in photographs], 1)
    tensors = [function(torch.tensor(image).permute(2, 0, 1), factor).permute(1, 2, 0).numpy() for image in photographs]
    assert_same(made, tensors, 1 + (factor > 1))
    with rounding_down:
        assert_close(made, [by_torchvision(function, image, factor) for image in photographs], strays=0.01)


def test_a_hue_of_a_quarter_is_a_right_angle_in_hsv():
    primaries = np.uint8([[[255, 0, 0], [0, 200, 0], [0, 0, 100], [90, 90, 90]]])
    turned = np.uint8([[[128, 255, 0], [0, 100, 200], [100, 0, 50], [90, 90, 90]]])
    assert_same(applied(fn.color_jitter, [primaries], hue=(0.25, 0.25)), [turned], 1)


@pytest.mark.parametrize("turn", [-0.5, -0.13, 0, 0.25, 0.41])
def test_hue_is_torchvisions(turn):
    floats = [np.float32(image / 255) for image in IMAGES]
    expected = [np.float32(by_torchvision(vision.adjust_hue, image, turn)) for image in floats]
    assert_same(applied(fn.color_jitter, floats, hue=(turn, turn)), expected, 1e-5)
    assert_same(applied(fn.color_jitter, IMAGES, hue=(turn, turn)), [ref.as_bytes(255 * each) for each in expected], 1)


def test_color_jitter_draws_its_factors_evenly():
    colour = np.full((1, 1, 3), (0.2, 0.1, 0.1), np.float32)
    made = np.reshape(applied(fn.color_jitter, [colour] * 1000, brightness=1.5, hue=0.2), (-1, 3))
    hues, _, values = np.transpose([colorsys.rgb_to_hsv(*pixel) for pixel in made.tolist()])
    assert stats.kstest((hues + 0.5) % 1 - 0.5, "uniform", (-0.2, 0.4)).pvalue > 1e-3
    assert stats.kstest(values / 0.2, "uniform", (0, 2.5)).pvalue > 1e-3


def test_color_jitter_takes_every_order_equally_often():
    image, factors = (
        np.float32(noise((3, 4, 3)) / 255),
        {"brightness": 1.6, "contrast": 1.5, "saturation": 1.7, "hue": 0.2},
    )
    outcomes = []
    for order in itertools.permutations(factors):
        outcomes.append(image)
        for name in order:
            outcomes[-1] = by_torchvision(getattr(vision, f"adjust_{name}"), np.float32(outcomes[-1]), factors[name])
    made = applied(fn.color_jitter, [image] * 1200, **{name: (value, value) for name, value in factors.items()})
    matches = np.abs(np.array(made)[:, np.newaxis] - outcomes).max(axis=(2, 3, 4)) < 1e-3
    assert matches.any(axis=1).all()
    assert stats.chisquare((matches / matches.sum(axis=1, keepdims=True)).sum(axis=0)).pvalue > 1e-3  # some commute


def test_color_jitters_defaults():
    usual = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
    assert_same(applied(fn.color_jitter, IMAGES, seed=1), applied(fn.color_jitter, IMAGES, seed=1, **usual))


@pytest.mark.parametrize("name", ["equalize", "autocontrast"])
def test_histograms_of_photographs_and_of_few_levels(photographs, name):
    few = [noise((40, 50, 3), seed=step) // step + 3 for step in (2, 7, 100, 200)] + [np.full((30, 30, 3), 9, np.uint8)]
    lopsided = np.where(noise((60, 60, 3)) < 3, noise((60, 60, 3), seed=1), 255).astype(np.uint8)
    images = [*photographs, *few, lopsided]
    expected = [by_torchvision(getattr(vision, name), image) for image in images]
    assert_same(applied(getattr(fn, name), images), expected, CHANGES[name].tolerance)


def test_autocontrast_reaches_black_and_white_from_any_range():
    images = [np.uint8([[[low], [high]]]) for low in (0, 1, 37) for high in range(low + 1, 256)]
    assert_same(applied(fn.autocontrast, images), [np.uint8([[[0], [255]]])] * len(images))


def test_every_threshold_and_number_of_bits():
    thresholds = [-5, *np.arange(0, 257, 0.5), 1000]
    expected = [np.where(threshold <= LEVELS, ~LEVELS, LEVELS) for threshold in thresholds]
    check(fn.solarize(given([LEVELS], "HWC"), threshold=given(thresholds)), expected)
    expected = [0 * LEVELS] + [by_torchvision(vision.posterize, LEVELS, bits) for bits in range(1, 9)]
    check(fn.posterize(given([LEVELS], "HWC"), num_bits=given(range(9))), expected)


@pytest.mark.parametrize(
    "name", ["invert", "solarize", "posterize", "gamma_correction", "color_temp", "color_cast", "snow"]
)
def test_bytes_cast_to_floats_keep_their_white(name):
    images = fn.external_source(IMAGES, batch=False, layout="HWC")
    made = first_batch(getattr(fn, name)(fn.cast(images, dtype=types.FLOAT)), len(IMAGES))
    assert_same(list(map(ref.as_bytes, made)), applied(getattr(fn, name), IMAGES), 1)


def test_half_floats_stay_half_floats():
    images = [np.float16(image / 255) for image in IMAGES]
    assert_same(applied(fn.invert, images), [1 - image for image in images])


def test_a_shift_is_in_whites_of_the_output():
    made = applied(fn.brightness, IMAGES, brightness_shift=0.25, dtype=types.INT16)
    assert_same(made, [np.int16(image) + 8192 for image in IMAGES], 1)


@pytest.mark.parametrize(("name", "value"), [("hue", 50), ("saturation", 0.3)])
def test_blue_first(name, value):
    made = applied(getattr(fn, name), [image[..., ::-1] for image in IMAGES], image_type=types.BGR, **{name: value})
    assert_same(made, [ref.as_bytes(ref.twisted(image, **{name: value}))[..., ::-1] for image in IMAGES], 1)


@pytest.mark.parametrize(
    ("before", "after"), list(itertools.product([types.RGB, types.BGR, types.GRAY, types.YCbCr], repeat=2))
)
def test_every_pair_of_colour_spaces(before, after):
    def in_space(image, space):
        if space is types.YCbCr:
            return ref.as_bytes(colour.as_ycbcr(image))
        return {types.RGB: image, types.BGR: image[..., ::-1], types.GRAY: ref.as_bytes(ref.luma(image))}[space]

    images = [image[..., [0, 0, 0]] for image in IMAGES] if before is types.GRAY else IMAGES
    made = applied(
        fn.color_space_conversion, [in_space(image, before) for image in images], image_type=before, output_type=after
    )
    assert_same(made, [in_space(image, after) for image in images], 2 if before is types.YCbCr else 1)


def test_grayscale_changes_the_number_of_channels():
    grey = applied(fn.grayscale, IMAGES, num_output_channels=1)
    assert_same(grey, [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., np.newaxis] for image in IMAGES], 1)
    assert_same(applied(fn.grayscale, grey, num_output_channels=3), [image.repeat(3, axis=2) for image in grey])


def test_a_random_order_of_four_channels():
    images = [np.uint8([[[0, 1, 2, 3]]])] * 40
    made = applied(fn.channel_permute, images, fn.random.permutation(4, seed=3))
    assert np.reshape(made, (-1, 4)).tolist() == first_batch(fn.random.permutation(4, seed=3), 40).tolist()


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "int64"])
def test_lookup_table_of_labels(dtype):
    labels = np.array([[3, 0, 100], [-1, 65536 + 3, 7]]).astype(dtype)
    table = {3: 0.5, 100: -2, 65535: 4}
    node = fn.lookup_table(given([labels]), keys=list(table), values=list(table.values()), default_value=9)
    check(node, [np.float32([[table.get(label, 9) for label in row] for row in labels.tolist()])])


def test_lookup_table_gives_floats_of_an_image_unless_told():
    assert_same(applied(fn.lookup_table, [LEVELS], keys=[7], values=[0.25]), [np.float32(LEVELS == 7) / 4])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.color_jitter(images, hue=18), "`hue` must be a number from -0.5 to 0.5"),
        (lambda images: fn.color_jitter(images, hue=-0.1), "lowest first"),
        (lambda images: fn.color_jitter(images, contrast=(2, 1)), "lowest first"),
        (lambda images: fn.color_jitter(images, contrast=(1, 2, 3)), "range of two"),
        (lambda images: fn.solarize(images, threshold=0.5), "is for pixels up to 1"),
        (lambda images: fn.solarize(images, threshold=np.float32(0.5)), "is for pixels up to 1"),
        (lambda images: fn.posterize(images, num_bits=9), "from 0 to 8"),
        (lambda images: fn.gamma_correction(images, gamma=-1), "0 or more"),
        (lambda images: fn.hsv(images / 255), "Pass dtype"),
        (lambda images: fn.hue(images, image_type=types.GRAY), "`image_type` must be one of"),
        (lambda images: fn.color_cast(images, rgb=(1, 2)), "2 values"),
        (lambda images: fn.grayscale(images, num_output_channels=1, p=0.5), "cannot take `p`"),
        (lambda images: fn.color_space_conversion(images, image_type=types.GRAY), "1 channel"),
        (lambda images: fn.channel_permute(images, (0, 1)), "2 numbers"),
        (lambda images: fn.channel_permute(images, (0, 1, 3)), "below 3"),
        (lambda images: fn.lookup_table(images, keys=[1, 2], values=[1]), "one of `values` for each"),
        (lambda images: fn.lookup_table(images, keys=[-1], values=[1]), "whole numbers below"),
        (lambda images: fn.invert(fn.as_mask(images)), "not a mask"),
        (lambda images: fn.invert(fn.cast(images, dtype=types.INT64)), "Cast it to FLOAT"),
    ],
)
def test_mistakes(mistake, message):
    assert_refused(mistake, message)

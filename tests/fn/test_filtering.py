"""Filters over a window."""

import cv2
import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as vision

from feedline import DataError, fn, types
from tests.fn import references as ref
from tests.fn.cases import filters
from tests.fn.checkers import applied, assert_refused, assert_same, given, noise, random_images

IMAGES = [*random_images(6), noise((1, 1, 3)), noise((2, 3, 3))]


def test_photographs_are_filtered_as_by_opencv(photographs):
    assert_same(applied(fn.blur, photographs), [cv2.blur(image, (3, 3)) for image in photographs])
    for size in (3, 5, 7):
        assert_same(
            applied(fn.median_blur, photographs, window_size=size),
            [cv2.medianBlur(image, size) for image in photographs],
        )
    for ours, theirs in ((fn.erode, cv2.erode), (fn.dilate, cv2.dilate)):
        assert_same(applied(ours, photographs), [theirs(image, None) for image in photographs])


def test_simclrs_blur_is_torchvisions(photographs):
    sigmas = [0.1, 0.6, 1.3, 2]
    expected = [
        vision.gaussian_blur(torch.tensor(image).permute(2, 0, 1), 23, sigma).permute(1, 2, 0).numpy()
        for image, sigma in zip(photographs, sigmas, strict=True)
    ]
    assert_same(applied(fn.gaussian_blur, photographs, window_size=23, sigma=given(sigmas)), expected, 1)


def test_sigma_decides_the_window_even_past_the_image():
    sigmas = [0.2, 0.9, 1.1, 3, 4.3, 12, 3, 3]
    expected = [
        np.float32(filters.gaussian_blurred(image, [sigma] * 2, [2 * int(np.ceil(3 * sigma)) + 1] * 2))
        for image, sigma in zip(IMAGES, sigmas, strict=True)
    ]
    assert_same(applied(fn.gaussian_blur, IMAGES, sigma=given(sigmas), dtype=types.FLOAT), expected, 1e-3)


@pytest.mark.parametrize(("size", "sigma"), [(None, 0.8), (1, 0.5), (9, 1.7)])
def test_the_window_decides_sigma(size, sigma):
    expected = [ref.as_bytes(filters.gaussian_blurred(image, [sigma] * 2, [size or 3] * 2)) for image in IMAGES]
    assert_same(applied(fn.gaussian_blur, IMAGES, window_size=size), expected, 1)


@pytest.mark.parametrize("size", [(1, 1), (1, 7), (19, 21)])
def test_a_box_of_bright_pixels_does_not_overflow(size):
    images = [image | 0xE0 for image in IMAGES]
    assert_same(
        applied(fn.blur, images, window_size=size), [ref.as_bytes(filters.blurred(image, size)) for image in images]
    )


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (7, 1), (3, 7), (9, 9)])
def test_medians_with_many_ties(size):
    images = [image // 40 for image in IMAGES]
    assert_same(applied(fn.median_blur, images, window_size=size), [filters.median(image, size) for image in images])


@pytest.mark.parametrize("border", ["constant", "replicate", "reflect", "reflect_101"])
def test_morphology_with_anchors_iterations_and_borders(border):
    window, kind = {"mask_size": (2, 4), "anchor": (0, 3), "iterations": 2}, getattr(cv2, f"BORDER_{border.upper()}")
    expected = [filters.morphed(cv2.erode)(image, borderType=kind, **window) for image in IMAGES]
    assert_same(applied(fn.erode, IMAGES, border_mode=border, **window), expected)


def test_dilation_wraps_round():
    expected = [np.max([np.roll(image, step, 1) for step in (-1, 0, 1)], axis=0) for image in IMAGES]
    assert_same(applied(fn.dilate, IMAGES, mask_size=(3, 1), border_mode="wrap"), expected)


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32"])
def test_negative_values(dtype):
    images = random_images(3, dtype=dtype)
    assert_same(applied(fn.median_blur, images), [filters.median(image, (3, 3)) for image in images])
    assert_same(applied(fn.dilate, images), [cv2.dilate(np.float32(image), None).astype(dtype) for image in images])
    assert_same(applied(fn.blur, images), [ref.stored(filters.blurred(image, (3, 3)), dtype) for image in images], 1e-3)


def test_an_even_window_fails_its_sample():
    with pytest.raises(DataError, match="sample 1: `window_size` must be odd"):
        applied(fn.blur, IMAGES[:2], window_size=given([3, 4]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.blur(images, window_size=4), "must be odd"),
        (lambda images: fn.blur(images, window_size=(3, 3, 3)), "one number or 2"),
        (lambda images: fn.gaussian_blur(images, window_size=2), "must be odd"),
        (lambda images: fn.gaussian_blur(images, sigma=-1), "`sigma` must be a number from 0"),
        (lambda images: fn.gaussian_blur(images, dtype=types.INT16), "`dtype` must be one of"),
        (lambda images: fn.median_blur(images, window_size=17), "from 1 to 15"),
        (lambda images: fn.erode(images, anchor=3), "within `mask_size`"),
        (lambda images: fn.erode(images, iterations=0), "`iterations` must be"),
        (lambda images: fn.dilate(images, iterations=1000), "past the limit"),
    ],
)
def test_mistakes(mistake, message):
    assert_refused(mistake, message)

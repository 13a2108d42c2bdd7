"""Hiding parts of an image."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

from feedline import fn, types
from tests.fn.checkers import applied, assert_refused, assert_same, check, given

ONES = np.ones((40, 50, 3), np.uint8)


def rectangle(image):
    """The top, left, height and width of what is 0, which must be one rectangle."""
    rows, columns = np.nonzero(image[..., 0] == 0)
    height, width = np.ptp(rows) + 1, np.ptp(columns) + 1
    assert len(rows) == height * width
    return rows.min(), columns.min(), height, width


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"anchor": (5, 10), "shape": (20, 7)}, (5, 10, 20, 7)),
        ({"anchor": (5, 10), "shape": (20, 7), "axis_names": "WH"}, (10, 5, 7, 20)),
        ({"anchor": (5, 10), "shape": (20, 7), "axes": (1, 0)}, (10, 5, 7, 20)),
        ({"anchor": 5, "shape": 4, "axis_names": "W"}, (0, 5, 40, 4)),
        ({"anchor": (5.6, 10.5), "shape": (20.7, 7.4)}, (5, 10, 21, 7)),
        ({"anchor": (-3, 45), "shape": (9, 1e9)}, (0, 45, 6, 5)),
        ({"anchor": (5, 10), "shape": (21, 7), "centered_anchor": True}, (0, 6, 15, 7)),
        ({"anchor": (0.5, 0.3), "shape": (0.33, 0.41), "normalized": True}, (20, 15, 13, 20)),
        ({"anchor": (0.5, 0.5), "shape": (4, 6), "normalized_anchor": True, "centered_anchor": True}, (18, 22, 4, 6)),
        ({"anchor": (1, 2), "shape": (0.5, 0.5), "normalized_shape": True}, (1, 2, 20, 25)),
    ],
)
def test_regions_are_dalis(arguments, expected):
    assert rectangle(*applied(fn.erase, [ONES], **arguments)) == expected


def test_regions_that_are_empty_or_outside_erase_nothing():
    assert_same(
        applied(fn.erase, [ONES], anchor=(9, 9, 20, 20, 40, 0, -9, -9), shape=(0, 5, -9, -9, 5, 5, 9, 9)), [ONES]
    )


def test_a_colour_in_planes_by_the_axes_own_numbers():
    expected = ONES.transpose(2, 0, 1).copy()
    node = fn.erase(given([expected.copy()], "CHW"), anchor=(1, 2), shape=(3, 4), axes=(1, 2), fill_value=(7, 300, -4))
    expected[:, 1:4, 2:6] = [[[7]], [[255]], [[0]]]
    check(node, [expected])


def test_random_rectangles_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    draws = [v2.RandomErasing().make_params([torch.zeros(3, 40, 50)]) for _ in range(1000)]
    made = [image for image in applied(fn.random_erasing, [ONES] * 2000) if not image.all()]
    assert stats.binomtest(len(made), 2000).pvalue > 1e-3
    for key, ours in zip("ijhw", np.transpose(list(map(rectangle, made))), strict=True):
        assert stats.ks_2samp(ours, [draw[key] for draw in draws], method="asymp").pvalue > 1e-3, key


@pytest.mark.parametrize("dtype", [types.FLOAT, types.FLOAT16])
def test_random_erasing_after_normalising(dtype):
    normalised = fn.crop_mirror_normalize(given([ONES], "HWC"), mean=3, std=4, dtype=dtype)
    erased = applied(fn.random_erasing, [ONES] * 5, seed=1)
    check(
        fn.random_erasing(normalised, seed=1),
        [np.where(image, -0.5, 0).astype(dtype.value).transpose(2, 0, 1) for image in erased],
    )


def test_a_rectangle_that_never_fits_erases_nothing():
    assert_same(applied(fn.random_erasing, [ONES], scale=(0.9, 1), ratio=(5, 6), p=1), [ONES])


@pytest.mark.parametrize(("dtype", "law"), [("uint8", stats.uniform(-0.5, 256)), ("float32", stats.norm())])
def test_a_random_fill_is_noise_within_the_same_rectangle(dtype, law):
    images = [ONES.astype(dtype)] * 20
    plain, noisy = (np.array(applied(fn.random_erasing, images, value=value, p=1, seed=1)) for value in (0, "random"))
    assert (noisy[plain != 0] == 1).all()
    assert stats.kstest(noisy[plain == 0], law.cdf).statistic < 0.015


@pytest.mark.parametrize(
    ("tile", "ratio", "side"), [(10, 0.3, 3), (10, 0.6, 6), (7, 0.5, 4), (25, 0.6, 15), (9, 0, 0), (9, 1, 9)]
)
def test_every_square_of_an_upright_grid_is_alike(tile, ratio, side):
    y, x = np.indices((60, 700))
    expected = ((x - 2) % tile >= side) | ((y + 3) % tile >= side)
    made = applied(fn.grid_mask, [np.ones((60, 700, 1), np.uint8)], tile=tile, ratio=ratio, shift_x=2, shift_y=-3)
    assert_same(made, [np.uint8(expected)[..., np.newaxis]])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.erase(images, anchor=(1, 2)), "must both have 2"),
        (lambda images: fn.erase(images, anchor=(1, 2, 3), shape=(1, 2, 3)), "must both have 2"),
        (lambda images: fn.erase(images, anchor=1, shape=1, axis_names="C"), "all channels alike"),
        (lambda images: fn.erase(images, anchor=(1, 2), shape=(1, 2), fill_value=(1, 2)), "2 fill values"),
        (lambda images: fn.random_erasing(images, value="noise"), "`value` must be one of"),
        (lambda images: fn.random_erasing(images, scale=(0.5, 0.1)), "`scale`"),
        (lambda images: fn.random_erasing(images, ratio=(1, np.inf)), "`ratio`"),
        (lambda images: fn.grid_mask(images, tile=0), "above 0"),
    ],
)
def test_mistakes(mistake, message):
    assert_refused(mistake, message)

import numpy as np
import pytest

from feedline import DataError, PipelineError, fn
from tests.fn import references as ref
from tests.fn.checkers import check, first_batch, first_batches, given, noise

IMAGE = noise((7, 10, 3))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"crop": 3}, IMAGE[2:5, 4:7]),
        ({"crop": (2, 5)}, IMAGE[2:4, 2:7]),
        ({"crop": (4, 3), "rounding": "truncate"}, IMAGE[1:5, 3:6]),
        ({"crop_h": 3.9, "crop_w": 4}, IMAGE[2:5, 3:7]),
        ({"crop_w": 4}, IMAGE[:, 3:7]),
        ({"crop": (0, 4)}, IMAGE[:, 3:7]),
        ({"crop": 2, "crop_pos_x": 1, "crop_pos_y": 0}, IMAGE[:2, 8:]),
        ({"crop": (9, 4), "out_of_bounds_policy": "trim_to_shape"}, IMAGE[:, 3:7]),
        ({"crop": (9, 14), "out_of_bounds_policy": "pad"}, ref.windowed(IMAGE, -1, -2, 9, 14)),
        ({"crop": (9, 4), "out_of_bounds_policy": "pad", "fill_values": 300}, ref.windowed(IMAGE, -1, 3, 9, 4, 255)),
    ],
)
def test_crop(arguments, expected):
    check(fn.crop(given([IMAGE], "HWC"), **arguments), [expected])


def test_each_sample_has_its_own_window_and_fill():
    heights, places, fills = [3, 9, 7], [0.0, 0.5, 1.0], [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    outside = {"out_of_bounds_policy": "pad", "fill_values": given(fills, fixed=True)}
    node = fn.crop(given([IMAGE], "HWC"), crop=[given(heights), 12], crop_pos_x=given(places), **outside)
    check(node, [ref.cropped(IMAGE, h, 12, x=x, fill=f) for h, x, f in zip(heights, places, fills, strict=True)])


def test_a_window_that_does_not_fit_is_an_error():
    with pytest.raises(DataError, match=r"(?s)11×5 .* 10×7 pixels.*out_of_bounds_policy"):
        first_batch(fn.crop(given([IMAGE], "HWC"), crop=(5, 11)))


@pytest.mark.parametrize(
    "arguments",
    [
        {"crop": -1},
        {"crop": 2, "crop_h": 2},
        {"crop": 2, "crop_pos_x": 1.5},
        {"crop": 2, "rounding": "up"},
        {"crop": 2, "out_of_bounds_policy": "wrap"},
        {"crop": 2, "out_of_bounds_policy": "pad", "fill_values": [1, 2]},
        {"crop": 2, "out_of_bounds_policy": "pad", "fill_values": []},
        {"crop": 2, "p": 1.5},
    ],
    ids=str,
)
def test_wrong_arguments(arguments):
    with pytest.raises(PipelineError, match=r"fn\.crop"):
        fn.crop(given([IMAGE], "HWC"), **arguments)


def test_center_crop_has_torchvisions_offsets():
    images = [noise((height, width, 3)) for height in range(1, 12) for width in range(1, 12)]
    check(fn.center_crop(given(images, "HWC"), crop=(6, 5)), [ref.centre_cropped(image, 6, 5) for image in images])


def test_flip_is_horizontal_unless_told_otherwise():
    images = given([IMAGE], "HWC")
    check(fn.flip(images), [IMAGE[:, ::-1]])
    node = fn.flip(images, horizontal=given([0, 1, 0, 2]), vertical=given([False, False, True, True]))
    check(node, [IMAGE, IMAGE[:, ::-1], IMAGE[::-1], IMAGE[::-1, ::-1]])


@pytest.mark.parametrize("p", [0, 0.2, 1])
def test_p_is_the_share_of_samples_that_change(p):
    batch = first_batch(fn.flip(given([[[0, 1]]], "HW", fixed=True), p=p), 3000)
    assert batch[:, 0, 0].mean() == pytest.approx(p, abs=0.03 if 0 < p < 1 else 0)


def test_p_applies_to_the_whole_operator():
    images = given([IMAGE], "HWC")
    always, sometimes = first_batches(
        *(fn.random_resized_crop(images, size=4, seed=1, p=p) for p in (None, given([0.0, 1.0]))), count=6
    )
    for row, sample in enumerate(sometimes):
        np.testing.assert_array_equal(sample, always[row] if row % 2 else IMAGE)


@pytest.mark.parametrize("p", [-0.5, 1.5, np.nan])
def test_each_samples_p_must_be_a_probability(p):
    with pytest.raises(DataError, match="`p` must be a probability"):
        first_batch(fn.flip(given([IMAGE], "HWC"), p=given([0.5, p])), 2)

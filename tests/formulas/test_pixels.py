"""What a formula can read, against NumPy, for each type and layout and for rows about a vector's length."""

import numpy as np
import pytest

from feedline import DataError, PipelineError
from feedline.formulas.sampling import with_endless_border
from tests.fn.checkers import assert_same, noise
from tests.formulas.support import FORMS, PADS, images_of, run_formula

FLOAT = np.dtype(np.float32)
each_form = pytest.mark.parametrize(("dtype", "channels", "layout"), FORMS)


def shifted(image, dx, dy, border="replicate"):
    reach, (height, width) = max(abs(dx), abs(dy)), image.shape[:2]
    padded = np.pad(image, [(reach, reach), (reach, reach), (0, 0)], PADS[border])
    return padded[reach + dy : reach + dy + height, reach + dx : reach + dx + width]


@each_form
def test_the_pixel_and_its_place(dtype, channels, layout):
    images = images_of(dtype, channels)

    def formula(image):
        return [*image.pixel[::-1], image.x, image.y, image.width, image.height, image.channels, image.is_integer]

    def expected(image):
        (y, x), facts = np.indices(image.shape[:2]), [*image.shape[1::-1], channels, dtype != "float32"]
        return np.float32(np.dstack([image[..., ::-1], x, y, np.broadcast_to(facts, (*x.shape, 4))]))

    assert_same(run_formula(formula, images, layout, dtype=FLOAT), [*map(expected, images)])


@each_form
@pytest.mark.parametrize("border", PADS)
def test_neighbours(border, dtype, channels, layout):
    images = images_of(dtype, channels)
    made = run_formula(lambda image: np.maximum(image.near(-3, 2), image.near(9, -4)), images, layout, border=border)
    assert_same(made, [np.maximum(shifted(each, -3, 2, border), shifted(each, 9, -4, border)) for each in images])


@each_form
def test_a_separable_filter(dtype, channels, layout):
    def formula(image):
        above, below = image.near(0, -1), np.maximum(image.pixel, image.near(0, 2))
        return np.minimum(image.beside(above, 2), image.beside(below, -1))

    def expected(image):
        near = [shifted(image, dx, dy, "reflect_101") for dx, dy in ((2, -1), (-1, 0), (-1, 2))]
        return np.minimum(near[0], np.maximum(*near[1:]))

    images = images_of(dtype, channels)
    assert_same(run_formula(formula, images, layout, border="reflect_101"), [*map(expected, images)])


@pytest.mark.parametrize("border", PADS)
def test_at_follows_the_border_however_far_it_reads(border):
    images = images_of()

    def formula(image):
        return with_endless_border(image, border).at(image.x + 40.3, image.y - 22.6, 1, -2)

    assert_same(run_formula(formula, images, border=border), [shifted(each, 41, -25, border) for each in images])


@each_form
def test_at_with_a_place_for_each_channel(dtype, channels, layout):
    images, steps = images_of(dtype, channels), np.arange(channels) - 1
    made = run_formula(lambda image: image.at(image.x + steps, image.y, 0, 1), images, layout)
    assert_same(made, [np.dstack([shifted(each, dx, 1)[..., dx + 1] for dx in steps]) for each in images])


@each_form
def test_another_image(dtype, channels, layout):
    images, others = images_of(dtype, channels), images_of(dtype, channels, 50)
    made = run_formula(lambda image, other: np.minimum(image.pixel, other.pixel), images, layout, others)
    assert_same(made, [*map(np.minimum, images, others)])
    made = run_formula(lambda image, other: other.at(image.x - 2, other.height), images, layout, others[::-1])
    for result, other in zip(made, others[::-1], strict=True):
        assert (result == other[-1, np.clip(np.arange(result.shape[1]) - 2, 0, other.shape[1] - 1)]).all()


def test_another_image_is_read_in_place_only_if_it_fits():
    with pytest.raises(DataError, match="Resize them alike"):
        run_formula(lambda image, other: other.pixel, images_of(), other=images_of()[::-1])
    with pytest.raises(PipelineError, match="only the first image"):
        run_formula(lambda image, other: other.near(1, 0), images_of(), other=images_of())


@each_form
def test_measures(dtype, channels, layout):
    def formula(image):
        return [image.mean(image.pixel), image.min(image.pixel), image.max(image.pixel), image.mean(image.x > 0)]

    images = images_of(dtype, channels)
    for made, image in zip(run_formula(formula, images, layout, dtype=FLOAT), images, strict=True):
        measures = [way(np.float64(image), axis=(0, 1)) for way in (np.mean, np.min, np.max)]
        expected = np.concatenate([*measures, [1 - 1 / image.shape[1]]])
        np.testing.assert_allclose(made, np.broadcast_to(expected, made.shape), 1e-5, 2e-3)


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("int8", 127), ("float32", 1)])
def test_white_and_as_stored(dtype, white):
    image = noise((2, 9, 1), dtype)
    (made,) = run_formula(lambda pixels: [pixels.white, pixels.as_stored(1e5 + 0.25)], [image], dtype=FLOAT)
    stored = 1e5 + 0.25 if dtype == "float32" else white
    assert (made == [white, stored]).all()


def test_random_numbers():
    def formula(image):
        return [image.uniform(), image.uniform(), *image.uniform(True), image.uniform_at(image.x, image.y)]

    first, second = run_formula(formula, [noise((200, 203, 3))] * 2, dtype=FLOAT)
    assert first.min() >= 0 and first.max() < 1
    views = [first[1:, 1:], first[:-1, 1:], first[1:, :-1], second[1:, 1:]]
    columns = np.dstack(views).reshape(-1, 24).T
    np.testing.assert_allclose(np.corrcoef(columns), np.eye(24), atol=0.025)
    np.testing.assert_allclose(np.quantile(columns, [0.1, 0.5, 0.9], axis=1).T, [[0.1, 0.5, 0.9]] * 24, atol=0.012)


def test_normal_numbers():
    (made,) = run_formula(lambda image: image.normal(True), [noise((300, 300, 3))], dtype=FLOAT)
    np.testing.assert_allclose(np.quantile(made, [0.001, 0.1587, 0.5, 0.9772]), [-3.09, -1, 0, 2], atol=0.06)


def test_random_numbers_do_not_depend_on_the_layout():
    def formula(image):
        return image.uniform(True) * 255

    assert_same(run_formula(formula, images_of(), "CHW"), run_formula(formula, images_of()))


def test_two_images_do_not_share_their_random_numbers():
    images = [noise((9, 9, 3))]
    (made,) = run_formula(lambda image, other: image.uniform() == other.uniform(), images, other=images)
    assert not made.any()

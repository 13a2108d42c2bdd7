"""Noise and weather: how what is random about them is distributed."""

import numpy as np
import pytest
from scipy import stats

from feedline import PipelineError, fn
from tests.fn import references as ref
from tests.fn.cases import effects
from tests.fn.checkers import applied, assert_close, assert_same, first_batch, given, random_images
from tests.helpers import pipeline_of

UNLIKELY = 1e-4
IMAGES = random_images(4)


def of_level(operator, level=0, count=4, side=128, dtype=np.float32, **arguments):
    return np.array(applied(operator, [np.full((side, side, 3), level, dtype)] * count, **arguments))


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def test_gaussian_noise_is_normal_into_its_tails():
    deviates = (of_level(fn.noise.gaussian, 5, side=300, mean=2, stddev=3).ravel() - 7) / 3
    edges = np.array([-np.inf, *np.arange(-4, 4.1, 0.25), np.inf])
    assert (
        stats.chisquare(np.histogram(deviates, edges)[0], np.diff(stats.norm.cdf(edges)) * deviates.size).pvalue
        > UNLIKELY
    )


@pytest.mark.parametrize(
    ("operator", "arguments"),
    [
        (fn.noise.gaussian, {}),
        (fn.noise.shot, {"factor": 9}),
        (fn.noise.salt_and_pepper, {"prob": 0.5, "per_channel": True}),
    ],
)
def test_samples_rows_columns_and_channels_are_independent(operator, arguments):
    made = of_level(operator, 100, dtype=np.uint8, **arguments).astype(float)
    made -= made.mean()
    for values in (made, made**2):
        for axis, step in [(0, 1), (1, 1), (1, 2), (2, 1), (2, 2), (2, 8), (2, 16), (3, 1)]:
            assert abs(correlation(values, np.roll(values, step, axis))) < 4.5 / made.size**0.5, (axis, step)


@pytest.mark.parametrize(
    "operator", [fn.noise.gaussian, fn.noise.shot, fn.noise.salt_and_pepper, fn.fog, fn.rain, fn.spatter]
)
def test_each_sample_epoch_and_call_has_a_texture_of_its_own(operator):
    images = fn.external_source([np.full((40, 40, 3), 100, np.uint8)] * 2, batch=False, layout="HWC", cycle="raise")
    pipeline = pipeline_of(operator(images), operator(images))
    assert len({image.tobytes() for _ in range(2) for batch in pipeline for output in batch for image in output}) == 8


@pytest.mark.parametrize("mean", [0.05, 1, 6, 12.9, 13, 20, 200, 5000])
def test_shot_noise_is_poisson(mean):
    counts = of_level(fn.noise.shot, mean * 0.5, factor=0.5).ravel() * 2
    assert (counts == np.rint(counts)).all()
    edges = np.unique(stats.poisson.ppf([1e-3, *np.arange(0.02, 1, 0.02), 0.999], mean))
    shares = np.diff([0, *stats.poisson.cdf(edges, mean), 1])
    assert np.bincount(np.searchsorted(edges, counts)) / counts.size == pytest.approx(shares, rel=0.04, abs=1.5e-3)
    assert counts.mean() == pytest.approx(mean, abs=4.5 * (mean / counts.size) ** 0.5)
    assert counts.var() == pytest.approx(mean, rel=0.04)


def test_shot_noise_refuses_normalised_images_but_not_counts():
    images = given([np.full((64, 64, 3), 100, np.uint8)], "HWC")
    for normalised in (fn.crop_mirror_normalize(images, mean=128, std=64), fn.per_image_standardization(images)):
        with pytest.raises(PipelineError, match="has been normalised"):
            fn.noise.shot(normalised)
    counts = first_batch(fn.noise.shot(images * 10.0, factor=1))[0]
    assert (counts.mean(), counts.var()) == pytest.approx((1000, 1000), rel=0.06)


def test_no_noise_changes_nothing():
    assert_same(applied(fn.noise.gaussian, IMAGES, stddev=0), IMAGES)
    assert_same(applied(fn.noise.shot, IMAGES, factor=0), IMAGES)
    assert_same(applied(fn.noise.salt_and_pepper, IMAGES, prob=0), IMAGES)
    assert_same(applied(fn.spatter, IMAGES, amount=0), IMAGES)
    assert_same(applied(fn.elastic, IMAGES, alpha=0), IMAGES)
    assert not of_level(fn.noise.shot).any()
    assert not of_level(fn.rain, rain=0).any()


@pytest.mark.parametrize(("dtype", "pepper", "salt"), [("uint8", 0, 255), ("int16", -32768, 32767), ("float32", -1, 1)])
def test_salt_and_pepper_have_their_shares_and_dalis_values(dtype, pepper, salt):
    made = of_level(fn.noise.salt_and_pepper, 5, dtype=dtype, prob=0.2, salt_vs_pepper=0.75)
    assert (made == made[..., :1]).all()
    counts = [np.sum(made[..., 0] == value) for value in (pepper, salt, 5)]
    assert stats.chisquare(counts, np.array([0.05, 0.15, 0.8]) * made[..., 0].size).pvalue > UNLIKELY


def test_fog_is_smooth_pale_and_thickened_by_its_intensity():
    def opacity_and_colour(intensity):
        dark, light = (of_level(fn.fog, level, intensity_factor=intensity) for level in (0, 1))
        return 1 - (light - dark), dark / np.maximum(1 - (light - dark), 1e-6)

    (thin, _), (thick, colour) = map(opacity_and_colour, (0, 0.4))
    assert_same(thick, np.minimum(thin + np.float32(0.4), 1), 1e-5)
    assert 0.1 < thin.mean() < 0.4
    assert thin.std() > 0.05
    assert max(np.abs(np.diff(thin, axis=axis)).max() for axis in (1, 2)) < 0.05
    assert 0.7 <= colour.min() <= colour.max() <= 1


@pytest.mark.parametrize(("percent", "width", "height"), [(1, 1, 12), (5, 3, 5), (30, 1, 20)])
def test_rain_covers_what_its_streaks_would(percent, width, height):
    made = of_level(fn.rain, side=256, rain=percent, rain_width=width, rain_height=height, rain_transparency=1)
    assert np.mean(made > 0) == pytest.approx(1 - np.exp(-0.004 * percent * width * height), rel=0.1)


@pytest.mark.parametrize("degrees", [-30, 0, 30])
def test_rain_leans_and_has_its_length(degrees):
    layer = of_level(fn.rain, side=256, rain_height=16, rain_slant_angle=degrees)
    alike = {step: correlation(layer, np.roll(layer, (8, step), (1, 2))) for step in range(-8, 9)}
    assert max(alike, key=alike.get) == round(8 * np.sin(np.radians(degrees)))
    assert max(alike.values()) == pytest.approx(0.5, abs=0.06)  # half of a streak lies under the other half


@pytest.mark.parametrize("amount", [0.05, 0.3, 0.8, 1])
def test_spatter_covers_about_its_amount_in_patches(amount):
    cover = of_level(fn.spatter, count=12, amount=amount, red=255)[..., 0]
    assert np.mean(cover > 0.45) == pytest.approx(amount, abs=0.05)
    assert np.abs(np.diff(cover)).mean() < 0.12


@pytest.mark.parametrize("dark_mode", [False, True])
def test_snow_on_photographs_and_on_sky(photographs, dark_mode):
    images, arguments = [photographs[0], *IMAGES], {"snow": 0.47, "brightness_coefficient": 2.5, "dark_mode": dark_mode}
    expected = [ref.as_bytes(effects.snowed_on(image, **arguments)) for image in images]
    assert_close(applied(fn.snow, images, **arguments), expected, 1, strays=1e-3)

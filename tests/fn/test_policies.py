"""The policies, against torchvision's code."""

import numpy as np
import pytest
from torchvision.transforms import v2

from feedline import DataError, fn, types
from feedline.fn.learnt_policies import LEARNT
from tests.fn import references as ref
from tests.fn import torch_references as theirs
from tests.fn.cases.kinds import SEED, drawing
from tests.fn.checkers import applied, assert_close, assert_refused, assert_same, given
from tests.helpers import picture

IMAGE = 20 + picture(37, 52) // 4 * 3  # short of black and white, so that autocontrast has work to do


def assert_alike(made, expected, names):
    """Nearest neighbours may tie, as in a fifth of the rows at a shear of 0.2. A few values round the other way."""
    for place, (ours, wanted, name) in enumerate(zip(made, expected, names, strict=True)):
        errors = np.abs(np.int64(ours) - wanted)
        assert np.mean(errors > 1) <= {"Rotate": 0.06, "ShearX": 0.21, "ShearY": 0.21}.get(name, 0), (place, name)
    assert_close(made, expected, strays=0.004)


def first_choices(policy, count):
    return [theirs.chosen(policy._AUGMENTATION_SPACE, ref.unit(SEED, place)) for place in range(count)]


def test_rand_augment_at_every_operation_magnitude_and_sign():
    names, seen, magnitudes = first_choices(theirs.RAND, 1400), {}, []
    for place, name in enumerate(names):
        kind = name, ref.unit(SEED, place, 1) < 0.5
        seen[kind] = seen.get(kind, 0) + 1
        magnitudes.append(seen[kind] % 31)
    assert len(seen) == 28
    assert min(seen.values()) >= 31
    made = applied(fn.rand_augment, [IMAGE] * len(names), 1, given(magnitudes), seed=SEED)
    expected = [
        theirs.operated(theirs.RAND, IMAGE, name, magnitude, 31, ref.unit(SEED, place, 1))
        for place, (name, magnitude) in enumerate(zip(names, magnitudes, strict=True))
    ]
    assert_alike(made, expected, names)


def test_trivial_augment_at_every_operation_and_magnitude():
    names = first_choices(theirs.TRIVIAL, 3500)
    assert len({(name, int(31 * ref.unit(SEED, place, 2))) for place, name in enumerate(names)}) == 14 * 31
    images = [IMAGE] * len(names)
    assert_alike(applied(fn.trivial_augment, images, seed=SEED), drawing(theirs.trivially_augmented)(images), names)


@pytest.mark.parametrize("policy", LEARNT)
def test_the_learnt_tables_are_torchvisions(policy):
    steps = [step for pair in v2.AutoAugment(v2.AutoAugmentPolicy(policy))._policies for step in pair]
    words = LEARNT[policy].replace("_", "").split()
    assert list(zip(words[::3], map(float, words[1::3]), map(int, words[2::3]), strict=True)) == [
        (name.lower(), chance, magnitude or 0) for name, chance, magnitude in steps
    ]


@pytest.mark.parametrize("policy", LEARNT)
def test_auto_augment_at_every_pair(policy):
    images = [IMAGE] * 300
    assert len({int(25 * ref.unit(SEED, place)) for place in range(len(images))}) == 25
    made, expected = (
        applied(fn.auto_augment, images, policy, seed=SEED),
        drawing(theirs.auto_augmented)(images, policy=policy),
    )
    assert_close(made, expected, strays=0.008)  # factors are tenths here, so float32 often decides the rounding
    assert max(np.abs(np.int64(ours) - wanted).mean() for ours, wanted in zip(made, expected, strict=True)) < 3


def test_the_usual_rand_augment_of_photographs(photographs):
    images = photographs * 25
    expected = drawing(theirs.rand_augmented)(images, n=2, m=9)
    assert_close(applied(fn.rand_augment, images, seed=SEED), expected, strays=0.004)


def test_other_bins_fill_and_interpolation(photographs):
    images, options = photographs * 12, {"n": 1, "m": 7, "num_magnitude_bins": 11, "fill_value": (124, 116, 104)}
    made = applied(fn.rand_augment, images, interp_type=types.INTERP_LINEAR, seed=SEED, **options)
    expected = drawing(theirs.rand_augmented)(images, interpolation="bilinear", **options)
    assert_close(made, expected, 1, strays=0.01)  # along the edge we blend with the fill


def test_no_rounds_change_nothing():
    assert_same(applied(fn.rand_augment, [IMAGE], 0), [IMAGE])


def test_too_great_a_magnitude_fails_its_sample():
    with pytest.raises(DataError, match="sample 1: `m` must be at most 30, not 31"):
        applied(fn.rand_augment, [IMAGE] * 2, m=given([30, 31]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.rand_augment(images, 2, 31), "at most 30"),
        (lambda images: fn.rand_augment(images, -1), "`n` must be a whole number"),
        (lambda images: fn.rand_augment(images, 10**9), "past the limit"),
        (lambda images: fn.rand_augment(images, given([2])), "`n` must be a constant"),
        (lambda images: fn.trivial_augment(images, num_magnitude_bins=1), "2 or more"),
        (lambda images: fn.auto_augment(images, "v0"), "'imagenet', 'cifar10', 'svhn'"),
    ],
)
def test_mistakes(mistake, message):
    assert_refused(mistake, message)

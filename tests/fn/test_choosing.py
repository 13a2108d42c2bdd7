import numpy as np
import pytest

from feedline import PipelineError, fn
from tests.fn.checkers import check, first_batch, given, noise


def test_cond_with_constants_of_two_types():
    check(fn.cond(given([0.0, 0.3, -1.0]), 1, 0.5), np.float32([0.5, 1, 1]))


def test_cond_with_two_shapes():
    image = noise((6, 8, 3))
    images = given([image], "HWC", fixed=True)
    check(fn.cond(given([True, False]), fn.crop(images, crop=2), images), [image[2:4, 3:5], image])


@pytest.mark.parametrize(("weights", "shares"), [(None, [1 / 3] * 3), ([1, 0, 3], [0.25, 0, 0.75])])
def test_one_of_follows_its_weights(weights, shares):
    picks = first_batch(fn.one_of([0, 1, 2], weights=weights), 4000)
    np.testing.assert_allclose(np.bincount(picks) / 4000, shares, rtol=0.1)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: fn.cond(True, 1, 2),
        lambda: fn.cond(given([[1, 0]], fixed=True), 1, 2),
        lambda: fn.cond(given([1]), [1, 2], 2),
        lambda: fn.one_of([]),
        lambda: fn.one_of([1, 2], weights=[1]),
        lambda: fn.one_of([1, 2], weights=[0, 0]),
        lambda: fn.one_of([1, 2], weights=[2, -1]),
    ],
)
def test_mistakes(mistake):
    with pytest.raises(PipelineError, match=r"fn\.(cond|one_of)"):
        mistake()

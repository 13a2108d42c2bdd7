import numpy as np
import pytest

from feedline import DataError, PipelineError, fn
from tests.fn.checkers import assert_same, check, first_batch, given, noise
from tests.helpers import pipeline_of

IMAGES = [noise((7, 10, 3)), noise((9, 2, 3))]


def padded(array, shape, fill=0):
    return np.pad(array, [(0, n - m) for n, m in zip(shape, array.shape, strict=True)], constant_values=fill)


@pytest.mark.parametrize(
    ("arguments", "shapes"),
    [
        ({}, [(9, 10, 3)] * 2),
        ({"axes": 0}, [(9, 10, 3), (9, 2, 3)]),
        ({"axis_names": "WH", "shape": (4, 8)}, [(8, 10, 3), (9, 4, 3)]),
        ({"axes": (0, 1), "align": 4}, [(12, 12, 3)] * 2),
        ({"axes": (0, 1), "shape": 1, "align": (2, 4)}, [(8, 12, 3), (10, 4, 3)]),
        ({"shape": (8, -1, 4)}, [(8, 10, 4), (9, 10, 4)]),
        ({"axes": [2]}, [(7, 10, 3), (9, 2, 3)]),
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", ["HWC", ""])
def test_shapes(arguments, shapes, layout):
    expected = [padded(image, shape, 5) for image, shape in zip(IMAGES, shapes, strict=True)]
    check(fn.pad(given(IMAGES, layout), fill_value=5, **arguments), expected)


def test_a_table_may_have_no_rows():
    boxes = [noise((count, 4), np.float32) for count in (2, 0, 1)]
    check(fn.pad(given(boxes), axes=0, fill_value=-1), [padded(rows, (2, 4), -1) for rows in boxes])


def test_a_reused_buffer_shows_only_fill():
    images = [np.full((300, 300, 3), 255, np.uint8)] * 6 + [np.full((2, 3, 3), 255, np.uint8)] * 6
    pipeline = pipeline_of(fn.pad(given(images, "HWC"), axes=(0, 1), shape=300, fill_value=5), batch_size=1)
    for image in images * 2:
        assert_same(pipeline.run()[0], [padded(image, (300, 300, 3), 5)])


def test_each_batch_is_padded_to_its_own_largest():
    pipeline = pipeline_of(fn.pad(given([np.ones(length) for length in range(1, 41)])), batch_size=2)
    assert [pipeline.run()[0].stack().shape for _ in range(20)] == [(2, length) for length in range(2, 41, 2)]


@pytest.mark.parametrize("layout", ["HWC", ""])
def test_a_huge_shape_is_refused(layout):
    with pytest.raises(DataError, match=r"fn\.pad"):
        first_batch(fn.pad(given(IMAGES, layout), axes=(0, 1), shape=10**10))


@pytest.mark.parametrize("arguments", [{"align": 0}, {"align": 1.5}, {"shape": (1, 2)}, {"shape": given([3])}])
def test_wrong_arguments(arguments):
    with pytest.raises(PipelineError, match=next(iter(arguments))):
        fn.pad(given(IMAGES, "HWC"), **arguments)

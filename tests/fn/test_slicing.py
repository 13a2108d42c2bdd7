import numpy as np
import pytest

from feedline import DataError, PipelineError, fn
from tests.fn import references as ref
from tests.fn.checkers import check, first_batch, given, noise

IMAGE = noise((7, 10, 3))


@pytest.mark.parametrize(
    ("positional", "arguments", "expected"),
    [
        ((), {"start": [1, 2], "shape": [3, 4]}, IMAGE[2:6, 1:4]),
        ((), {"start": [1, 2], "end": [3, 4]}, IMAGE[2:4, 1:3]),
        ((), {"start": [1, 2]}, IMAGE[2:, 1:]),
        ((), {"end": [1, 2]}, IMAGE[:2, :1]),
        ((), {"rel_start": [0.16, 0.16], "rel_shape": [0.36, 0.36]}, IMAGE[1:4, 2:5]),
        ((), {"rel_start": [0.16, 0.16], "end": [5, 5]}, IMAGE[1:5, 2:5]),
        ((), {"rel_start": [0.16, 0.16], "shape": [5, 5]}, IMAGE[1:6, 2:7]),
        ((), {"start": [1, 1], "rel_shape": [0.36, 0.36]}, IMAGE[1:4, 1:5]),
        ((), {"start": [1, 1], "rel_end": [0.5, 1]}, IMAGE[1:, 1:5]),
        (([0.16, 0.16], [0.36, 0.36]), {}, IMAGE[1:4, 2:5]),
        (([1, 2], [3, 4]), {}, IMAGE[2:6, 1:4]),
        (([1.4, 1.4], [2.4, 2.4]), {"normalized_anchor": False, "normalized_shape": False}, IMAGE[1:4, 1:4]),
        (([1, 2], [3, 4]), {"axis_names": "HW"}, IMAGE[1:4, 2:6]),
        (([1, 2], [3, 4]), {"axes": [0, 1]}, IMAGE[1:4, 2:6]),
        ((), {"start": 1, "axes": np.int64(-1)}, IMAGE[..., 1:]),
        ((), {"start": [1, 2], "shape": [1, 4], "axis_names": "CH"}, IMAGE[2:6, :, 1:2]),
        (([-2, 5], [5, 5]), {"out_of_bounds_policy": "trim_to_shape"}, IMAGE[5:, :3]),
        (([8, 0], [10**12, 2]), {"out_of_bounds_policy": "trim_to_shape"}, IMAGE[:2, 8:]),
        (([-2, 5], [5, 4]), {"out_of_bounds_policy": "pad", "fill_values": 9}, ref.windowed(IMAGE, 5, -2, 4, 5, 9)),
        (([50, -50], [2, 3]), {"out_of_bounds_policy": "pad", "fill_values": 9}, np.full((3, 2, 3), 9, np.uint8)),
    ],
)
@pytest.mark.parametrize("layout", ["HWC", ""])
def test_spellings(positional, arguments, expected, layout):
    """An image takes the picture pass, and an array without a layout takes NumPy."""
    check(fn.slice(given([IMAGE], layout), *positional, **arguments), [expected])


@pytest.mark.parametrize("fixed", [False, True])
def test_each_sample_has_its_own_start_and_fill(fixed):
    values = given([np.arange(5)], fixed=fixed)
    outside = {"out_of_bounds_policy": "pad", "fill_values": given([7, 8, 9])}
    check(fn.slice(values, start=given([-1, 1, 4]), shape=3, axes=[0], **outside), [[7, 0, 1], [1, 2, 3], [4, 9, 9]])


def test_fill_values_go_with_the_channels():
    planes, outside = np.zeros((3, 1, 2), np.uint8), {"out_of_bounds_policy": "pad", "fill_values": [1, 2, 3]}
    node = fn.slice(given([planes], "CHW"), start=[0, 0], shape=[3, 3], axis_names="WC", **outside)
    check(node, [np.uint8([[[0, 0, 1]], [[0, 0, 2]], [[0, 0, 3]]])])


def test_a_table_may_have_no_rows():
    boxes = [noise((count, 4), np.float32) for count in (2, 0, 1)]
    check(fn.slice(given(boxes), start=2, shape=2, axes=[1]), [rows[:, 2:] for rows in boxes])
    node = fn.slice(given(boxes), start=0, shape=2, axes=[0], out_of_bounds_policy="pad")
    check(node, [np.pad(rows, [(0, 2 - len(rows)), (0, 0)]) for rows in boxes])


@pytest.mark.parametrize("layout", ["HWC", ""])
@pytest.mark.parametrize(("start", "end"), [(-1, 3), (0, 11), (5, 2), (0, 2**31 - 1), (np.nan, 3)])
def test_a_slice_that_does_not_fit_is_an_error(layout, start, end):
    with pytest.raises(DataError, match=r"fn\.slice"):
        first_batch(fn.slice(given([IMAGE], layout), start=given([start]), end=given([end]), axes=[1]))


@pytest.mark.parametrize(
    "arguments",
    [{"start": 0, "rel_start": 0}, {"end": 1, "shape": 1}, {"axes": [3]}, {"axes": [0, 0]}, {"axis_names": "D"}],
    ids=str,
)
def test_wrong_arguments(arguments):
    with pytest.raises(PipelineError, match=r"fn\.slice"):
        fn.slice(given([IMAGE], "HWC"), **arguments)

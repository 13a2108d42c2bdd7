import itertools

import numpy as np
import pytest

from feedline import DataError, PipelineError, fn, types
from tests.fn.checkers import check, first_batch, given, noise


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"])
@pytest.mark.parametrize("layout", ["HW", ""])
def test_cast_rounds_to_even_and_saturates(dtype, layout):
    values = np.float32([[0.5, 1.5, 2.5, 2.6, -0.5, -1.5, 127.5, 300, -300, 7e4, 1e30, -1e30, np.inf, -np.inf]])
    limits = np.iinfo(dtype)
    expected = [min(max(round(value), limits.min), limits.max) for value in values[0].clip(-1e30, 1e30).tolist()]
    check(fn.cast(given([values], layout), dtype=dtype), [np.array([expected], dtype)])


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(["int8", "uint16", "int64", "uint64"], 2)))
def test_cast_between_integers_saturates(source, target):
    values, limits = noise(50, source), np.iinfo(target)
    expected = [min(max(value, limits.min), limits.max) for value in values.tolist()]
    check(fn.cast(given([values]), dtype=target), [np.array(expected, target)])


def test_cast_to_bool_and_back():
    flags = fn.cast(given([[0, 0.1, -3]]), dtype=types.BOOL)
    check(flags, [[False, True, True]])
    check(fn.cast(flags, dtype=types.UINT8), [np.uint8([0, 1, 1])])


@pytest.mark.parametrize("perm", [*itertools.permutations(range(3)), None], ids=str)
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_transpose(perm, layout, dtype):
    array = noise((3, 5, 4), dtype)
    node = fn.transpose(given([array], layout), perm=perm)
    assert node.spec.layout == "".join(layout[axis] for axis in perm or (2, 1, 0))
    check(node, [array.transpose(perm)])


def test_transpose_can_rename_the_axes():
    image = noise((3, 5, 3))
    node = fn.transpose(given([image], "HWC"), perm=[1, 0, 2], transpose_layout=False)
    check(fn.flip(node), [image.transpose(1, 0, 2)[:, ::-1]])
    with pytest.raises(PipelineError, match="every axis"):
        fn.transpose(node, perm=[1, 0])


def test_one_hot():
    labels = given([[2], [0]], fixed=True)
    check(
        fn.one_hot(labels, num_classes=3, on_value=5, off_value=-1, dtype="int8"), np.int8([[-1, -1, 5], [5, -1, -1]])
    )
    check(fn.one_hot(labels, num_classes=3, axis=0), np.float32([[[0], [0], [1]], [[1], [0], [0]]]))
    check(fn.one_hot(given([np.zeros(0, int), [1]]), num_classes=2), [np.zeros((0, 2), "f4"), np.float32([[0, 1]])])


def test_one_hot_of_a_mask_is_an_image():
    mask = noise((4, 6)) % 3
    node = fn.one_hot(given([mask], "HW"), num_classes=3, axis=0, axis_name="C")
    check(fn.flip(node), [np.eye(3, dtype=np.float32)[mask].transpose(2, 0, 1)[..., ::-1]])


@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan])
def test_a_label_outside_the_classes_is_an_error(label):
    with pytest.raises(DataError, match=f"sample 1: its label {label} is not one of 0 to 2"):
        first_batch(fn.one_hot(given([type(label)(0), label]), num_classes=3), 2)


def test_stack():
    numbers, planes = given(np.uint8([1, 2])), [noise((2, 3)), noise((4, 1))]
    check(fn.stack(numbers, 0.5), np.float32([[1, 0.5], [2, 0.5]]))
    check(fn.stack([numbers, numbers]), np.uint8([[1, 1], [2, 2]]))
    image = fn.stack(given(planes, "HW"), ~given(planes, "HW"), axis=-1, axis_name="C")
    assert image.spec.layout == "HWC"
    check(image, [np.stack([plane, ~plane], axis=-1) for plane in planes])


def test_stack_never_broadcasts():
    with pytest.raises(PipelineError, match="cannot stack"):
        fn.stack(given([[1]], fixed=True), [1, 2])
    with pytest.raises(DataError, match="same shape"):
        first_batch(fn.stack(given([[1]]), given([[1, 2]])))

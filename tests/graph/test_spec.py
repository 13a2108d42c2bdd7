import numpy as np
import pytest

from feedline import Ragged, fn
from tests.fn.checkers import first_batch, given, noise


@pytest.mark.parametrize(
    ("graph", "is_array"),
    [
        (lambda images: images, False),
        (lambda images: fn.resize(images, size=8), True),
        (lambda images: fn.resize(images, size=8, max_size=6), True),
        (lambda images: fn.resize(images, size=8, p=0.5), False),
        (lambda images: fn.resize(images, size=given([8])), False),
        (lambda images: fn.resize(images, resize_shorter=8), False),
        (lambda images: fn.resize(fn.crop(images, crop=(4, 6)), resize_shorter=8), True),
        (lambda images: fn.random_resized_crop(images, size=8), True),
        (lambda images: fn.flip(fn.center_crop(images, crop=4), p=0.5), True),
        (lambda images: fn.crop(images, crop=4, crop_pos_x=fn.random.uniform(range=(0, 1))), True),
        (lambda images: fn.crop(images, crop=4, out_of_bounds_policy="trim_to_shape"), False),
        (lambda images: fn.slice(images, start=given([1]), shape=3), True),
        (lambda images: fn.slice(images, rel_shape=0.5), False),
        (lambda images: fn.pad(images), False),
        (lambda images: images[0, 0], True),
        (lambda images: images[:2, :2], False),
    ],
)
def test_the_graph_decides_whether_an_output_is_ragged(graph, is_array):
    node = graph(given([noise((10, 12, 3))], "HWC"))
    batch = first_batch(node, 3)
    assert type(batch) is (np.ndarray if is_array else Ragged)
    for sample in batch:
        assert all(known in (None, length) for known, length in zip(node.spec.shape, sample.shape, strict=True))


def test_a_ragged_batch_is_a_sequence_that_pads_and_stacks():
    batch = first_batch(given([[[1, 2]], [[3], [4]]]), 2)
    assert [sample.tolist() for sample in batch[::-1]] == [[[3], [4]], [[1, 2]]]
    assert batch.pad(-1).tolist() == [[[1, 2], [-1, -1]], [[3, -1], [4, -1]]]
    with pytest.raises(ValueError, match="cannot be stacked"):
        batch.stack()
    even = first_batch(given([[1, 2], [3, 4]]), 2)
    assert np.asarray(even).tolist() == [[1, 2], [3, 4]]
    assert np.shares_memory(even.stack(), even.values)

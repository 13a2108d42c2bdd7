"""Pictures lie against a page that faults, so that touching a byte outside one ends the process."""

import math
import mmap

import numpy as np
import pytest

from feedline import fn, types
from feedline.core.buffers import BufferPool
from feedline.core.ragged import Ragged
from tests.fn.checkers import assert_same, given
from tests.formulas.support import FORMS, images_of, laid_out
from tests.fuzz import guards
from tests.helpers import pipeline_of

GRAPHS = [
    fn.invert,
    fn.autocontrast,
    fn.flip,
    lambda x: fn.blur(x, window_size=(5, 1)),
    lambda x: fn.median_blur(x, window_size=3),
    lambda x: fn.blend(x, fn.flip(x)),
    lambda x: fn.rotate(x, angle=100),
    lambda x: fn.warp_affine(x, [1e9, 0, -1e9, 0, -3, 1], interp_type=types.INTERP_NN),
    lambda x: fn.erase(x, anchor=(-1, 1), shape=(99, 999)),
    lambda x: fn.center_crop(x, crop=(3, 34)),
]


def guarded(shape, dtype, at_end):
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
    for start in (0, len(memory) - page):
        guards.forbid(memory, start)
    start = len(memory) - page - size if at_end else page
    return memory[start : start + size].view(dtype).reshape(shape)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(("dtype", "channels", "layout"), [FORMS[0], FORMS[2], FORMS[4], FORMS[6]])
def test_nothing_outside_a_picture_is_touched(dtype, channels, layout, at_end, monkeypatch):
    images = [laid_out(image, layout) for image in images_of(dtype, channels)]

    def results():
        source = given(images, layout)
        pipeline = pipeline_of(*(graph(source) for graph in GRAPHS), batch_size=1, num_threads=1)
        made = [np.array(batch[0]) for _ in images for batch in pipeline.run()]
        pipeline.close()
        return made

    def from_one_array(arrays):
        values = guarded((arrays[0].size,), dtype, at_end)
        values[:] = arrays[0].ravel()
        return Ragged(values, np.array([arrays[0].shape]))

    expected = results()
    monkeypatch.setattr(Ragged, "from_arrays", from_one_array)
    monkeypatch.setattr(BufferPool, "take", lambda _, shape, dtype=np.uint8: guarded(shape, dtype, at_end))
    assert_same(results(), expected)

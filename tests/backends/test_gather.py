import numpy as np
import pytest

from feedline import fn, types
from tests.fn import references as ref
from tests.fn.checkers import check, given, noise

SIZES = [(1, 1), (1, 40), (40, 1), (9, 15), (8, 16), (13, 17), (5, 67)]


@pytest.mark.parametrize(
    "dtype", ["uint8", "int8", "uint16", "float16", "float32", "int32", "int64", "float64", "bool"]
)
@pytest.mark.parametrize(
    ("layout", "channels"), [("HW", 1), ("HWC", 2), ("HWC", 3), ("HWC", 4), ("CHW", 3), ("CHW", 5)]
)
def test_moves_keep_every_bit(dtype, layout, channels):
    def laid_out(images):
        return [x[..., 0] if layout == "HW" else x.transpose(2, 0, 1) if layout == "CHW" else x for x in images]

    images = [noise((*size, channels), dtype, seed) for seed, size in enumerate(SIZES)]
    node, fill = given(laid_out(images), layout), np.arange(1, channels + 1)
    check(fn.flip(node, vertical=1), laid_out(image[::-1, ::-1] for image in images))
    window = fn.crop(fn.flip(node), crop=(10, 20), out_of_bounds_policy="pad", fill_values=fill)
    check(window, laid_out(ref.cropped(image[:, ::-1], 10, 20, fill=fill) for image in images))
    doubled = fn.resize(window, size=(20, 40), interp_type=types.INTERP_NN)
    check(doubled, laid_out(ref.cropped(x[:, ::-1], 10, 20, fill=fill).repeat(2, 0).repeat(2, 1) for x in images))

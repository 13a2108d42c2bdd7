import ml_dtypes
import numpy as np
import pytest

from feedline import fn
from tests.fn.checkers import assert_same, first_batch, given, noise

DTYPES = [np.uint8, np.int16, np.float32, np.float16, ml_dtypes.bfloat16]


def check_store(images, dtype, layout, pad_output, **options):
    settings = {"dtype": dtype, "output_layout": layout, "pad_output": pad_output}
    node = fn.crop_mirror_normalize(given(images, "HWC"), mean=[-8, 0, 64], std=[0.5, 1, 4], mirror=1, **settings)
    expected = []
    for image in images:
        values = (image[:, ::-1] - np.float32([-8, 0, 64])) / np.float32([0.5, 1, 4])
        if np.dtype(dtype).kind in "iu":
            values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        values = np.pad(values, [(0, 0), (0, 0), (0, int(pad_output))]).astype(dtype)
        expected.append(values.transpose(2, 0, 1) if layout == "CHW" else values)
    assert_same(first_batch(node, len(images), **options), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("pad_output", [False, True])
def test_every_format_at_every_width(dtype, layout, pad_output):
    check_store([noise((1 + width % 3, width, 3), seed=width) for width in range(1, 36)], dtype, layout, pad_output)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("pad_output", [False, True])
def test_a_batch_too_large_for_the_caches(layout, pad_output):
    """Its rows are streamed where they are aligned, which an odd sample puts an end to."""
    sizes = [(400, 400), (400, 400), (401, 403), (400, 400), (400, 400)]
    images = [noise((*size, 3), seed=seed) for seed, size in enumerate(sizes)]
    check_store(images, np.float32, layout, pad_output, num_threads=3)


def test_streamed_rows_between_rows_of_fill():
    image = noise((600, 400, 3))
    node = fn.crop_mirror_normalize(given([image], "HWC"), crop=(700, 400), out_of_bounds_policy="pad", fill_values=-1)
    expected = np.pad(image.astype(np.float32), [(50, 50), (0, 0), (0, 0)], constant_values=-1).transpose(2, 0, 1)
    assert_same(first_batch(node, 3), [expected] * 3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.filterwarnings("ignore:(overflow|invalid value)")
def test_short_floats_round_as_numpy_does(dtype):
    """Every value of the type, the ties between them, and the float32 on either side of each tie."""
    exact = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float32)
    exact = np.unique(exact[~np.isnan(exact)])
    ties = np.append(exact[:-1] / 2 + exact[1:] / 2, np.float32([65520, -65520]))
    values = np.concatenate(
        [exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [np.nan]], dtype="f4"
    )
    assert_same(
        first_batch(fn.cast(given([values[np.newaxis]], "HW"), dtype=dtype)), [values[np.newaxis].astype(dtype)]
    )

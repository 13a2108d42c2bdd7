"""Ways to put arrays through a graph and to compare what comes out."""

import dataclasses

import numpy as np
import pytest

from feedline import PipelineError
from feedline.core.ragged import Ragged
from feedline.graph.node import Call, current_call
from feedline.graph.params import batch_wide
from feedline.graph.spec import Spec
from tests.helpers import pipeline_of


def given(arrays, layout="", *, fixed=False):
    """A node whose samples are these, over and over. Only scalars and channels have a known extent, unless `fixed`."""
    arrays = [np.asarray(array) for array in arrays]
    names = layout or "?" * arrays[0].ndim
    shape = tuple(n if fixed or name == "C" else None for n, name in zip(arrays[0].shape, names, strict=True))
    spec = Spec(arrays[0].dtype, shape, layout)
    token = current_call.set(Call("given", {}, __file__, 0))
    try:
        return batch_wide(
            spec, lambda context: Ragged.from_arrays([arrays[at % len(arrays)] for at in context.samples.indices])
        )
    finally:
        current_call.reset(token)


def first_batches(*nodes, count=1, **options):
    pipeline = pipeline_of(*nodes, **{"batch_size": count, "num_threads": 1, "prefetch_queue_depth": 1} | options)
    try:
        return pipeline.run()
    finally:
        pipeline.close()


def first_batch(node, count=1, **options):
    return first_batches(node, count=count, **options)[0]


def noise(shape, dtype=np.uint8, seed=0):
    """Over the whole range of an integer type."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.random(shape) < 0.5 if dtype.kind == "b" else random.normal(0, 100, shape).astype(dtype)


def assert_same(actual, expected, tolerance=0):
    """Of two sequences of samples, in dtype and shape too."""
    assert len(actual) == len(expected)
    for number, (made, wanted) in enumerate(zip(map(np.asarray, actual), map(np.asarray, expected), strict=True)):
        assert (made.dtype, made.shape) == (wanted.dtype, wanted.shape), f"sample {number}"
        if tolerance:
            made, wanted = made.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(made, wanted, rtol=0, atol=tolerance, err_msg=f"sample {number}")
        else:
            if "float16" in made.dtype.name:
                made, wanted = made.astype(np.float32), wanted.astype(np.float32)
            np.testing.assert_array_equal(made, wanted, err_msg=f"sample {number}")


def assert_close(actual, expected, tolerance=0, strays=0):
    """As `assert_same`, but this share of all the values may be further off."""
    if not strays:
        return assert_same(actual, expected, tolerance)
    assert [(each.dtype, each.shape) for each in actual] == [(each.dtype, each.shape) for each in expected]
    errors = [np.abs(np.float64(made) - wanted).ravel() for made, wanted in zip(actual, expected, strict=True)]
    share = np.mean(~(np.concatenate(errors) <= tolerance))
    assert share <= strays, (
        f"{share:.3%} are off, in samples {[at for at, own in enumerate(errors) if own.max() > tolerance]}"
    )


def check(node, expected, tolerance=0):
    """Fused and not."""
    for fuse in (True, False):
        assert_same(first_batch(node, len(expected), fuse=fuse), expected, tolerance)


def given_rows(arrays):
    """As `given`, with only the number of rows unknown."""
    node = given(arrays, fixed=True)
    node.spec = dataclasses.replace(node.spec, shape=(None, *node.spec.shape[1:]))
    return node


def random_boxes(count, seed=0):
    """Relative ltrb, none very thin."""
    random = np.random.default_rng(seed)
    sides = random.uniform(0.05, 0.8, (count, 2))
    starts = random.random((count, 2)) * (1 - sides)
    return np.hstack([starts, starts + sides]).astype(np.float32)


def applied(operator, images, *arguments, **keywords):
    """To HWC images, as one batch."""
    return list(first_batch(operator(given(images, "HWC"), *arguments, **keywords), len(images)))


def random_images(count, seed=0, longest=70, dtype=np.uint8):
    sizes = np.random.default_rng(seed).integers(1, longest, (count, 2))
    return [noise((*size, 3), dtype, seed + place) for place, size in enumerate(sizes)]


def assert_refused(mistake, message):
    """`mistake` is a one-line function of a node of images. The error quotes that line."""
    with pytest.raises(PipelineError, match=message) as caught:
        mistake(given([noise((8, 9, 3))], "HWC"))
    assert f"{mistake.__code__.co_filename}:{mistake.__code__.co_firstlineno}: " in str(caught.value)

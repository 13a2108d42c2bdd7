import inspect

import numpy as np
import pytest

from feedline import DataError, PipelineError, fn, types
from tests.fn.checkers import check, given, noise
from tests.helpers import encode, picture, pipeline_of, write_files

IMAGE = noise((4, 6, 3))


def next_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + 1}"


def test_a_mistake_quotes_the_users_line():
    with pytest.raises(PipelineError) as caught:
        place = next_line()
        fn.resize(fn.readers.file(files=["a.jpg"])[0], size=8)
    for part in ("fn.resize", place, "[0], size=8)", "Decode it first"):
        assert part in str(caught.value)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_bad_sample_names_its_file_and_the_operator_within_a_pass(tmp_path, fuse):
    paths = write_files(tmp_path, [encode(picture(side, side)) for side in (30, 8, 30)])
    images = fn.decoders.image(fn.readers.file(files=paths)[0])
    place = next_line()
    images = fn.crop(images, crop=20)
    with pytest.raises(DataError) as caught:
        pipeline_of(fn.flip(images), fuse=fuse).run()
    for part in (str(paths[1]), "fn.crop", place, "Resize first"):
        assert part in str(caught.value)


@pytest.mark.parametrize("name", ["subpixel_scale", "resize_z", "save_attrs", "sise"])
def test_an_argument_that_cannot_be_honoured_is_an_error(name):
    with pytest.raises(TypeError, match=rf"fn\.resize.*{name}"):
        fn.resize(given([IMAGE], "HWC"), size=4, **{name: 1})


def test_dalis_hints_have_no_effect():
    hints = {"device": "cpu", "name": "a", "bytes_per_sample_hint": 9, "preserve": True, "minibatch_size": 2}
    check(fn.resize(given([IMAGE], "HWC"), size=(4, 6), **hints), [IMAGE])


def test_none_leaves_an_argument_at_its_default():
    node = fn.crop_mirror_normalize(given([IMAGE], "HWC"), mirror=None, mean=None, dtype=None, output_layout=None)
    check(node, [IMAGE.transpose(2, 0, 1).astype(np.float32)])
    assert fn.random.uniform(dtype=None).spec.dtype == np.float32


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.flip(IMAGE), "needs a node"),
        (lambda images: fn.flip((images, given([1]))), "unpack them"),
        (lambda images: fn.cast((images, given([1])), dtype=types.FLOAT), "unpack them"),
        (lambda images: fn.flip(given([1])), "needs an image"),
        (lambda images: fn.flip(images, horizontal=given([[1]])), "one shape"),
        (lambda images: fn.flip(images, p=given([[1, 1]], fixed=True)), "one number"),
        (lambda images: fn.resize(images, size=4, interp_type=given([1])), "must be a constant"),
        (lambda images: fn.resize(fn.cast(images, dtype=types.INT32), size=4), "cannot interpolate"),
        (lambda images: fn.slice(images, axes=given([1])), "constant axes"),
        (lambda images: fn.normalize(images, shift=given([1])), "`shift` must be a constant number"),
        (lambda images: fn.crop_mirror_normalize(images, scale=[1, 2, 3]), "`scale` must be a constant number"),
        (lambda images: fn.cast(fn.sample.source(), dtype=types.FLOAT), "not text"),
        (lambda images: fn.pad(given([[1]]), fill_value=[1, 2]), "one number"),
        (lambda images: fn.slice(given([[1]]), axes=0, fill_values="black"), "needs numbers"),
        (lambda images: fn.normalize(given([1]), mean=[1, 2]), "more axes"),
        (lambda images: fn.cast(images, dtype="complex64"), "complex64"),
    ],
)
def test_inputs_of_the_wrong_kind(mistake, message):
    with pytest.raises(PipelineError, match=message):
        mistake(given([IMAGE], "HWC"))

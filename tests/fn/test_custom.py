"""Operators of the user's own, written as a newcomer would write them."""

from __future__ import annotations

import importlib
import pickle
import subprocess
import sys
from typing import TYPE_CHECKING, Annotated

import numpy as np
import pytest

from feedline import DataError, Pipeline, PipelineError, custom, fn, types
from feedline.custom import Axis, Limits, OtherImage, PerSample, Tone, Warp
from tests.fn.checkers import assert_same, check, first_batch, first_batches, given, given_rows, noise
from tests.helpers import pipeline_of, run_script

if TYPE_CHECKING:
    from feedline.custom import Pixels

IMAGES = [noise((height, width, 3), seed=height) for height, width in ((12, 20), (9, 41), (30, 8))]


def images():
    return given(IMAGES, "HWC")


def levels(values):
    return np.rint(values).clip(0, 255).astype(np.uint8)


@custom.kernel
def scaled(picture: Pixels, gain=2, *, lift: float = 0) -> Pixels:
    """Brighter."""
    return picture.pixel * gain + lift


def test_an_argument_takes_a_constant_or_a_node():
    check(scaled(images()), [levels(image * 2.0) for image in IMAGES])
    check(scaled(images(), 0.25, lift=3), [levels(image / 4 + 3) for image in IMAGES])
    check(scaled(images(), given([1, 2, 3])), [levels(image * (1.0 + n)) for n, image in enumerate(IMAGES)])
    gains = [0.5, given([1, 2, 3]), 0]
    check(scaled(images(), gain=gains), [levels(image * [0.5, 1 + n, 0]) for n, image in enumerate(IMAGES)])
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Brighter.")


def test_a_constant_comes_as_it_was_given():
    @custom.kernel
    def weighted(image, weights, options):
        return image.pixel * (weights * 2)[: options["count"]]

    for weights, gains in ((np.array([1, 0, 0.5]), [2, 0, 1]), ((1, 0, 0.5), [1, 0, 0.5]), ([0, 1], [0, 1, 0])):
        check(weighted(images(), weights, {"count": 3}), [levels(image * np.float64(gains)) for image in IMAGES])


def test_a_constant_may_steer_python_and_a_node_may_not():
    @custom.kernel(border="wrap")
    def smeared(image, length):
        return sum(image.near(dx, 0) for dx in range(length)) / length

    check(smeared(images(), 2), [levels((image + np.roll(image, -1, 1) * 1.0) / 2) for image in IMAGES])
    with pytest.raises(PipelineError, match=r"(?s)must be a constant.*test_custom.py:\d+: return sum.*smeared\(images"):
        smeared(images(), given([2]))


def test_a_kernel_reads_any_distance_past_its_border():
    @custom.kernel(border="wrap")
    def rolled(image, by):
        return image.at(image.x - by, image.y)

    check(rolled(images(), given([50])), [np.roll(image, 50, 1) for image in IMAGES])


def test_limits():
    @custom.kernel
    def faded(image, *, share: Annotated[PerSample[float], Limits(0, 1)] = 0.5):
        return image.pixel * share

    with pytest.raises(PipelineError, match="`share` must be a number from 0 to 1, not 2"):
        faded(images(), share=2)
    with pytest.raises(DataError, match="sample 1: `share` must be"):
        first_batch(faded(images(), share=given([1, 2])), 2)


def test_another_image():
    @custom.kernel
    def darker(image, bias=0, *, other: OtherImage):
        return np.minimum(image.pixel, other.pixel) + bias

    check(darker(images(), fn.flip(images())), [np.minimum(image, image[:, ::-1]) for image in IMAGES])
    with pytest.raises(PipelineError, match="OtherImage"):
        scaled(images(), images())


def test_p_and_seed_come_free():
    @custom.kernel
    def grainy(image):
        return image.uniform() * 255

    made = first_batch(scaled(images(), 0, p=given([0, 1, 0])), 3)
    assert_same(made, [IMAGES[0], IMAGES[1] * 0, IMAGES[2]])
    first, second, third = first_batches(grainy(images(), seed=1), grainy(images(), seed=1), grainy(images()))
    assert (first[0] == second[0]).all() and (first[0] != third[0]).any()


def test_it_fuses():
    node = fn.crop_mirror_normalize(scaled(fn.resize(images(), size=8)))
    assert pipeline_of(node).explain().count(" pass ") == 1


@custom.mapping(interp_type=types.INTERP_NN)
def slid(image, x, y, by=2):
    return x - by, y


def test_a_mapping_moves_a_mask_too():
    masks = [np.int64(image[..., :1]) << 40 for image in IMAGES]
    sample = slid({"image": images(), "mask": fn.as_mask(given(masks, "HWC"), fill=-1)}, given([3]), fill_value=7)
    for key, sources, fill in (("image", IMAGES, 7), ("mask", masks, -1)):
        check(sample[key], [np.pad(each, [(0, 0), (3, 0), (0, 0)], constant_values=fill)[:, :-3] for each in sources])


def test_a_mapping_interpolates():
    padded = [np.pad(image * 1.0, [(0, 0), (1, 0), (0, 0)]) for image in IMAGES]
    expected = [levels((each[:, 1:] + each[:, :-1]) / 2) for each in padded]
    check(slid(images(), 0.5, interp_type=types.INTERP_LINEAR), expected)


@custom.tone
def warmed(picture, warmth=1.25):
    return Tone(picture.dtype, gain=(warmth, 1, 1 / warmth), bias=picture.white / 255)


def test_a_tuple_in_a_tone_is_by_channel():
    check(warmed(images()), [levels(image * [1.25, 1, 0.8] + 1) for image in IMAGES], 1)
    check(warmed(images(), given([1, 2, 4])), [levels(IMAGES[n] * [2**n, 1, 2.0**-n] + 1) for n in range(3)], 1)


@pytest.mark.parametrize("form", [list, np.array])
def test_a_tone_with_a_matrix(form):
    @custom.tone
    def swapped(image):
        return Tone(types.FLOAT, matrix=form([[0, 0, 1], [0, 0.5, 0], [1, 0, 0]]))

    check(swapped(fn.flip(images())), [np.float32(image[:, ::-1, ::-1] * [1, 0.5, 1]) for image in IMAGES])


def test_a_tone_of_bytes_keeps_white():
    node = fn.invert(fn.cast(warmed(fn.readers.arrays(IMAGES[0][np.newaxis]), 1), dtype=types.FLOAT))
    check(node, [255 - np.float32(levels(IMAGES[0] + 1.0))])


def test_a_tone_that_draws():
    @custom.tone
    def flicker(image, draws):
        return Tone(types.FLOAT, gain=0, bias=draws.uniform())

    values = first_batch(flicker(given([IMAGES[0]], "HWC", fixed=True)), 200)[:, 0, 0, 0]
    assert len(set(values)) == 200 and abs(values.mean() - 0.5) < 0.1


@custom.warp
def framed(size, border=2):
    return Warp(Axis(size.height + 2 * border, -border), Axis(size.width + 2 * border, -border), fill=(1, 2, 3))


def test_a_warp_moves_boxes_too():
    sample = framed({"image": images(), "boxes": fn.as_boxes(given_rows([np.float32([[1, 2, 5, 7]])]))}, given([3]))
    expected = [np.pad(image - np.uint8([1, 2, 3]), [(3, 3), (3, 3), (0, 0)]) + np.uint8([1, 2, 3]) for image in IMAGES]
    check(sample["image"], expected)
    check(sample["boxes"], [np.float32([[4, 5, 8, 10]])] * 3)


def test_a_warp_with_a_filter():
    @custom.warp
    def thumbnail(size, side):
        return Warp(Axis(side, scale=size.height / side), Axis(side, scale=size.width / side), types.INTERP_CUBIC)

    made, expected = first_batches(
        thumbnail(images(), 7), fn.resize(images(), size=7, interp_type=types.INTERP_CUBIC), count=3
    )
    assert isinstance(made, np.ndarray)
    assert_same(made, expected)


WHOLE, HALVED = Warp(Axis(4), Axis(4), fill=0), Warp(Axis(2, 0, 2), Axis(2, 0, 2), types.INTERP_LINEAR)


@pytest.mark.parametrize(
    ("decorator", "function", "message"),
    [
        (custom.kernel, lambda: 0, r"first take \(image\)"),
        (custom.mapping, lambda image, x: 0, r"first take \(image, x, y\)"),
        (custom.kernel, lambda image, p=1: 0, "own use for `p`"),
        (custom.kernel, lambda image, draws: 0, "own use for `draws`"),
        (custom.mapping, lambda image, x, y, fill_value=1: 0, "own use for `fill_value`"),
        (custom.kernel, lambda image, **rest: 0, "name of its own"),
        (custom.kernel, "wrap", "by name"),
        (lambda function: custom.kernel(function, border="mirror"), lambda image: 0, "`border` must be one of"),
        (custom.mapping, lambda image, x, y: x, "an x and a y"),
        (custom.tone, lambda image: 2, "must return a Tone"),
        (custom.tone, lambda image: Tone(np.int64), "not int64"),
        (custom.tone, lambda image: Tone(image.dtype, (1, 2)), "2 values for an image of 3"),
        (custom.tone, lambda image: Tone(image.dtype, np.ones(3)), "row for each sample"),
        (custom.tone, lambda image: Tone(image.dtype, matrix=np.eye(2)), "3×3 or 3×4"),
        (custom.tone, lambda image: Tone(image.dtype, 2, matrix=np.eye(3)), "not both"),
        (custom.warp, lambda size: None, "must return a Warp"),
        (custom.warp, lambda size: Warp(4, 4), "an Axis"),
        (custom.warp, lambda size: Warp(Axis(2.5), Axis(2)), "not whole"),
        (custom.warp, lambda size: Warp(Axis(2, scale=2), Axis(2)), "need a filter"),
        (custom.warp, lambda size: Warp(Axis(2, shift=0.5), Axis(2)), "need a filter"),
        (custom.warp, lambda size: Warp(Axis(2, -1), Axis(2), types.INTERP_NN), "not a part of"),
        (custom.warp, lambda size: WHOLE._replace(fill=np.ones(3)), "row for each sample"),
        (custom.warp, lambda size: WHOLE._replace(channels=1), "cannot add channels"),
        (custom.warp, lambda size: [WHOLE, WHOLE], "one fill"),
        (custom.warp, lambda size: [WHOLE, HALVED], "one filter"),
        (custom.warp, lambda size: [HALVED, HALVED], "one filter"),
    ],
)
def test_mistakes(decorator, function, message):
    with pytest.raises(PipelineError, match=message):
        decorator(function)(images())


def test_an_annotation_that_cannot_be_found():
    def function(image, other: Pixels):
        return other

    with pytest.raises(PipelineError, match=r"`other`.*'Pixels' is not defined"):
        custom.kernel(function)


def test_a_warp_that_is_wrong_for_one_sample_fails_that_one():
    @custom.warp
    def halved(size):
        return Warp(Axis(size.height / 2, scale=2), Axis(size.width), types.INTERP_LINEAR)

    with pytest.raises(DataError, match=r"sample 1: an axis has a length of 4\.5"):
        first_batch(halved(images()), 3)


def test_an_operator_waits_for_a_type_that_is_learnt_later():
    late = fn.python_function(images(), function=lambda image: image)
    check(scaled(late, given([0.5])), [levels(image / 2) for image in IMAGES])


MODULE = """
from feedline import custom

@custom.kernel
def lifted(image, by):
    return image.pixel + by * {step}
"""
FIRST_PIXEL = """
import pickle, sys
from feedline import Pipeline
print(({opened}).run()[0][0].item())
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Each test has one of a new name."""
    path = tmp_path / f"{tmp_path.name}.py"
    path.write_text(MODULE.format(step=1))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield importlib.import_module(path.stem)
    del sys.modules[path.stem]


def one_pixel(operator, folder):
    np.save(folder / "pixel.npy", np.full((1, 1, 1), 10, np.uint8))
    return pipeline_of(operator(fn.readers.numpy(files=[folder / "pixel.npy"]), 5), batch_size=1)


def in_another_process(folder, opened, data):
    (folder / "stored").write_bytes(data)
    result = run_script(FIRST_PIXEL.format(opened=opened), cwd=folder)
    return result.stdout.strip() or result.stderr


def test_a_pipeline_pickles_into_a_new_process(module, tmp_path):
    data = pickle.dumps(one_pixel(module.lifted, tmp_path))
    assert in_another_process(tmp_path, "pickle.load(open('stored', 'rb'))", data) == "15"


SCRIPT = """
import concurrent.futures, multiprocessing
import numpy as np
from feedline import fn, pipeline_def

@pipeline_def
def graph():
    return lifted(fn.readers.arrays(np.full((1, 2, 2, 1), 10, np.uint8)), 5)

def largest(pipeline):
    return pipeline.run()[0].max()

if __name__ == "__main__":
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        print(pool.submit(largest, graph(batch_size=1)).result())
"""


def test_an_operator_of_the_main_script_reaches_a_spawned_process(tmp_path):
    (tmp_path / "train.py").write_text(MODULE.format(step=1) + SCRIPT)
    result = subprocess.run([sys.executable, tmp_path / "train.py"], capture_output=True, text=True, timeout=240)
    assert result.stdout.strip() == "15", result.stderr


def test_a_serialised_pipeline_imports_nothing(module, tmp_path):
    text = one_pixel(module.lifted, tmp_path).serialize()
    assert Pipeline.deserialize(text).run()[0][0].item() == 15
    assert "Import its module first" in in_another_process(
        tmp_path, "Pipeline.deserialize(open('stored').read())", text.encode()
    )


def test_a_pipeline_keeps_the_definition_that_it_was_made_with(module, tmp_path):
    old = one_pixel(module.lifted, tmp_path)
    (tmp_path / f"{module.__name__}.py").write_text(MODULE.format(step=20))
    new = one_pixel(importlib.reload(module).lifted, tmp_path)
    pipelines = [old, new, pickle.loads(pickle.dumps(old)), pickle.loads(pickle.dumps(new))]
    assert [pipeline.run()[0][0].item() for pipeline in pipelines] == [15, 110, 15, 110]


def test_a_local_operator_pickles_only_within_its_process(tmp_path):
    data = pickle.dumps(one_pixel(custom.kernel(lambda image, by: image.pixel - by), tmp_path))
    assert pickle.loads(data).run()[0][0].item() == 5
    assert "at the top level of its module" in in_another_process(tmp_path, "pickle.load(open('stored', 'rb'))", data)

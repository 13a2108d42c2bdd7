"""The further checks that every operator that changes images goes through."""

import contextlib
import inspect

import numpy as np
import pytest

from feedline import DataError, PipelineError, fn, types
from feedline.graph.node import CUSTOM, OPERATORS
from tests.fn import references as ref
from tests.fn.cases import CHANGES, framing
from tests.fn.checkers import applied, assert_close, assert_same, first_batch, first_batches, given
from tests.helpers import picture

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 15, 16, 17, 21, 22, 31, 32, 33, 42, 43, 63, 64, 65, 127, 128, 129]
"""About the lengths of vectors, counted in pixels and in values."""
SIZES = [(1, 1), (19, 40), (33, 17), (24, 65), (2, 9), (40, 1)]
each_change = pytest.mark.parametrize("name", CHANGES)


def pictures(name, sizes=SIZES, dtype=np.uint8, channels=3):
    sizes = [(17, 33)] * len(sizes) if "one size" in CHANGES[name].needs else sizes
    images = [picture(*size, seed)[..., :channels] for seed, size in enumerate(sizes)]
    # Some are dull. So are all the signed ones, as torchvision would stop those at 0.
    images = [80 + image // 2 if place % 3 == 2 or dtype == "int16" else image for place, image in enumerate(images)]
    return [ref.stored(image * (ref.white(np.zeros(0, dtype)) / 255), dtype) for image in images]


def node_of(name, images, layout="HWC", **arguments):
    change = CHANGES[name]
    return change.apply(name, given(images, layout), **change.arguments(ref.white(images[0])) | arguments)


def run(name, images, layout="HWC", **arguments):
    return list(first_batch(node_of(name, images, layout, **arguments), len(images)))


def check_against_the_reference(name, images):
    change, white = CHANGES[name], ref.white(images[0])
    tolerance = change.tolerance if white == 255 else change.precision * white / 255
    expected = change.expected(images, **change.arguments(white) | change.exact)
    assert_close(run(name, images, **change.exact), expected, tolerance, change.strays)


def are_same(first, second):
    return np.array([np.array_equal(*pair) for pair in zip(first, second, strict=True)])


def test_every_operator_of_images_that_takes_p_is_checked():
    parameters = {name: inspect.signature(function).parameters for name, function in OPERATORS.items()}
    changes = {name for name, own in parameters.items() if "p" in own and not name.startswith(("random.", CUSTOM))}
    assert changes == {*CHANGES, "python_function"}


@each_change
def test_one_pixel_and_widths_about_the_lengths_of_vectors(name):
    check_against_the_reference(name, pictures(name, [(1, 1)] + [(2 + width % 5, width) for width in WIDTHS]))


@each_change
def test_one_channel(name):
    images = pictures(name, channels=1)
    if "colour" in CHANGES[name].needs:
        with pytest.raises(PipelineError, match="channel"):
            node_of(name, images)
    else:
        check_against_the_reference(name, images)
        assert_same(run(name, [image[..., 0] for image in images], "HW"), [made[..., 0] for made in run(name, images)])


@each_change
@pytest.mark.parametrize("dtype", ["float32", "uint16", "int16"])
def test_wider_types(name, dtype):
    images, needs = pictures(name, dtype=dtype), CHANGES[name].needs
    if "uint8" in needs or ("integers" in needs and dtype == "float32"):
        with pytest.raises(PipelineError, match=r"needs (uint8|whole numbers)"):
            node_of(name, images)
    else:
        check_against_the_reference(name, images)


@each_change
def test_planes_against_interleaved_channels(name):
    images = pictures(name)
    planar = run(name, [image.transpose(2, 0, 1).copy() for image in images], "CHW")
    assert_same([image.transpose(1, 2, 0) for image in planar], run(name, images), CHANGES[name].tolerance)


@each_change
def test_between_other_operators_it_is_as_it_is_alone(name):
    change, images = CHANGES[name], pictures(name)

    def before(node):
        return fn.brightness(fn.flip(node), brightness=0.75)

    def after(node):
        return fn.crop_mirror_normalize(node, mirror=1, mean=ref.MEAN, std=ref.STD)

    chain = after(change.apply(name, before(given(images, "HWC")), **change.arguments()))
    expected = applied(after, run(name, applied(before, images)))
    assert_same(first_batch(chain, len(images)), expected, change.tolerance / 57 + 1e-5)


@each_change
def test_p_chooses_samples_and_leaves_the_input_as_it_was(name):
    images = pictures(name, [(19, 35)] * 40)
    changed, source, turns = run(name, images), given(images, "HWC"), np.arange(len(images)) % 2
    nodes = [
        CHANGES[name].apply(name, source, **CHANGES[name].arguments() | {"p": p}) for p in (0, 1, given(turns), 0.5)
    ]
    never, always, in_turn, by_chance, after = first_batches(*nodes, source, count=len(images))
    assert_same(after, images)
    assert_same(never, images)
    assert_same(in_turn, [(images, always)[turn][place] for place, turn in enumerate(turns)])
    assert_same(always, changed)
    is_old, is_new = are_same(by_chance, images), are_same(by_chance, changed)
    assert (is_old | is_new).all()
    assert min((is_old & ~is_new).sum(), (is_new & ~is_old).sum()) >= 6


@pytest.mark.parametrize("name", [name for name, change in CHANGES.items() if change.varying])
def test_arguments_by_sample_equal_the_same_constants(name):
    change, images = CHANGES[name], pictures(name)
    nodes = {key: given(np.float64(values), fixed=True) for key, values in change.varying.items()}
    alike = [run(name, images, **change.arguments(which=which)) for which in (0, 1)]
    assert not are_same(*alike).all()
    assert_same(run(name, images, **nodes), [alike[place % 2][place] for place in range(len(images))])


@each_change
def test_its_defaults_are_usable(name):
    change, images = CHANGES[name], pictures(name, [(60, 81)] * 8)
    required = {key: change.arguments()[key] for key in change.required}
    made = first_batch(change.apply(name, given(images, "HWC"), **required), len(images))
    assert are_same(made, images).all() == change.is_idle
    assert {(image.dtype.name, image.shape[2]) for image in made} == {("uint8", 3)}
    assert np.median([image.std() for image in made]) > 20, "the picture is lost"


DALIS_DEFAULTS = {
    "brightness_contrast": {"brightness": 1, "brightness_shift": 0, "contrast": 1},
    "dilate": {"mask_size": 3, "anchor": -1, "iterations": 1, "border_mode": "constant"},
    "erode": {"mask_size": 3, "anchor": -1, "iterations": 1, "border_mode": "constant"},
    "grid_mask": {"tile": 100, "ratio": 0.5, "angle": 0, "shift_x": 0, "shift_y": 0},
    "hsv": {"hue": 0, "saturation": 1, "value": 1, "dtype": types.UINT8},
    "jitter": {"nDegree": 2, "mask": 1},
    "jpeg_compression_distortion": {"quality": 50},
    "lookup_table": {"default_value": 0, "dtype": types.FLOAT},
    "median_blur": {"window_size": 3},
    "noise.gaussian": {"mean": 0, "stddev": 1},
    "noise.salt_and_pepper": {"prob": 0.05, "salt_vs_pepper": 0.5, "per_channel": False},
    "noise.shot": {"factor": 20},
    "remap": {"interp": types.INTERP_LINEAR, "pixel_origin": "corner"},
    "rotate": {"keep_size": False, "interp_type": types.INTERP_LINEAR},
    "warp_affine": {"inverse_map": True, "interp_type": types.INTERP_LINEAR},
    "warp_perspective": {"inverse_map": True, "border_mode": "constant", "pixel_origin": "corner"},
    "water": {"ampl_x": 10, "ampl_y": 10, "freq_x": 0.049087, "freq_y": 0.049087, "interp_type": types.INTERP_NN},
}


@pytest.mark.parametrize("name", DALIS_DEFAULTS)
def test_names_and_defaults_are_dalis(name):
    parameters = inspect.signature(OPERATORS[name]).parameters
    assert {key: parameters[key].default for key in DALIS_DEFAULTS[name]} == DALIS_DEFAULTS[name]


ARGUMENTS = [(name, key) for name, change in CHANGES.items() for key in (*change.varying, "p")]
LIMITED = [(name, key) for name, key in ARGUMENTS if name not in framing.CHANGES or key == "p"]
"""Crops and resizes check the window that results, rather than each argument."""


def by_sample(name, key, odd_ones):
    """The usual value, in turn with each of these."""
    usual = np.float64(CHANGES[name].arguments().get(key, 1))
    return given([value for odd in odd_ones for value in (usual, np.full_like(usual, odd))], fixed=True)


@pytest.mark.parametrize(("name", "key"), LIMITED)
def test_a_wild_constant_is_refused_at_the_users_line(name, key):
    for wild in (np.nan, np.inf, -np.inf, 1e300):
        with pytest.raises(PipelineError, match=rf"(?s)fn.{name}: .*`{key}`.*kinds.py:\d+: return OPERATORS"):
            node_of(
                name, pictures(name, [(1, 1)]), **{key: np.full(np.shape(CHANGES[name].arguments().get(key)), wild)}
            )


@pytest.mark.parametrize(("name", "key"), LIMITED)
def test_a_wild_value_fails_its_own_sample(name, key):
    images = pictures(name, [(19, 35)] * 8)
    node = node_of(name, images, **{key: by_sample(name, key, [np.nan, np.inf, -np.inf, 1e300])})
    with pytest.raises(DataError, match=rf"(?s)`{key}`.*fn.{name}, at .*kinds.py") as caught:
        first_batch(node, len(images))
    assert caught.value.index == 1
    made, kept = first_batches(node, fn.sample.index(), count=len(images), on_error="skip")
    assert list(kept) == [0, 2, 4, 6]
    if "one size" not in CHANGES[name].needs:
        assert_same(made, run(name, images)[::2])


@pytest.mark.parametrize(("name", "key"), [pair for pair in ARGUMENTS if pair[1] != "p"])
def test_an_extreme_value_is_refused_or_harms_no_other_sample(name, key):
    images = pictures(name, [(19, 35)] * 2)
    expected = run(name, images * 2)[0]
    for extreme in (1e29, -1e29, 3e9, -3e9, 1e-29, 0, -1):
        with contextlib.suppress(DataError):
            assert_same(run(name, images * 2, **{key: by_sample(name, key, [extreme])})[:1], [expected])

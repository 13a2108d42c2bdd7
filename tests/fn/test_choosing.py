import itertools
import pickle

import numpy as np
import pytest

from feedline import DataError, Pipeline, PipelineError, fn, types
from feedline.fn import choosing
from tests.fn.checkers import assert_same, check, first_batch, first_batches, given, given_rows, noise
from tests.helpers import encode, picture, pipeline_of, samples_of, write_files

PICTURES = [picture(20 + 3 * seed, 44 - 2 * seed, seed) for seed in range(8)]


def pictures():
    return fn.decoders.image(given([np.frombuffer(encode(each, "PNG"), np.uint8) for each in PICTURES]))


def test_cond_with_constants_of_two_types():
    check(fn.cond(given([0.0, 0.3, -1.0]), 1, 0.5), np.float32([0.5, 1, 1]))


def test_cond_with_two_shapes():
    image = noise((6, 8, 3))
    images = given([image], "HWC", fixed=True)
    check(fn.cond(given([True, False]), fn.crop(images, crop=2), images), [image[2:4, 3:5], image])


@pytest.mark.parametrize(("weights", "shares"), [(None, [1 / 3] * 3), ([1, 0, 3], [0.25, 0, 0.75])])
def test_one_of_follows_its_weights(weights, shares):
    picks = first_batch(fn.one_of([0, 1, 2], weights=weights), 4000)
    np.testing.assert_allclose(np.bincount(picks) / 4000, shares, rtol=0.1)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: fn.cond(True, 1, 2),
        lambda: fn.cond(given([[1, 0]], fixed=True), 1, 2),
        lambda: fn.cond(given([1]), [1, 2], 2),
        lambda: fn.one_of([]),
        lambda: fn.one_of([1, 2], weights=[1]),
        lambda: fn.one_of([1, 2], weights=[0, 0]),
        lambda: fn.one_of([1, 2], weights=[2, -1]),
        lambda: fn.one_of([{"a": given([1])}, {"b": given([1])}]),
        lambda: fn.one_of([(given([1]), 2), (given([1]), 2, 3)]),
        lambda: fn.one_of([given([1]), {"a": given([1])}]),
        lambda: fn.one_of([fn.as_boxes(given_rows([np.ones((1, 4))]), format=name) for name in ("ltrb", "xywh")]),
        lambda: fn.switch(0, [1, 2]),
        lambda: fn.switch(given([0]), []),
    ],
)
def test_mistakes(mistake):
    with pytest.raises(PipelineError, match=r"fn\.(cond|one_of|switch)"):
        mistake()


def test_switch():
    check(fn.switch(given([2, 0, 1]), [10, given([1, 2, 3]), 30]), np.int64([30, 10, 3]))


@pytest.mark.parametrize("index", [-1, 2, 0.5])
def test_an_index_without_an_option_fails_its_sample(index):
    with pytest.raises(DataError, match="sample 1: `index` must be a whole number from 0 to 1"):
        first_batch(fn.switch(given([0.0, index * 1.0]), [5, 6]), 2)


@pytest.mark.parametrize("is_late", [False, True])
def test_dicts_and_tuples_are_chosen_whole(is_late):
    number = fn.python_function(function=lambda: 1) if is_late else given([1])
    flags = given([True, False])
    chosen = fn.cond(flags, {"a": number, "b": number + 1}, {"b": number + 20, "a": number + 10})
    pair = fn.cond(flags, (number, 2), (number + 10, 21))
    assert [each.tolist() for each in first_batches(chosen["a"], chosen["b"], *pair, count=2)] == [[1, 11], [2, 21]] * 2


def test_one_draw_serves_a_whole_sample():
    sample = {"image": pictures(), "boxes": fn.as_boxes(given_rows([np.float32([[0, 0, 5, 5]])]))}
    chosen = fn.one_of([fn.flip(sample), fn.invert(sample)])
    images, boxes = first_batches(chosen["image"], chosen["boxes"], count=8)
    is_flipped = [box[0, 0] > 0 for box in boxes]
    assert set(is_flipped) == {False, True}
    assert_same(images, [each[:, ::-1] if flag else ~each for each, flag in zip(PICTURES, is_flipped, strict=True)])


def test_what_no_option_changes_is_not_copied():
    sample = {"image": pictures(), "labels": given([3])}
    assert fn.one_of([fn.blur(sample), fn.invert(sample)])["labels"] is sample["labels"]


def test_random_order_takes_each_order_equally_often():
    transforms = [lambda number, digit=digit: number * 10 + digit for digit in (1, 2, 3)]
    orders, counts = np.unique(first_batch(fn.random_order(given([0]), transforms), 3000), return_counts=True)
    assert orders.tolist() == [int("".join(order)) for order in itertools.permutations("123")]
    np.testing.assert_allclose(counts, 500, rtol=0.2)


STEPS = [
    lambda x: fn.flip(x, p=0.6),
    lambda x: fn.random_resized_crop(x, size=(15, 18)),
    lambda x: fn.resize(x, resize_shorter=fn.random.choice([14, 25]), interp_type=types.INTERP_CUBIC),
    lambda x: fn.center_crop(x, crop=(24, 12), fill_values=9),
    lambda x: fn.rotate(x, fill_value=70),
    lambda x: fn.brightness(x, brightness=fn.random.uniform(range=(0.5, 1.5))),
    lambda x: fn.hue(x, hue=50, p=0.8),
    lambda x: fn.gaussian_blur(x, sigma=fn.random.choice([0.3, 0.6])),
    lambda x: fn.noise.salt_and_pepper(x, prob=0.2),
    lambda x: fn.color_jitter(x, brightness=0.4, contrast=0.4, p=0.7),
    lambda x: fn.random_erasing(x),
    lambda x: fn.pixelate(x),
    lambda x: fn.invert(x),
    lambda x: fn.blend(x, fn.flip(x)),
    lambda x: fn.flip({"image": x, "other": x}, p=0.5)["other"],
    lambda x: x / x.spec.white if x.spec.dtype == np.float32 else fn.rand_augment(x),
]
SOURCES = [
    lambda x: x,
    lambda x: fn.resize(x, size=(15, 18)),
    lambda x: fn.crop_mirror_normalize(x),
    lambda x: fn.python_function(x, function=np.invert),
]


def random_graph(node, random, depth):
    for _ in range(random.integers(3)):
        node = STEPS[random.integers(len(STEPS))](node)
    if depth:
        options = [random_graph(node, random, random.integers(depth)) for _ in range(random.integers(2, 4))]
        node = random_graph(fn.one_of(options), random, 0)
    return node


@pytest.mark.parametrize("seed", range(60))
def test_gating_gives_what_computing_every_option_gives(seed, monkeypatch):
    def batch():
        node = random_graph(SOURCES[seed // 4 % 4](pictures()), np.random.default_rng(seed), 2)
        return first_batches(node, fn.random.uniform(), count=(1, 3, 16, 16)[seed % 4], seed=seed)

    made = batch()
    monkeypatch.setattr(choosing, "gated", lambda *_: None)
    for own, expected in zip(made, batch(), strict=True):
        assert type(own) is type(expected)
        assert_same(own, expected, 1e-2 if own.dtype == np.float32 else 0)


def test_each_option_keeps_its_own_white():
    floats = fn.cast(pictures(), dtype=types.FLOAT)
    node = fn.switch(given([0, 1]), [floats / 255, fn.invert(floats)])
    check(node, [PICTURES[0] / np.float32(255), 255 - np.float32(PICTURES[1])], 1e-6)


def test_gated_options_are_one_pass():
    images = fn.resize(pictures(), size=16)
    node = fn.random_order(fn.one_of([fn.blur(images), fn.rotate(images), images]), [fn.invert, fn.flip, fn.equalize])
    assert pipeline_of(node).explain().count(" pass ") == 1


def test_a_sample_does_not_fail_for_an_option_that_it_does_not_take():
    images, is_tall = pictures(), np.array([len(each) >= 30 for each in PICTURES])
    cropped = fn.posterize(fn.crop(images, crop=(30, 0), crop_pos_y=0), num_bits=given(np.where(is_tall, 7, 99)))
    expected = [each[:30] & 254 if flag else each for each, flag in zip(PICTURES, is_tall, strict=True)]
    check(fn.cond(given(is_tall), cropped, images), expected)
    check(fn.cond(given([False]), cropped, images), PICTURES)


def test_only_the_sample_that_takes_a_bad_option_fails(tmp_path):
    paths = write_files(tmp_path, [encode(each, "PNG") for each in PICTURES])
    images, index = fn.decoders.image(fn.readers.file(files=paths)[0]), fn.sample.index()
    node = fn.cond((index == 2) | (index == 7), fn.crop(images, crop=30), images)
    assert samples_of(pipeline_of(node, index, batch_size=8, on_error="skip"))[1] == [0, 1, 3, 4, 5, 6, 7]


def test_a_gated_picture_can_be_followed_back():
    images = pictures()
    node = fn.switch(given([0, 1, 2]), [fn.flip(images), fn.rotate(images, angle=90), images])
    corners = first_batch(fn.source_matrix(node), 3) @ [0, 0, 1]
    assert corners[:, :2].tolist() == [[44, 0], [42, 0], [0, 0]]


def test_choices_are_stored(tmp_path):
    paths = write_files(tmp_path, [encode(each) for each in PICTURES])
    images = fn.decoders.image(fn.readers.file(files=paths)[0])
    pipeline = pipeline_of(fn.random_order(fn.one_of([fn.rotate(images), images]), [fn.flip, fn.random_erasing]))
    copies = [pickle.loads(pickle.dumps(pipeline)), Pipeline.deserialize(pipeline.serialize())]
    expected = pipeline.run()[0]
    for copy in copies:
        assert_same(copy.run()[0], expected)


def test_functions_and_results_are_not_taken_for_each_other():
    images = given([noise((8, 9, 3))], "HWC")
    with pytest.raises(PipelineError, match="not functions"):
        fn.one_of([fn.fog, fn.rain])
    with pytest.raises(PipelineError, match="not their results"):
        fn.random_order(images, [fn.fog(images)])

"""Several images in one, and their soft labels."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision.transforms import v2

from feedline import DataError, PipelineError, fn
from feedline.core.random import Draws, stream
from feedline.fn.blending import foursomes
from tests.fn.cases.kinds import probed
from tests.fn.checkers import applied, assert_refused, assert_same, first_batch, first_batches, given, noise
from tests.helpers import encode, pipeline_of, write_files

each_mixer = pytest.mark.parametrize("mixer", [fn.mixup, fn.cutmix, fn.ricap])
CARDS = [np.tile(row, (13, 22, 1)) for row in np.eye(3, dtype=np.float32)]
"""Each class lights one channel, so that a picture's mean colour is what it shows of each."""


def mixed(mixer, count, **arguments):
    return first_batches(*mixer(given(CARDS, "HWC"), given(range(3)), num_classes=3, **arguments), count=count)


@each_mixer
@pytest.mark.parametrize("count", [1, 2, 3, 50])
@pytest.mark.parametrize("p", [None, 0.5])
def test_soft_labels_are_the_visible_shares(mixer, count, p):
    images, labels = mixed(mixer, count, p=p)
    assert (labels.dtype, labels.shape) == (np.float32, (count, 3))
    np.testing.assert_allclose(labels, [image.mean(axis=(0, 1), dtype=float) for image in images], atol=1e-6)
    assert count < 50 or np.mean(labels.max(axis=1) < 1) == pytest.approx(p or 1, abs=0.2)


def test_soft_labels_can_be_mixed_again():
    images, labels = fn.mixup(*fn.mixup(given(CARDS, "HWC"), given(range(3)), num_classes=3))
    images, labels = first_batches(images, labels, count=9)
    np.testing.assert_allclose(labels, [image[0, 0] for image in images], atol=1e-6)


def test_mixup_or_cutmix_for_each_sample():
    options = [mixer(given(CARDS, "HWC"), given(range(3)), num_classes=3) for mixer in (fn.mixup, fn.cutmix)]
    images, labels = first_batches(*fn.one_of(options), count=30)
    np.testing.assert_allclose(labels, [image.mean(axis=(0, 1), dtype=float) for image in images], atol=1e-6)
    assert {np.ptp(image[..., 0]) == 0 for image in images} == {False, True}


@each_mixer
@pytest.mark.parametrize(
    "options", [{"on_error": "skip"}, {"on_error": "replace"}, {"on_error": "skip", "last_batch": "pad"}]
)
def test_labels_still_match_when_files_are_bad(tmp_path, mixer, options):
    contents = [encode(np.uint8(255 * CARDS[place % 3]), "PNG") for place in range(22)]
    contents[4], contents[9] = b"", contents[9][:-30]
    encoded, places = fn.readers.file(files=write_files(tmp_path, contents, ".png"))
    pipeline = pipeline_of(*mixer(fn.decoders.image(encoded), places % 3, num_classes=3), batch_size=8, **options)
    for images, labels in pipeline:
        np.testing.assert_allclose(labels, [image.mean(axis=(0, 1)) / 255 for image in images], atol=0.003)
    assert len(pipeline.errors) >= 2


@pytest.mark.parametrize("alpha", [0.2, 1, 8])
def test_mixups_shares_follow_the_beta_distribution(alpha):
    own = mixed(fn.mixup, 1500, alpha=alpha)[1][np.arange(1500), np.arange(1500) % 3]
    edges = [-1, 0.01, 0.3, 0.5, 0.7, 0.99, 2]
    assert np.histogram(own, edges)[0] / 1500 == pytest.approx(np.diff(stats.beta.cdf(edges, alpha, alpha)), abs=0.04)


def test_cutmixs_areas_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    theirs = [v2.CutMix(alpha=0.7).make_params([torch.zeros(2, 3, 13, 22)])["lam_adjusted"] for _ in range(1500)]
    ours = mixed(fn.cutmix, 1500, alpha=0.7)[1][np.arange(1500), np.arange(1500) % 3]
    assert stats.ks_2samp(np.rint(ours * 286), np.rint(np.multiply(theirs, 286)), method="asymp").pvalue > 1e-3


def origins(name, count, **arguments):
    """For each pixel: which sample it came from, and how far down and to the right it lay there."""
    cards = np.array(list(probed(name, [CARDS[0]] * count, lambda x, y, place: (place, y, x), **arguments)), int)
    return cards - np.dstack([np.zeros((13, 22), int), *np.indices((13, 22))])


def test_cutmix_pastes_one_rectangle_of_the_sample_before_in_its_place():
    for place, card in enumerate(origins("cutmix", 40)):
        pasted = card[..., 0] != place
        assert not card[..., 1:].any()
        assert (card[pasted, 0] == (place - 1) % 40).all()
        assert np.array_equal(pasted, np.outer(pasted.any(axis=1), pasted.any(axis=0)))


def test_ricap_tiles_unscaled_crops_of_four_samples():
    splits = set()
    for place, card in enumerate(origins("ricap", 200)):
        rows, columns = np.sum(card[:, 0, 0] == place), np.sum(card[0, :, 0] == place)
        quarters = [quarter for half in np.vsplit(card, [rows]) for quarter in np.hsplit(half, [columns])]
        assert all((quarter == quarter[0, 0]).all() for quarter in quarters)
        assert len({quarter[0, 0, 0] for quarter in quarters}) == 4
        splits.add((rows, columns))
    assert [set(lengths) for lengths in zip(*splits, strict=True)] == [set(range(4, 10)), set(range(7, 16))]


@pytest.mark.parametrize(("count", "frames"), [(1, 1), (2, 1), (3, 2), (4, 1), (9, 3), (10, 1), (700, 1)])
def test_partners_are_those_with_the_lowest_draws(count, frames):
    positions = np.arange(count).repeat(frames) + (1 << 35)
    ours, plain = (Draws(stream(-5, 2, 3), positions) for _ in range(2))
    np.testing.assert_array_equal(ours.uniform(3), plain.uniform(3))
    steps = np.array([[0, *1 + np.resize(row.argsort(), 3)] for row in plain.uniform(max(count - 1, 1))])
    expected = (np.arange(len(positions))[:, np.newaxis] + frames * steps) % len(positions)
    np.testing.assert_array_equal(foursomes(ours, frames), expected)
    np.testing.assert_array_equal(ours.uniform(), plain.uniform())


def test_ricap_with_chosen_samples_and_windows():
    images, windows = noise((4, 6, 8, 3)), [(1, 2, 3, 4), (0, 0, 5, 4), (5, 4, 3, 2), (2, 1, 5, 2)]
    crops = [images[at, y : y + h, x : x + w] for at, (x, y, w, h) in zip((2, 0, 3, 0), windows, strict=True)]
    expected = np.vstack([np.hstack(crops[:2]), np.hstack(crops[2:])])
    assert_same(applied(fn.ricap, images, permutation=(2, 0, 3, 0), crop_rois=windows), [expected] * 4)


def test_without_a_second_image_each_meets_the_one_before():
    images = noise((5, 8, 12, 3), np.float32)
    before, patched = np.roll(images, 1, axis=0), images.copy()
    assert_same(applied(fn.blend, images, ratio=0.25), 0.25 * images + 0.75 * before, 1e-4)
    patched[:, 2:6, 3:9] = before[:, 2:6, 3:9]
    assert_same(applied(fn.crop_and_patch, images), patched)


def test_crop_and_patch_pastes_the_first_on_the_second_and_clips():
    first, second = noise((9, 9, 3)), noise((6, 20, 3), seed=1)
    made = applied(
        fn.crop_and_patch, [first], given([second.copy()], "HWC"), crop_roi=(1, 2, 5, 4), patch_roi=(17, 3, 5, 4)
    )
    second[3:, 17:] = first[2:5, 1:4]
    assert_same(made, [second])


@pytest.mark.parametrize("operator", [fn.blend, fn.non_linear_blend, fn.mixup, fn.cutmix, fn.ricap])
def test_images_of_two_sizes_are_an_error_that_gives_both(operator):
    with pytest.raises(DataError, match=r"(?s)9×8.*7×8|7×8.*9×8"):
        applied(operator, [noise((8, 9, 3)), noise((8, 7, 3))])


@pytest.mark.parametrize(
    ("operator", "arguments", "message"),
    [
        (fn.crop_and_patch, {"crop_roi": (20, 0, 5, 5)}, "does not fit in 22×13"),
        (fn.ricap, {"permutation": (0, 1, 2, 3)}, "`permutation` must be a whole number from 0 to 2"),
        (fn.ricap, {"crop_rois": [(0, 0, 5, 5)] * 4}, "fill them together"),
    ],
)
def test_what_does_not_fit_the_batch_is_an_error(operator, arguments, message):
    with pytest.raises(DataError, match=message):
        applied(operator, CARDS, **arguments)


def test_a_class_out_of_range_fails_its_sample():
    with pytest.raises(DataError, match="sample 2"):
        first_batch(fn.mixup(given(CARDS, "HWC"), given(range(3)), num_classes=2)[1], 3)


@pytest.mark.parametrize("operator", [fn.mixup, fn.cutmix, fn.ricap, fn.crop_and_patch])
def test_annotations_are_not_left_behind_in_silence(operator):
    images = given(CARDS, "HWC")
    with pytest.raises(PipelineError, match="cannot keep annotations in step"):
        operator({"image": images, "mask": fn.as_mask(given([noise((13, 22))]))})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda images: fn.mixup(images, given([1])), "needs `num_classes`"),
        (lambda images: fn.mixup(images, given([[0.5, 0.5]], fixed=True), num_classes=3), "a float for each class"),
        (lambda images: fn.cutmix(images, alpha=0), "`alpha` must be"),
        (lambda images: fn.cutmix(images, alpha=0, p=fn.random.coin_flip()), "`alpha` must be"),
        (lambda images: fn.ricap(images, permutation=(0, 1)), "one number or 4"),
        (lambda images: fn.ricap(images, permutation=given([[0, 1]], fixed=True)), "one number or 4"),
        (lambda images: fn.blend(images, images / 255), "one type"),
        (lambda images: fn.blend(images, 0.5), "must be a node"),
        (lambda images: fn.crop_and_patch(images, crop_roi=(0, 0, 2, 2), patch_roi=(0, 0, 3, 2)), "one size"),
    ],
)
def test_mistakes(mistake, message):
    assert_refused(mistake, message)

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, Pipeline, PipelineError, recipes, types
from feedline.recipes import FaceControl
from tests.helpers import encode, picture, run_script, write_files
from tests.recipes.support import epoch, labelled_files, with_draws, write_class_folders

SIZE = 24, 20
LARGE = [(31, 27), (24, 20), (40, 21), (25, 36)]
ANY = [*LARGE, (19, 15), (21, 29), (30, 18)]


def faces(folder, sizes):
    """The last is grey."""
    pixels = [picture(*size, seed, channels=3 if seed < len(sizes) - 1 else 1) for seed, size in enumerate(sizes)]
    return write_files(folder, [encode(face, "PNG") for face in pixels], ".png")


def by_tensorflow(tf, path, control, angle=0, top=0, left=0, coin=0):
    """FaceNet's steps, in its order. Its rotation was SciPy's `imrotate`, which called Pillow."""
    image = tf.io.decode_image(tf.io.read_file(str(path)), channels=3)
    if control & 1:
        image = np.asarray(Image.fromarray(image.numpy()).rotate(float(angle), Image.Resampling.BICUBIC))
    if control & 2:
        image = tf.image.crop_to_bounding_box(image, int(top), int(left), *SIZE)
    else:
        image = tf.image.resize_with_crop_or_pad(image, *SIZE)
    if control & 4 and coin:
        image = tf.image.flip_left_right(image)
    image = (tf.cast(image, tf.float32) - 127.5) / 128 if control & 8 else tf.image.per_image_standardization(image)
    return (tf.image.flip_left_right(image) if control & 16 else image).numpy()


def check_against_tensorflow(paths, control):
    tf = pytest.importorskip("tensorflow")
    labels, controls = np.arange(len(paths)) * 3, np.broadcast_to(control, len(paths))
    samples = with_draws(recipes.facenet, paths, labels, control, size=SIZE, layout="HWC", random_shuffle=True)
    assert sorted(index for *_, index in samples) == list(range(len(paths)))
    drawn_for = {"angle": 1, "top": 2, "left": 2, "coin": 4}
    names = [name for name, bit in drawn_for.items() if (controls & bit).any()]
    for image, label, *draws, index in samples:
        expected = by_tensorflow(tf, paths[index], controls[index], **dict(zip(names, draws, strict=True)))
        # A rotated pixel may be a level off, which is under 0.05 once these pictures are standardised.
        np.testing.assert_allclose(image, expected, atol=0.05 if controls[index] & 1 else 2e-5)
        assert label == labels[index]


@pytest.mark.parametrize("control", range(32))
def test_one_control_for_all_equals_tensorflows(tmp_path, control):
    check_against_tensorflow(faces(tmp_path, LARGE if control & FaceControl.RANDOM_CROP else ANY), control)


@pytest.mark.parametrize("controls", [range(0, 32, 2), range(32)], ids=["upright", "all"])
def test_a_control_for_each_equals_tensorflows(tmp_path, controls):
    paths = faces(tmp_path, ANY)
    pairs = [(path, control) for control in controls for path in (paths[: len(LARGE)] if control & 2 else paths)]
    check_against_tensorflow(*map(list, zip(*pairs, strict=True)))


def test_real_photographs_turn_within_a_level_of_pillow(data):
    paths = sorted((data / "imagenet").glob("*/*"))[::30]
    control = FaceControl.RANDOM_ROTATE | FaceControl.FIXED_STANDARDIZATION
    for image, _, angle, index in with_draws(recipes.facenet, paths, control=control, size=64, layout="HWC"):
        turned = np.asarray(Image.open(paths[index]).convert("RGB").rotate(float(angle), Image.Resampling.BICUBIC))
        top, left = ((length - 64) // 2 for length in turned.shape[:2])
        errors = np.abs(image * 128 + 127.5 - turned[top : top + 64, left : left + 64])
        assert errors.max() <= 1 and errors.mean() < 0.01


def test_a_serialised_rotation_runs_in_another_process(tmp_path):
    pipeline = recipes.facenet(faces(tmp_path, LARGE), control=[1, 0, 7, 9], size=SIZE, batch_size=4, seed=0)
    load = "import sys, feedline; print(feedline.Pipeline.deserialize(sys.argv[1]).run()[0].tobytes().hex())"
    assert bytes.fromhex(run_script(load, pipeline.serialize()).stdout) == pipeline.run()[0].tobytes()


def test_the_draws_cover_facenets_ranges(tmp_path):
    samples = with_draws(recipes.facenet, faces(tmp_path, [(27, 22)]) * 600, control=7, size=SIZE)
    _, _, angles, tops, lefts, coins, _ = map(np.array, zip(*samples, strict=True))
    assert -10 <= angles.min() < -9.5 and 9.5 < angles.max() <= 10
    for values, count in (tops, 4), (lefts, 3), (coins, 2):
        np.testing.assert_allclose(np.bincount(values), [600 / count] * count, rtol=0.25)


def test_flipped_pairs_from_numpy_arrays(tmp_path):
    paths = np.repeat([str(path) for path in faces(tmp_path, ANY)], 2)
    control = FaceControl.FIXED_STANDARDIZATION + np.arange(14) % 2 * FaceControl.FLIP
    pipeline = recipes.facenet(paths, control=control, size=SIZE, dtype=types.FLOAT16, batch_size=5)
    assert pipeline.explain().count(". pass ") == 1
    images, labels = epoch(pipeline)
    assert (images.shape, images.dtype, labels.tolist()) == ((14, 3, *SIZE), np.float16, list(range(14)))
    np.testing.assert_array_equal(images[1::2], images[::2, ..., ::-1])
    np.testing.assert_array_equal(epoch(Pipeline.deserialize(pipeline.serialize()))[0], images)


def test_shards_keep_each_path_with_its_bits(tmp_path):
    arguments = faces(tmp_path, ANY), None, [0, 8, 16, 24, 24, 8, 16]
    whole, _ = epoch(recipes.facenet(*arguments, size=SIZE, batch_size=2))
    options = {"size": SIZE, "batch_size": 2, "random_shuffle": True, "num_shards": 2}
    shards = [epoch(recipes.facenet(*arguments, shard_id=shard, **options)) for shard in (0, 1)]
    images, labels = map(np.concatenate, zip(*shards, strict=True))
    assert sorted(labels) == list(range(7))
    np.testing.assert_array_equal(images, whole[labels])


def test_a_folder_of_people(tmp_path):
    pipeline = recipes.facenet(write_class_folders(tmp_path, labelled_files()), batch_size=6)
    images, labels = pipeline.run()
    assert images.shape == (6, 3, 160, 160) and labels.tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(DataError, match="a folder for each person"):
        recipes.facenet(tmp_path / "n01", batch_size=6)
    with pytest.raises(PipelineError, match="`labels` needs a list"):
        recipes.facenet(tmp_path, [0] * 6, batch_size=6)


def test_a_random_crop_of_too_small_a_face_names_it(tmp_path):
    paths = faces(tmp_path, [(30, 30), (19, 30)])
    with pytest.raises(DataError, match=r"0001\.png.*does not fit in its 30×19"):
        recipes.facenet(paths, control=FaceControl.RANDOM_CROP, size=SIZE, batch_size=2).run()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"control": 32}, "from 0 to 31"),
        ({"control": [0, -1]}, "from 0 to 31"),
        ({"control": 1.5}, "whole numbers"),
        ({"control": [0, 0, 0]}, "one for each"),
        ({"labels": [1]}, "one label for each"),
        ({"size": (160, 160, 3)}, "a height and a width"),
        ({"size": 0}, "`size` must be a whole number"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(PipelineError, match=message):
        recipes.facenet(["a.png", "b.png"], batch_size=2, **arguments)

import io

import numpy as np
import pytest
from PIL import Image

from feedline import DataError, Pipeline, PipelineError, fn, recipes, tfrecord, types
from tests.helpers import encode, picture, pillow_rgb, write_files
from tests.recipes.support import (
    CLASSES,
    epoch,
    labelled_files,
    with_draws,
    write_class_folders,
    write_records,
)
from tests.sources.writers import write

VARIANTS = ["torchvision", "habana", "tensorflow"]
TRAINING, VALIDATION = labelled_files(0), labelled_files(10)
LABELS = [0, 0, 1, 1, 2, 2]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
VGG_MEAN = np.array([123.68, 116.78, 103.94])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("imagenet")
    for samples, folder, name in (TRAINING, "train", "train"), (VALIDATION, "val", "validation"):
        write_class_folders(root / "folders" / folder, samples)
        for place in root / "records", root / "nested" / name:
            write_records(place / f"{name}-00000-of-00002", samples[:4])
            write_records(place / f"{name}-00001-of-00002", samples[4:])
            write(place / f"{name}-00000-of-00002.idx", b"0 1\n")
    return root


def small(root, **options):
    return recipes.imagenet(root, **{"size": 28, "batch_size": 4, "seed": 0, "layout": "HWC"} | options)


# Sources and labels


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_source_gives_the_same_batches_in_one_pass(root, variant, train):
    folder, name = ("train", "train") if train else ("val", "validation")
    images, labels = epoch(pipeline := small(root / "folders" / folder, variant=variant, train=train))
    assert pipeline.explain().count(". pass ") == 1
    assert (images.shape, images.dtype, labels.dtype) == ((6, 28, 28, 3), np.float32, np.int64)
    in_order = [label + (variant == "tensorflow") for label in LABELS]
    assert sorted(labels) == in_order and (labels.tolist() == in_order) != train
    files = sorted((root / "records").glob(f"{name}-*2"))
    for source in "folders", "records", "nested", f"nested/{name}", f"records/{name}-*2", files:
        other = small(source if source is files else root / source, variant=variant, train=train)
        for ours, theirs in zip(epoch(Pipeline.deserialize(other.serialize())), (images, labels), strict=True):
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("variant", "places"), [("torchvision", 1000), ("habana", 1000), ("tensorflow", 1001)])
def test_the_first_and_last_classes(tmp_path, variant, places):
    path = write_records(tmp_path / "ends", [(TRAINING[0][0], 0), (TRAINING[0][0], 999)])
    _, labels = small(path, variant=variant, train=False, one_hot=True).run()
    np.testing.assert_array_equal(labels, np.eye(places, dtype=np.float32)[[places - 1000, -1]])


@pytest.mark.parametrize("variant", VARIANTS)
def test_records_that_count_from_zero_are_refused_until_that_is_stated(tmp_path, variant):
    path = write_records(tmp_path / "zero", TRAINING, first_label=0)
    with pytest.raises(DataError, match=r"(?s)zero, record 0.*label 0 is not one of 1 to 1000.*`first_label`"):
        small(path, variant=variant, train=False).run()
    _, labels = epoch(small(path, variant=variant, train=False, first_label=0))
    assert (labels - (variant == "tensorflow")).tolist() == LABELS


def test_a_label_past_the_last_class_obeys_on_error(root):
    pipeline = small(root / "records", train=False, num_classes=2, on_error="skip", batch_size=6)
    assert pipeline.run()[1].tolist() == LABELS[:4] and "not one of 1 to 2" in str(pipeline.errors[0])


@pytest.mark.parametrize("label_key", [None, "image/encoded", "missing"])
def test_the_reader_renumbers_only_an_integer_feature(label_key):
    features = {"image/encoded": tfrecord.FixedLenFeature((), tfrecord.string)}
    with pytest.raises(PipelineError, match="`label_key` must name an int64 feature"):
        fn.readers.tfrecord("records", features, label_key=label_key, num_classes=3)


def test_real_records(data, caplog):
    _, labels = epoch(small(data / "records/tfrecord/imagenet_style", first_label=0, batch_size=32))
    assert len(labels) == 128 and set(labels) == set(range(10))
    assert "has 2 files like train-00000-of-00008" in caplog.text


def test_a_file_list_gives_its_own_labels(root, tmp_path):
    listing = write(tmp_path / "list.txt", b"n10/4.png 999\nn01/0.png 17\n")
    images, labels = small(root / "folders/val", file_list=listing, train=False).run()
    assert labels.tolist() == [999, 17]
    np.testing.assert_array_equal(images, epoch(small(root / "folders", train=False))[0][[4, 0]])


def test_a_subset_of_the_classes_is_reported_until_it_is_stated(root, caplog):
    assert small(root / "folders", num_classes=3).class_names == CLASSES and "class folders" not in caplog.text
    small(root / "folders")
    assert "has 3 class folders, not 1000" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["0.png"], "has no class folders"),
        (["val/0.png"], "val has no class folders"),
        (["train/a/0.png", "val/0.png"], "val has no class folders"),
        (["train/a/0.png", "train/b/0.png", "val/b/0.png"], "Only one of .* has the class 'a'"),
        (["train/a/0.png", "devkit/a.png"], "has no val or validation"),
        (["train-00000-of-00001", "index/a.png"], "has no val or validation"),
    ],
)
def test_layouts_that_would_give_wrong_labels_are_errors(tmp_path, files, message):
    for name in files:
        write(tmp_path / name, TRAINING[0][0])
    with pytest.raises(DataError, match=message):
        small(tmp_path, train=False)


def test_a_class_may_be_called_train(tmp_path):
    for name in "bus", "train":
        write(tmp_path / name / "0.png", TRAINING[0][0])
    write(tmp_path / "preview.png", TRAINING[0][0])
    pipeline = small(tmp_path)
    assert (pipeline.class_names, pipeline.epoch_size()) == (["bus", "train"], 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "keras"}, "'torchvision', 'habana', 'tensorflow'"),
        ({"train": "val"}, "True or False, not 'val'"),
        ({"size": 0}, "`size`"),
        ({"resize_size": 27}, "`resize_size` must be a whole number, 28 or more"),
        ({"resize_size": 28, "variant": "tensorflow"}, "`resize_size` must be a whole number, 29 or more"),
        ({"first_label": -1}, "`first_label`"),
        ({"num_classes": 0}, "`num_classes`"),
        ({"layout": "NCHW"}, "'CHW', 'HWC'"),
    ],
)
def test_bad_arguments(root, options, message):
    with pytest.raises(PipelineError, match=message):
        small(root / "records", **options)


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(DataError, match=r"No file matches .*nowhere"):
        small(tmp_path / "nowhere").run()


@pytest.mark.parametrize("variant", VARIANTS)
def test_dtype_layout_and_shards(root, variant):
    whole, labels = epoch(small(root / "records", variant=variant, shuffle_seed=0))
    options = {"dtype": types.BFLOAT16, "layout": "CHW", "shard_id": 1, "num_shards": 2, "batch_size": 3}
    images, own = small(root / "records", variant=variant, **options).run()
    assert images.dtype.name == "bfloat16" and own.tolist() == labels[1::2].tolist()
    np.testing.assert_allclose(images.astype(np.float32), whole[1::2].transpose(0, 3, 1, 2), rtol=2**-8)


# Pixels


@pytest.mark.parametrize(
    ("options", "resize_size", "interpolation"),
    [({}, 256, 2), ({"resize_size": 235, "interp_type": types.INTERP_CUBIC}, 235, 3)],
)
def test_evaluation_equals_torchvisions(root, options, resize_size, interpolation):
    torchvision = pytest.importorskip("torchvision")
    steps = torchvision.transforms
    geometry = steps.Resize(resize_size, interpolation), steps.CenterCrop(224)
    transform = steps.Compose([*geometry, steps.ToTensor(), steps.Normalize(MEAN, STD)])
    expected, targets = zip(*torchvision.datasets.ImageFolder(root / "folders/val", transform), strict=True)
    images, labels = epoch(recipes.imagenet(root / "folders", train=False, batch_size=4, **options))
    np.testing.assert_allclose(images, np.stack(expected), atol=1.001 / 255 / STD.min())
    assert labels.tolist() == list(targets)


@pytest.mark.parametrize(("variant", "mean", "std"), [("torchvision", 255 * MEAN, 255 * STD), ("habana", VGG_MEAN, 1)])
def test_training_draws_windows_as_torchvision_does(tmp_path, variant, mean, std):
    """Each pixel holds its own coordinates, so a result shows its window."""
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    rows, columns = np.mgrid[:180, :240].astype(np.uint8)
    pixels = np.dstack([rows, columns, np.full_like(rows, 77)])
    path = write_records(tmp_path / "ramp", [(encode(pixels, "PNG"), 0)])
    ours = epoch(small([path] * 1000, variant=variant, batch_size=100))[0] * std + mean
    steps = torchvision.transforms
    transform = steps.Compose([steps.RandomResizedCrop(28), steps.RandomHorizontalFlip()])
    torch.manual_seed(0)
    theirs = np.array([transform(Image.fromarray(pixels)) for _ in range(1000)], np.float64)

    def deciles(images):
        (top, left), (bottom, right) = images[:, 0, 0, :2].T, images[:, -1, -1, :2].T
        return np.percentile([top, bottom - top, np.minimum(left, right), abs(right - left)], [10, 50, 90], axis=1)

    np.testing.assert_allclose(ours[..., 2], 77, atol=1e-3)
    np.testing.assert_allclose(deciles(ours), deciles(theirs), atol=8)
    assert 0.45 < np.mean(ours[:, 0, 0, 1] > ours[:, 0, -1, 1]) < 0.55


def test_habanas_evaluation(root):
    images, _ = epoch(recipes.imagenet(root / "folders", variant="habana", train=False, layout="HWC", batch_size=4))
    for image, (content, _) in zip(images, VALIDATION, strict=True):
        source = Image.open(io.BytesIO(content))
        side = min(source.size)
        left, top = (round((length - side) / 2) for length in source.size)
        square = source.crop((left, top, left + side, top + side)).resize((256, 256), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(image, np.asarray(square)[16:240, 16:240] - VGG_MEAN, atol=1.001)


def vgg_resized(tf, pixels, short_side):
    lengths = tf.cast(pixels.shape[:2], tf.float32)
    size = tf.cast(lengths * (tf.cast(short_side, tf.float32) / tf.reduce_min(lengths)), tf.int32)
    scaled = tf.image.convert_image_dtype(pixels, tf.float32)
    return tf.compat.v1.image.resize_bilinear(scaled[None], size, align_corners=False)[0].numpy() - VGG_MEAN / 255


def test_vgg_evaluation_equals_tensorflows(tmp_path):
    tf = pytest.importorskip("tensorflow")
    sizes = [(375, 500), (500, 333), (256, 256), (41, 90), (329, 329), (1200, 700), (8, 8)]
    paths = write_files(tmp_path / "a", [encode(picture(*size)) for size in sizes])
    images, _ = epoch(recipes.imagenet(tmp_path, variant="tensorflow", train=False, layout="HWC", batch_size=4))
    short_sides = set()
    for image, path in zip(images, paths, strict=True):
        pixels = tf.io.decode_jpeg(path.read_bytes(), channels=3, dct_method="INTEGER_ACCURATE")
        resized = vgg_resized(tf, pixels, 256)
        top, left = ((length - 224) // 2 for length in resized.shape[:2])
        np.testing.assert_allclose(image, resized[top : top + 224, left : left + 224], atol=1.05 / 255)
        short_sides.add(min(resized.shape[:2]))
    assert short_sides == {255, 256}


def test_vgg_training_equals_tensorflows_for_the_same_draws(root):
    tf = pytest.importorskip("tensorflow")
    records = sorted((root / "records").glob("train-*2")) * 60
    samples = with_draws(recipes.imagenet, records, variant="tensorflow", size=28, layout="HWC")
    short_sides, reached, exact = set(), set(), 0
    for image, label, extra, top, left, mirror, index in samples:
        pixels = pillow_rgb(TRAINING[index % 6][0])
        resized = vgg_resized(tf, pixels, 32 + extra)
        expected = resized[top : top + 28, left : left + 28, :][:, :: -1 if mirror else 1]
        assert expected.shape == image.shape and label == LABELS[index % 6] + 1
        margins = top, left, len(resized) - 28 - top, resized.shape[1] - 28 - left
        if min(margins) >= (2 if len(pixels) < len(resized) / 3 else 1):
            np.testing.assert_allclose(image, expected, atol=1.05 / 255)
            exact += 1
        else:  # moved in by a fraction of a pixel
            assert np.corrcoef(image.ravel(), expected.ravel())[0, 1] > 0.93
        short_sides.add(32 + extra)
        reached.update(side for side, margin in enumerate(margins) if margin == 0)
    assert short_sides == set(range(32, 65)) and reached == {0, 1, 2, 3} and exact > 250


@pytest.mark.parametrize("variant", VARIANTS)
def test_exif_is_ignored_as_in_the_originals_unless_asked_for(tmp_path, variant):
    exif = Image.Exif()
    exif[0x0112] = 6
    plain, turned = encode(picture(40, 70)), encode(picture(40, 70), exif=exif)
    path = write_records(tmp_path / "exif", [(plain, 0), (turned, 0), (encode(pillow_rgb(turned), "PNG"), 0)])
    stored, upright = (
        small(path, variant=variant, train=False, **asked).run()[0] for asked in ({}, {"adjust_orientation": True})
    )
    np.testing.assert_array_equal(stored[1], stored[0])
    np.testing.assert_allclose(upright[1], upright[2], atol=1e-4)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("variant", VARIANTS)
def test_extreme_shapes(tmp_path, variant, train):
    shapes = [(1, 1), (1, 300), (300, 2), (28, 28)]
    path = write_records(tmp_path / "odd", [(encode(np.full((*shape, 3), 90, np.uint8)), 0) for shape in shapes])
    images, _ = epoch(small([path] * 20, variant=variant, train=train))
    assert images.shape == (80, 28, 28, 3) and np.ptp(images, axis=(0, 1, 2)).max() == 0

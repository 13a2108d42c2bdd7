import json
import tarfile

import pytest

from feedline import fn
from feedline.tfrecord import FixedLenFeature, VarLenFeature, int64, string
from tests.helpers import pillow_rgb
from tests.sources.support import read

IMAGE = {"image/encoded": FixedLenFeature((), string)}
ROCAL = {
    "tfrecord/rocal/classification/*": lambda path: fn.readers.tfrecord(path, IMAGE),
    "tfrecord/rocal/detection/*": lambda path: fn.readers.tfrecord(path, IMAGE),
    "caffe_lmdb/classification": fn.readers.caffe,
    "caffe2_lmdb/classification": fn.readers.caffe2,
    "mxnet/mxnet.rec": fn.readers.mxnet,
    "mxnet": lambda path: fn.readers.mxnet(path / "mxnet.rec", path / "mxnet.idx"),
}


@pytest.fixture
def originals(data):
    return {path.read_bytes(): int(path.stem) for path in data.glob("records/source_images/*/*.jpg")}


@pytest.mark.parametrize("name", ROCAL)
def test_rocal_records_hold_the_source_images(data, originals, name):
    assert sorted(read(ROCAL[name](data / "records" / name))[0]) == sorted(originals)


@pytest.mark.parametrize("kind", ["caffe", "caffe2"])
def test_rocal_boxes_are_the_annotations(data, originals, kind):
    annotations = json.loads((data / "records/source_images/annotations/instances_train2017.json").read_text())
    samples = read(getattr(fn.readers, kind)(data / f"records/{kind}_lmdb/detection", bbox=True))
    assert len(samples[0]) == 10
    for image, labels, boxes in zip(*samples, strict=True):
        objects = [each for each in annotations["annotations"] if each["image_id"] == originals[image]]
        assert labels == [each["category_id"] for each in objects]
        assert boxes == [pytest.approx(each["bbox"], abs=1) for each in objects]


def test_records_decode_as_pillow_does(data):
    features = IMAGE | {"image/height": FixedLenFeature((), int64)}
    encoded, heights = fn.readers.tfrecord(
        data / "records/tfrecord/imagenet_style/*", features, sampler=[0, 9]
    ).values()
    files, images, heights = read([encoded, fn.decoders.image(encoded), heights])
    assert images == [pillow_rgb(file).tolist() for file in files] and heights == [*map(len, images)]


def test_cifar_and_gzip_tfrecords(data):
    (labels,) = read(fn.readers.tfrecord(data / "records/tfrecord/cifar10/*/*", {"label": FixedLenFeature((), int64)}))
    assert set(labels) == set(range(10))
    (companies,) = read(fn.readers.tfrecord(data / "records/tfrecord/gzip*/*", {"company": VarLenFeature(string)}))
    assert any(b"Taxi" in name for names in companies for name in names)


@pytest.mark.parametrize(
    ("pattern", "ext"),
    [("*/image*.tar", "jpg"), ("*/compressed.tar", "txt.gz"), ("*/mpdata.tar", "mp"), ("*/sample.tgz", "png")],
)
def test_tar_members_are_those_of_tarfile(data, pattern, ext):
    expected = []
    for path in sorted((data / "records/webdataset").glob(pattern)):
        with tarfile.open(path) as archive:
            expected += [archive.extractfile(member).read() for member in archive if member.name.endswith(ext)]
    assert read(fn.readers.webdataset(data / "records/webdataset" / pattern, ext)) == [expected]

import numpy as np
import pytest

from feedline import DataError, fn
from tests.helpers import encode, picture, pipeline_of, samples_of
from tests.sources.support import read, read_skipping
from tests.sources.writers import annotated_datum, datum, field, repeated, tensors, write, write_lmdb

PICTURES = [picture(5, 7), picture(4, 3, seed=1)]
LISTED = [pixels.tolist() for pixels in PICTURES]


@pytest.mark.parametrize("raw_order", ["BGR", "RGB"])
def test_raw_pictures_come_as_rgb(tmp_path, raw_order):
    stored = [pixels[..., ::-1] if raw_order == "BGR" else pixels for pixels in PICTURES]
    planes = [pixels.transpose(2, 0, 1) for pixels in stored]
    write_lmdb(tmp_path / "1", [datum(each.tobytes(), -3, each.shape) for each in planes])
    write_lmdb(tmp_path / "2", [tensors(each, [-3]) for each in stored])
    for reader, name in ((fn.readers.caffe, "1"), (fn.readers.caffe2, "2")):
        images, labels = reader(tmp_path / name, raw_order=raw_order)
        assert read([images, fn.decoders.image(images), labels]) == [LISTED, LISTED, [-3, -3]]


def test_encoded_pictures_in_several_databases(tmp_path):
    write_lmdb(tmp_path / "0", [])
    for label, pixels in enumerate(PICTURES, 1):
        write_lmdb(tmp_path / str(label), [datum(encode(pixels, "PNG"), label, (3, *pixels.shape[:2]))])
    images, labels = fn.readers.caffe(tmp_path / "*")
    assert read([fn.decoders.image(images), labels]) == [LISTED, [1, 2]]
    assert read(fn.readers.caffe(tmp_path / "2/data.mdb", image_available=False)) == [[2]]


def test_bad_records_are_skipped_even_at_the_start(tmp_path):
    values = [b"\xff", datum(b"", 1), datum(b"abc", 2, (3, 1, 1)), datum(b"abc", 3, (3, 1 << 40, 1 << 40))]
    (_, labels), errors = read_skipping(fn.readers.caffe(write_lmdb(tmp_path, values)))
    assert labels == [2] and len(errors) == 3 and "data.mdb, record 0 (00000000)" in errors[0]


def test_ssd_boxes(tmp_path):
    boxes = [[0.0, 0.25, 0.5, 1.0], [0.5, 0.5, 0.75, 0.75], [0.125, 0.0, 1.0, 1.0]]
    write_lmdb(tmp_path, [annotated_datum(b"a", {3: boxes[:2], 9: boxes[2:]}), annotated_datum(b"b", {})])
    assert read(fn.readers.caffe(tmp_path, bbox=True)) == [[b"a", b"b"], [[3, 3, 9], []], [boxes, []]]
    with pytest.raises(DataError, match="bbox=True"):
        read(fn.readers.caffe(tmp_path))


def test_rocal_boxes(tmp_path):
    write_lmdb(tmp_path / "1", [annotated_datum(b"a", {0: [[1.0, 2.0, 3.0, 4.0, 7]]})])
    write_lmdb(tmp_path / "2", [tensors(b"a", [7]) + field(1, repeated(1, [1, 2, 3, 4]))])
    for reader, name in ((fn.readers.caffe, "1"), (fn.readers.caffe2, "2")):
        assert read(reader(tmp_path / name, bbox=True)) == [[b"a"], [[7]], [[[1, 2, 3, 4]]]]


@pytest.mark.parametrize(
    ("stored", "options", "expected"),
    [
        ([[2.0]], {}, [2]),
        ([[0, 2]], {"label_type": 1, "num_labels": 3}, [[1, 0, 1]]),
        ([[1, 0, 1]], {"label_type": 2, "num_labels": 3}, [[1, 0, 1]]),
        ([[2, 0], [0.5, 0.25]], {"label_type": 3, "num_labels": 3}, [[0.25, 0, 0.5]]),
        ([[0.5, -1.0]], {"label_type": 4}, [[0.5, -1]]),
        ([[1], [0.5], [4, 5]], {"additional_inputs": 2}, [1, [0.5], [4, 5]]),
        ([[1], [0.5, 0.5, 1.0, 1.0]], {"bbox": True}, [[1], [[0.5, 0.5, 1, 1]]]),
        ([[], []], {"bbox": True}, [[], []]),
        ([[0.5]], {}, "not a whole number"),
        ([[1e30]], {}, "not a whole number"),
        ([[1, 2]], {}, "2 labels, not one"),
        ([[3]], {"label_type": 1, "num_labels": 3}, "outside 0 to 2"),
        ([[1], [0.5]], {"bbox": True}, "1 box coordinates"),
        ([], {}, "fewer than 2 tensor"),
    ],
)
def test_caffe2_labels(tmp_path, stored, options, expected):
    outputs = fn.readers.caffe2(write_lmdb(tmp_path, [tensors(b"a", *stored)]), **options)
    if isinstance(expected, str):
        with pytest.raises(DataError, match=expected):
            read(outputs)
    else:
        assert [samples[0] for samples in read(outputs)] == [b"a", *expected]


def test_what_is_no_database_is_named(tmp_path):
    noise = write(tmp_path / "noise", np.random.default_rng(0).bytes(20_000))
    for path in (noise, write_lmdb(tmp_path / "empty", []), tmp_path, tmp_path / "absent"):
        with pytest.raises(DataError, match=path.name):
            read(fn.readers.caffe(path))


def test_a_lost_key_costs_only_its_own_record(tmp_path):
    write_lmdb(tmp_path, [datum(b"a", label) for label in range(3)])
    pipeline = pipeline_of(fn.readers.caffe(tmp_path)[1], on_error="skip", prefetch_queue_depth=0)
    pipeline.build()
    with open(tmp_path / "data.mdb", "r+b") as file:
        file.seek(file.read().index(b"00000002"))
        file.write(b"00000009")
    assert samples_of(pipeline) == [[0, 1]]
    assert len(pipeline.errors) == 1 and "record 2 (00000002)" in str(pipeline.errors[0])

import gzip
import struct

import pytest

from feedline import DataError, fn, types
from tests.sources.support import read, read_skipping
from tests.sources.writers import MAGIC, mx_record, offsets_of, write


def write_pair(folder, records, keys=None):
    lines = zip(keys or range(len(records)), offsets_of(records), strict=True)
    index = "".join(f"{key}\t{offset}\n" for key, offset in lines)
    return write(folder / "a.rec", *records), write(folder / "a.idx", index.encode())


@pytest.fixture(params=[1, 2], ids=["alone", "with an index"])
def reader(request, tmp_path):
    return lambda records, keys=None, **options: fn.readers.mxnet(
        *write_pair(tmp_path, records, keys)[: request.param], **options
    )


def test_split_records_are_joined(reader):
    images = [b"whole", MAGIC + b"x", b"abcd" + MAGIC * 2 + b"efgh" + MAGIC, b"a" + MAGIC, b"last" + MAGIC + b"one"]
    assert read(reader([mx_record(image, n) for n, image in enumerate(images)])) == [images, [0, 1, 2, 3, 4]]


def test_label_arrays(reader):
    records = [mx_record(b"a", [0.5, 2, 3]), mx_record(b"b", 4), mx_record(b"c", [5, 6])]
    assert read(reader(records)) == [[b"a", b"b", b"c"], [[0.5, 2, 3], [4], [5, 6]]]
    (_, labels), (error,) = read_skipping(reader(records[1:] + records[:1]))
    assert labels == [4, 5] and "3 labels" in error


def test_label_arrays_in_gzip(tmp_path):
    path = write(tmp_path / "a.rec.gz", gzip.compress(mx_record(b"a", [0.5, 2])))
    assert read(fn.readers.mxnet(path)) == [[b"a"], [[0.5, 2]]]


def test_a_fractional_label_needs_floats(reader):
    with pytest.raises(DataError, match="label_dtype"):
        read(reader([mx_record(b"a", 0.5)]))
    assert read(reader([mx_record(b"a", 0.5)], label_dtype=types.FLOAT))[1] == [0.5]


def test_a_header_without_an_image(reader):
    records = [mx_record(b"abcd", 0), mx_record(b"", 1), mx_record(b"c", 2)]
    with pytest.raises(DataError, match=r"a\.rec, record 1 at offset 36: it has a header but no image"):
        read(reader(records))
    assert read_skipping(reader(records))[0] == [[b"abcd", b"c"], [0, 2]]


@pytest.mark.parametrize("header_first", [True, False])
@pytest.mark.parametrize("two_labels", [True, False])
def test_insightface_bookkeeping_is_left_out(reader, header_first, two_labels):
    faces = [mx_record(b"the face %d" % n, [n // 2, 1] if two_labels else n // 2) for n in range(4)]
    header, identities = mx_record(b"", [5, 7]), [mx_record(b"", [1, 3]), mx_record(b"", [3, 5])]
    records, keys = ([header, *faces], None) if header_first else ([*faces, header], [1, 2, 3, 4, 0, 5, 6])
    images, labels = read(reader(records + identities, keys))
    assert images == [b"the face %d" % n for n in range(4)] and repr(labels) == "[0, 0, 1, 1]"


@pytest.mark.parametrize("last_listed", [b"whole", b"spli" + MAGIC + b"t"])
def test_an_index_that_ends_early_is_an_error(tmp_path, last_listed):
    path, index = write_pair(tmp_path, [mx_record(last_listed, 0)])
    write(path, path.read_bytes(), mx_record(b"new", 1))
    with pytest.raises(DataError, match="ends before"):
        read(fn.readers.mxnet(path, index))


@pytest.mark.parametrize("offset", [4, 10**6, 2**63 - 1])
def test_an_index_of_another_file_is_an_error(tmp_path, offset):
    path, index = write_pair(tmp_path, [mx_record(b"image", 0)])
    with pytest.raises(DataError, match=f"record 0 at offset {offset}"):
        read(fn.readers.mxnet(path, write(index, b"0\t%d\n" % offset)))


def test_lengths_are_not_trusted(reader):
    good = mx_record(b"image", 1)
    long_chunk, many_labels = MAGIC + struct.pack("<I", (1 << 29) - 1), good[:8] + b"\xff" * 4 + good[12:]
    (_, labels), errors = read_skipping(reader([good, long_chunk, good, many_labels]))
    assert labels == [1, 1] and len(errors) == 2

import tarfile

import numpy as np
import pytest

from feedline import DataError, fn, types
from tests.helpers import pipeline_of
from tests.runtime.support import indices
from tests.sources.support import read, read_skipping
from tests.sources.writers import tar, write

PAIRS = [member for n in range(9) for member in ((f"{n}.jpg", b"image%d" % n), (f"{n}.cls", b"%d\n" % n))]


@pytest.fixture
def reader(tmp_path):
    def make(content, ext=("jpg", "cls"), **options):
        path = write(tmp_path / "a.tar", content if isinstance(content, bytes) else tar(content))
        return fn.readers.webdataset(path, ext, **options)

    return make


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names(reader, format):
    stem = "é.d/" * 28 + "x" * (80 if format == tarfile.USTAR_FORMAT else 600)
    members = [(f"a{stem}.jpg", b"a"), (f"b{stem}.cls", b"1"), (f"b{stem}.jpg", b"b"), (f"b{stem}c.cls", b"2")]
    assert read(reader(tar(members, format))) == [[b"a", b"b", b""], [-1, 1, 2]]


def test_missing_members(reader):
    members = [("a.jpg", b"a"), ("b.jpg", b"b"), ("b.cls", b"1"), ("c.cls", b"2")]
    assert read(reader(members)) == [[b"a", b"b", b""], [-1, 1, 2]]
    assert read(reader(members, missing_component_behavior="skip")) == [[b"b"], [1]]
    with pytest.raises(DataError, match=r"record 0 at offset 0 \(a\.jpg\): it has no cls"):
        read(reader(members[:3], missing_component_behavior="error"))


def test_a_repeated_key_is_a_new_sample(reader):
    assert read(reader(PAIRS[:2] * 2 + PAIRS[2:4] + PAIRS[:2]))[1] == [0, 0, 1, 0]


def test_letter_case_choices_and_other_members(reader):
    members = [("d.jpg", None), ("d/._a.jpg", b"x"), ("d/a.JPG", b"a"), ("d/a.seg.png", b"m"), ("d/b.png", b"b")]
    assert read(reader([*members, ("README", b"x")], ["jpg;png", ".seg.png"])) == [[b"a", b"b"], [b"m", b""]]
    assert read(reader(members, "jpg;png", case_sensitive_extensions=True)) == [[b"b"]]


def test_types(reader):
    members = [("a.cls", b"cat"), ("a.bin", np.float32([1, 2]).tobytes())]
    assert read(reader(members, ["cls", "bin"], dtypes=[types.UINT8, types.FLOAT])) == [[b"cat"], [[1, 2]]]
    with pytest.raises(DataError, match="b'cat', not a whole number"):
        read(reader(members, "cls"))
    with pytest.raises(DataError, match="not a whole number of float32"):
        read(reader(members, "cls", dtypes=types.FLOAT))


def test_archives_joined_end_to_end(reader):
    assert read(reader(tar(PAIRS[:4]) + tar(PAIRS[4:])))[1] == list(range(9))


@pytest.mark.parametrize("member", [6, 7])
def test_damage_never_leaves_half_a_sample(reader, member):
    content = bytearray(tar(PAIRS))
    (_, labels), (error,) = read_skipping(reader(bytes(content[: 1024 * member])))
    assert labels == [0, 1, 2] and f"offset {1024 * member}" in error
    content[1024 * member] ^= 1
    (_, labels), (error,) = read_skipping(reader(bytes(content)))
    assert labels == [0, 1, 2, 4, 5, 6, 7, 8] and f"offset {1024 * member}" in error


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_size_is_not_trusted(reader, format):
    huge = tarfile.TarInfo("z.jpg")
    huge.size = 1 << 50
    (_, labels), errors = read_skipping(reader(tar(PAIRS)[:4096] + huge.tobuf(format) + bytes(2048)))
    assert labels == [0, 1] and len(errors) == 1


def test_more_samples_than_were_allowed_for(reader, monkeypatch):
    monkeypatch.setattr("feedline.sources.formats.tar._FIRST_ROOM", 4)
    assert read(reader(PAIRS))[1] == list(range(9))


def test_one_tar_feeds_four_ranks(reader):
    shards = [indices(pipeline_of(reader(PAIRS, "cls", shard_id=rank, num_shards=4))) for rank in range(4)]
    assert shards == [[0, 4, 8], [1, 5], [2, 6], [3, 7]]

import gzip
import os

import numpy as np
import pytest

from feedline import DataError, PipelineError, fn
from feedline.tfrecord import FixedLenFeature, VarLenFeature, float32, int64, string
from tests.helpers import pipeline_of
from tests.runtime.support import output_of
from tests.sources.support import read, read_skipping
from tests.sources.writers import example, masked_crc, offsets_of, tf_header, tf_record, write

PAYLOADS = [bytes(range(length)) for length in range(20)]
RECORDS = [tf_record(payload) for payload in PAYLOADS]


def write_examples(folder, *examples, packed=True):
    return write(folder / "a.tfrecord", *(tf_record(example(each, packed)) for each in examples))


def index_of(records):
    return "".join(f"{at} {len(record)}\n" for at, record in zip(offsets_of(records), records, strict=True)).encode()


@pytest.mark.parametrize("packed", [True, False])
def test_features_of_every_kind(tmp_path, packed):
    full = {"n": [-(2**63)], "f": [0.5, -2.0], "s": [b"a\0"], "l": [1, 2, 3, 2**63 - 1], "t": [b"x\0", b""], "z": [1]}
    path = write_examples(tmp_path, full, {"l": []}, packed=packed)
    features = {
        "n": FixedLenFeature((), int64, -1),
        "f": FixedLenFeature([2], float32, 7.0),
        "s": FixedLenFeature((), string, "é"),
        "l": VarLenFeature([2], int64, 0),
        "t": FixedLenFeature([2], string, ["no", b"ne\0"]),
        "absent": VarLenFeature(float32),
    }
    assert read(fn.readers.tfrecord(path, features)) == [
        [-(2**63), -1],
        [[0.5, -2], [7, 7]],
        [b"a\0", "é".encode()],
        [[[1, 2], [3, 2**63 - 1]], []],
        [[b"x\0", b""], [b"no", b"ne\0"]],
        [[], []],
    ]
    assert read(fn.readers.tfrecord(path, {"t": VarLenFeature(string)})) == [[[b"x\0", b""], []]]


@pytest.mark.parametrize(
    ("name", "feature", "message"),
    [
        ("{n}", FixedLenFeature((), float32, 0), "holds int64, not float32"),
        ("{n}", VarLenFeature(string), "holds int64, not string"),
        ("{n}", FixedLenFeature((), int64), "has 3 values, not 1"),
        ("{n}", VarLenFeature([2], int64, 0), "has 3 values, not rows of 2"),
        ("other", FixedLenFeature((), int64), "has no feature 'other'"),
    ],
)
def test_a_feature_that_differs_from_its_description_is_named(tmp_path, name, feature, message):
    with pytest.raises(DataError, match=f"a.tfrecord, record 0 at offset 0: .*{message}"):
        read(fn.readers.tfrecord(write_examples(tmp_path, {"{n}": [1, 2, 3]}), {name: feature}))


@pytest.mark.parametrize("feature", [int64, FixedLenFeature([3], int64, [1, 2]), FixedLenFeature((), string, 3)])
def test_a_wrong_description_is_refused_at_once(feature):
    with pytest.raises(PipelineError, match="'n'"):
        fn.readers.tfrecord("a", {"n": feature})


def test_a_change_to_any_byte_of_a_record_costs_only_that_record(tmp_path):
    assert masked_crc(b"123456789") == (0xC78AB0E5).to_bytes(4, "little")
    start = offsets_of(RECORDS)[11]
    for at in range(start, start + len(RECORDS[11])):
        content = bytearray(b"".join(RECORDS))
        content[at] ^= 0x10
        (payloads,), (error,) = read_skipping(fn.readers.tfrecord(write(tmp_path / "a", content)))
        assert payloads == PAYLOADS[:11] + PAYLOADS[12:] and f"record 11 at offset {start}" in error


def test_checksums_without_the_instruction(tmp_path):
    source = """
        import sys
        from feedline.core.jit import CPU_FEATURES
        from feedline.sources.formats.framing import TFRECORD, find_records
        assert "+crc" not in CPU_FEATURES
        with open(sys.argv[1], "rb") as file:
            print(find_records(TFRECORD, file.fileno(), file.seek(0, 2))[:, 1].tolist())
    """
    sizes = output_of(source, write(tmp_path / "a", *RECORDS), env=os.environ | {"NUMBA_CPU_NAME": "generic"})
    assert sizes == str([len(record) for record in RECORDS])


@pytest.mark.parametrize("length", [1 << 29, 1 << 59, (1 << 64) - 1])
def test_a_length_with_a_valid_checksum_is_still_not_trusted(tmp_path, length):
    path = write(tmp_path / "a", RECORDS[1], tf_header(length), RECORDS[2])
    (payloads,), (error,) = read_skipping(fn.readers.tfrecord(path))
    assert payloads == PAYLOADS[1:3] and "record 1 at offset 17" in error


def test_a_record_whose_length_looks_like_gzip(tmp_path):
    path = write(tmp_path / "a", tf_header(0x088B1F), bytes(0x088B1F + 4), RECORDS[3])
    assert read_skipping(fn.readers.tfrecord(path))[0] == [[PAYLOADS[3]]]


@pytest.mark.parametrize("start, newline", [(b"", b"\n"), (b"\xef\xbb\xbf", b" \r\n\r\n")])
def test_a_dali_index(tmp_path, start, newline):
    index = write(tmp_path / "a.idx", start, index_of(RECORDS).replace(b"\n", newline))
    assert read(fn.readers.tfrecord(write(tmp_path / "a", *RECORDS), index_path=index)) == [PAYLOADS]


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (index_of(RECORDS[:-1]), "ends before"),
        (index_of(RECORDS[::-1]), "record 0 at offset 0: .* the index"),
        (index_of(RECORDS * 2), "record 20 at offset 510"),
        (b"0 1000000000000\n", "record 0 at offset 0"),
        (b"offset size\n0 16\n", "a.idx is not an index"),
        (b"0 16 3\n", "a.idx is not an index"),
        (b"#N/A #N/A\n0 1000\n", "a.idx is not an index"),
    ],
    ids=["short", "of another file", "long", "huge", "words", "three columns", "error cell"],
)
def test_a_stale_or_wrong_index_is_an_error(tmp_path, index, message):
    with pytest.raises(DataError, match=message):
        read(fn.readers.tfrecord(write(tmp_path / "a", *RECORDS), index_path=write(tmp_path / "a.idx", index)))


@pytest.mark.parametrize(
    ("pattern", "numbers"),
    [("p-*", [8, 9, 10]), ("p-{09..10}", [9, 10]), (["p-10", "p-0[8]"], [10, 8]), ("**/q[1]", [1]), ("in/q[1]", [2])],
)
def test_patterns(tmp_path, monkeypatch, pattern, numbers):
    for name, number in {"p-10": 10, "p-08": 8, "p-09": 9, "in/q1": 1, "in/q[1]": 2}.items():
        write(tmp_path / "run[1]" / name, RECORDS[number])
    write(tmp_path / "run[1]/p-empty")
    monkeypatch.chdir(tmp_path / "run[1]")
    assert read(fn.readers.tfrecord(pattern)) == [[PAYLOADS[number] for number in numbers]]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("p-{0..1}", "matches .*p-1"), ("p-{0..99999999999}", "more than"), (".", "not a file"), ("p-0", "no records")],
)
def test_patterns_that_give_nothing(tmp_path, pattern, message):
    write(tmp_path / "p-0")
    with pytest.raises(DataError, match=message):
        read(fn.readers.tfrecord(tmp_path / pattern))


def test_gzip_of_several_members_beside_a_plain_file(tmp_path):
    write(tmp_path / "a", gzip.compress(b"".join(RECORDS[:5])), gzip.compress(b"".join(RECORDS[5:9])))
    write(tmp_path / "b", *RECORDS[9:])
    assert read(fn.readers.tfrecord(tmp_path / "*")) == [PAYLOADS]


def test_cut_gzip_keeps_its_start_and_corrupt_gzip_nothing(tmp_path):
    content = gzip.compress(b"".join(RECORDS), compresslevel=0)
    (payloads,), (error,) = read_skipping(fn.readers.tfrecord(write(tmp_path / "cut.gz", content[:-50])))
    assert payloads == PAYLOADS[:18] and f"cut.gz, record 18 at offset {offsets_of(RECORDS)[18]}" in error
    paths = [write(tmp_path / "bad.gz", content[:-8], bytes(8)), write(tmp_path / "good", RECORDS[1])]
    (payloads,), (error,) = read_skipping(fn.readers.tfrecord(paths))
    assert payloads == [PAYLOADS[1]] and "bad.gz, record 0 at offset 0" in error


def test_an_inflated_copy_is_reused_checked_and_replaced(tmp_path):
    def copy_after_reading(payloads):
        assert read(fn.readers.tfrecord(path), cache_dir=tmp_path / "cache") == [payloads]
        (copy,) = (tmp_path / "cache").glob("inflated-*-whole-*")
        return copy

    path = write(tmp_path / "a.gz", gzip.compress(b"".join(RECORDS)))
    made = copy_after_reading(PAYLOADS).stat().st_mtime_ns
    copy = copy_after_reading(PAYLOADS)
    assert copy.stat().st_mtime_ns == made
    copy.write_bytes(copy.read_bytes()[::-1])
    copy_after_reading(PAYLOADS)
    write(path, gzip.compress(RECORDS[4]))
    assert copy_after_reading([PAYLOADS[4]]) != copy


def test_a_temporary_copy_goes_with_its_pipeline(tmp_path):
    source = """
        import gc, pathlib, sys
        from feedline import fn
        from tests.helpers import pipeline_of
        count = lambda: sum(path.is_file() for path in pathlib.Path(sys.argv[2]).rglob("inflated*"))
        pipeline = pipeline_of(fn.readers.tfrecord(sys.argv[1])).build()
        during = count()
        del pipeline
        gc.collect()
        print(during, count())
        kept_until_exit = pipeline_of(fn.readers.tfrecord(sys.argv[1])).build()
    """
    path = write(tmp_path / "a.gz", gzip.compress(RECORDS[1]))
    assert output_of(source, path, tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) == "1 0"
    assert not list(tmp_path.rglob("inflated*"))


def test_inflating_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.sources.inflating._ALWAYS_ALLOWED", 1 << 20)
    with pytest.raises(DataError, match="times its size"):
        read(fn.readers.tfrecord(write(tmp_path / "a.gz", gzip.compress(bytes(1 << 22)))), cache_dir=tmp_path / "cache")
    assert not any(path.is_file() for path in (tmp_path / "cache").iterdir())


def test_the_first_batch_of_a_file_in_class_order_is_a_fair_draw(tmp_path):
    path = write(tmp_path / "a", *(tf_record(example({"label": [label]})) * 1000 for label in range(20)))
    labels = fn.readers.tfrecord(path, {"label": FixedLenFeature((), int64)}, random_shuffle=True)["label"]
    counts = np.bincount(pipeline_of(labels, batch_size=256).run()[0], minlength=20)
    assert ((counts - 12.8) ** 2 / 12.8).sum() < 43.8  # chi-squared with 19 degrees, at 0.1%


def test_more_files_than_may_be_open(tmp_path):
    for number in range(400):
        write(tmp_path / f"{number:03}", *RECORDS[:3])
    source = """
        import resource, sys
        from feedline import fn
        from tests.sources.support import read
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        print(len(read(fn.readers.tfrecord(sys.argv[1], random_shuffle=True), batch_size=300, num_threads=8)[0]))
    """
    assert output_of(source, tmp_path / "*") == "1200"

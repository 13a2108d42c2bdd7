"""Files of records, and their indexes."""

import gzip
import io
import itertools
import re
import struct
import tarfile

import lmdb
import numpy as np

from feedline import fn
from tests.fuzz.mutators import EXTREMES, TEXT, mutate, mutate_json
from tests.fuzz.oracle import attempt, unless_refused
from tests.sources import writers

PAYLOADS = [b"", b"a", b"\x1f\x8b\x08" * 9, bytes(range(200)), b"last"]
TF_RECORDS = [*map(writers.tf_record, PAYLOADS)]
IMAGES = [b"a", writers.MAGIC * 2, b"bcde" + writers.MAGIC + b"f", bytes(range(90))]


def index_file(path, rows, chance):
    rows, as_text = [*map(list, rows)], chance.random() < 0.3
    text = "".join(re.sub(r"[][,]", "", f"{row}\n") for row in (rows if as_text else mutate_json(rows, chance)))
    return writers.write(path, mutate(text.encode(), chance, words=TEXT) if as_text else text.encode(errors="replace"))


def tfrecord(folder, chance):
    headers = [writers.tf_header(length) for length in (0, 1, 1 << 31, (1 << 60) - 1, (1 << 64) - 1)]
    contents = mutate(b"".join(TF_RECORDS), chance, words=EXTREMES + headers)
    path = writers.write(folder / "data", contents)
    found, outcome = attempt(lambda: fn.readers.tfrecord(path), path)
    assert found is None or set(found[0]) <= set(PAYLOADS)
    assert outcome != "whole" or b"".join(map(writers.tf_record, found[0])) == contents
    return outcome


def tfrecord_index(folder, chance):
    path = writers.write(folder / "data", *TF_RECORDS)
    rows = zip(writers.offsets_of(TF_RECORDS), map(len, TF_RECORDS), strict=True)
    index = index_file(folder / "data.idx", rows, chance)
    found, outcome = attempt(lambda: fn.readers.tfrecord(path, index_path=index), path)
    assert found is None or set(found[0]) <= set(PAYLOADS)
    return outcome


def gzipped(folder, chance):
    members = [
        gzip.compress(b"".join(part), chance.choice([0, 6]), mtime=0) for part in (TF_RECORDS[:3], TF_RECORDS[3:])
    ]
    contents = mutate(b"".join(members), chance)
    path = writers.write(folder / "data.gz", contents)
    found, outcome = attempt(lambda: fn.readers.tfrecord(path), path, cache_dir=chance.choice([None, folder]))
    assert found is None or set(found[0]) <= set(PAYLOADS)
    if outcome == "whole":
        assert b"".join(map(writers.tf_record, found[0])) == gzip.decompress(contents)
    return outcome


def images_in_recordio(contents):
    stream, parts = io.BytesIO(contents), []
    while header := stream.read(8):
        magic, word = struct.unpack("<4sI", header)
        assert magic == writers.MAGIC
        parts.append(stream.read(length := word % (1 << 29)))
        stream.read(-length % 4)
        if word >> 29 in (0, 3):
            record, parts = writers.MAGIC.join(parts), []
            yield record[24 + 4 * int.from_bytes(record[:4], "little") :]


def recordio(folder, chance):
    label = chance.choice([1, [4, 5], [1, 2, 3]])
    original = b"".join(writers.mx_record(image, label) for image in IMAGES)
    contents = mutate(original, chance, landmarks=writers.MAGIC, words=[*EXTREMES, writers.MAGIC])
    path = writers.write(folder / "data", contents)
    found, outcome = attempt(lambda: fn.readers.mxnet(path), path)
    assert outcome != "whole" or found[0] == list(images_in_recordio(contents))
    return outcome


def recordio_index(folder, chance):
    records = [writers.mx_record(image, label) for label, image in enumerate(IMAGES)]
    path = writers.write(folder / "data", *records)
    index = index_file(folder / "data.idx", enumerate(writers.offsets_of(records)), chance)
    found, outcome = attempt(lambda: fn.readers.mxnet(path, index), path)
    assert found is None or all(IMAGES[label] == image for image, label in zip(*found, strict=True))
    return outcome


def images_in_tar(contents):
    with tarfile.open(fileobj=io.BytesIO(contents), ignore_zeros=True) as archive:
        return [archive.extractfile(member).read() for member in archive if member.isfile()]


def tar(folder, chance):
    names = [f"{'x' * 120 * number}{number}.{extension}" for number in range(3) for extension in ("jpg", "cls")]
    members = [(name, b"%d" % number) for number, name in enumerate(names)]
    original = writers.tar(members, chance.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])).rstrip(b"\0")
    words = [*EXTREMES, b"7" * 11, b"\x80", b"21 size=999999999999\n", b"9 size=1\n"]
    contents = bytearray(mutate(original + bytes(1535), chance, words=words))
    for at in range(0, len(contents) - 511, 512):  # with valid checksums, the changed fields are believed
        if contents[at + 257 : at + 262] == b"ustar" and chance.random() < 0.9:
            contents[at + 148 : at + 156] = b"%06o\0 " % tarfile.calc_chksums(contents[at : at + 512])[0]
    path = writers.write(folder / "data", contents)
    found, outcome = attempt(lambda: fn.readers.webdataset(path, ["jpg", "cls"]), path)
    if outcome == "whole" and len(expected := unless_refused(images_in_tar, contents) or ()) == len(members):
        assert set(found[0]) <= {b"", *expected}  # a link has no bytes
    return outcome


def fixed_length(folder, chance):
    size, header, footer = chance.randint(1, 9), chance.randint(0, 5), chance.randint(0, 5)
    contents = mutate(chance.randbytes(header + 6 * size + footer), chance)
    path = writers.write(folder / "data", contents)
    found, outcome = attempt(
        lambda: fn.readers.fixed_length(path, size, header_bytes=header, footer_bytes=footer), path, batch_size=1024
    )
    expected = [contents[at : at + size] for at in range(header, len(contents) - footer - size + 1, size)]
    assert (found[0] if found else []) == expected
    return outcome


def cifar(folder, chance):
    contents = mutate(b"".join(bytes([label]) + bytes(3072) for label in (1, 2, 9)), chance)
    writers.write(folder / "data_batch_1.bin", contents)
    names = b"cat\ndog\n"
    writers.write(folder / "batches.meta.txt", chance.choice([names, mutate(names, chance)]))
    found, outcome = attempt(lambda: fn.readers.cifar10(folder), folder)
    if found:
        rows = np.frombuffer(contents, np.uint8, len(contents) // 3073 * 3073).reshape(-1, 3073)
        rows = rows[rows[:, 0] < 10]
        assert found == [rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1).tolist(), rows[:, 0].tolist()]
    return outcome


def lmdb_pages(folder, chance):
    values = [writers.datum(b"a" + bytes(size), 1) for size in (1, 1500, 9000) * 5]
    path = writers.write_lmdb(folder, values) / "data.mdb"
    with lmdb.open(str(folder), readonly=True, lock=False) as database:
        page = database.stat()["psize"]
    contents = path.read_bytes()
    end = chance.choice([page, 2 * page, len(contents), len(contents)])  # the first two pages describe the rest
    writers.write(path, mutate(contents[:end], chance, may_resize=False), contents[end:])
    found, outcome = attempt(lambda: fn.readers.caffe(folder), folder)
    assert outcome != "whole" or len(found[0]) == len(values)
    return outcome


def npy(folder, chance):
    array = np.arange(6).reshape(2, 3).astype(chance.choice(["<i2", ">f4", "u1"]), order=chance.choice("CF"))
    words = [*TEXT, b"|O", b"<U9", b"|b1", b"<f16", b"True", b"()", b"(0, 99999999999999999999)"]
    contents = mutate(writers.npy(array), chance, landmarks=rb"[^ ]", words=words)
    for number, each in enumerate(chance.choice([*itertools.permutations([contents, writers.npy(array)])])):
        writers.write(folder / f"{number}.npy", each)
    found, outcome = attempt(lambda: fn.readers.numpy(file_root=folder), folder)
    if outcome == "whole" and (expected := unless_refused(np.load, io.BytesIO(contents))) is not None:
        assert any(np.array_equal(np.reshape(sample, -1), expected.reshape(-1), equal_nan=True) for sample in found[0])
    return outcome


TARGETS = [tfrecord, tfrecord_index, gzipped, recordio, recordio_index, tar, fixed_length, cifar, lmdb_pages, npy]

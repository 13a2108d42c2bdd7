"""Read files with random changes. Each must give samples or a `DataError`, in bounded memory."""

import collections
import logging
import random
import tarfile

import numpy as np

from feedline import DataError, fn
from feedline.tfrecord import FixedLenFeature, VarLenFeature, float32, int64, string
from tests.sources import writers
from tests.sources.support import read_skipping

EXTREMES = [b"\xff" * 4, b"\xff" * 9 + b"\1", b"\xff\xff\xff\x7f", bytes(4), writers.MAGIC, b"9" * 11, b"\x80"]


def mutated(content, draws, may_resize=True):
    content = bytearray(content)
    for _ in range(draws.randint(1, 3)):
        at = draws.choice([at for at, byte in enumerate(content) if byte] or [0])
        new = draws.choice([draws.randbytes(1), draws.choice(EXTREMES)])
        content[at : at + (draws.choice([len(new)] * 5 + [0, 7, len(content)]) if may_resize else len(new))] = new
    return bytes(content)


def many(content, draws):
    return [content, *(mutated(content, draws) for _ in range(8))]


def tfrecord(path, draws):
    examples = many(writers.example({"a": [b"xy", b"z"], "b": [1, -2, 300], "c": [0.5, 1.0]}), draws)
    features = {"a": VarLenFeature(string), "b": VarLenFeature(int64), "c": FixedLenFeature([2], float32, 0)}
    return fn.readers.tfrecord(
        writers.write(path, mutated(b"".join(map(writers.tf_record, examples)), draws)), features
    )


def mxnet(path, draws):
    records = [writers.mx_record(image, label) for image in (b"", b"a", writers.MAGIC * 2) for label in ([4, 5], 1)]
    index = "".join(f"0\t{offset}\n" for offset in writers.offsets_of(records)).encode()
    index = writers.write(path.with_suffix(".idx"), draws.choice([index, mutated(index, draws)]))
    return fn.readers.mxnet(writers.write(path, mutated(b"".join(records), draws)), draws.choice([None, index]))


def webdataset(path, draws):
    members = [(f"{'x' * 120 * n}a.{ext}", b"1") for n in range(3) for ext in ("jpg", "cls")]
    original = writers.tar(members, draws.choice([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]))
    content = bytearray(mutated(original, draws))
    for at in range(0, len(content) - 511, 512):  # with valid checksums, the changed fields are believed
        if content[at + 257 : at + 262] == b"ustar":
            content[at + 148 : at + 156] = b"%06o\0 " % tarfile.calc_chksums(content[at : at + 512])[0]
    return fn.readers.webdataset(writers.write(path, content), ["jpg", "cls"])


def caffe(path, draws):
    has_boxes = draws.random() < 0.5
    value = writers.annotated_datum(b"a", {1: [[0.5] * 4] * 2}) if has_boxes else writers.datum(b"abcdef", 1, (3, 2, 1))
    return fn.readers.caffe(writers.write_lmdb(path, many(value, draws)), bbox=has_boxes)


def caffe2(path, draws):
    value = writers.tensors(draws.choice([b"a", np.ones((1, 2, 3), np.uint8)]), [1], [0.5], [0.5] * 4)
    options = draws.choice([{"additional_inputs": 1}, {"label_type": 3, "num_labels": 2}])
    return fn.readers.caffe2(writers.write_lmdb(path, many(value, draws)), bbox=True, **options)


def numpy(path, draws):
    for number, content in enumerate(many(writers.npy(np.ones((2, 3), np.int16)), draws)):
        writers.write(path / f"{number}.npy", content)
    return fn.readers.numpy(file_root=path)


def lmdb_pages(path, draws):
    values = [writers.datum(b"a" + bytes(size), 1) for size in (1, 1500, 9000) * 5]
    file = writers.write_lmdb(path, values) / "data.mdb"
    writers.write(file, mutated(file.read_bytes(), draws, may_resize=False))
    return fn.readers.caffe(path)


TARGETS = [tfrecord, mxnet, webdataset, caffe, caffe2, numpy, lmdb_pages]


def fuzz(folder, rounds):
    logging.disable()
    for target in TARGETS:
        outcomes = collections.Counter()
        for seed in range(rounds):
            print(target.__name__, seed, flush=True)
            try:
                outputs = target(folder / f"{target.__name__}-{seed}", random.Random(seed))
                outcomes["bad samples" if read_skipping(outputs, batch_size=16, num_threads=1)[1] else "whole"] += 1
            except DataError:
                outcomes["refused"] += 1
        assert len(outcomes) > 1 or outcomes["bad samples"], outcomes
    with open("/proc/self/status") as status:  # getrusage's peak would include the parent process's
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak < 1 << 20, f"{peak} KiB"

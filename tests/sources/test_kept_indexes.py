import time

import numpy as np
import pytest

from feedline import fn
from feedline.caches.indexes import kept
from tests.sources import kinds
from tests.sources.support import read
from tests.sources.writers import write


def folder(root, numbers):
    for number in numbers:
        write(root / str(number % 2) / "inner" / f"{number:02}.pgm", kinds.image(number))
    time.sleep(0.05)  # the listing of a folder that has only just changed is not kept
    return lambda: [fn.readers.file(file_root=root)[0][-1]]


@pytest.mark.parametrize("kind", [folder, kinds.tfrecord, kinds.mxnet, kinds.webdataset, kinds.caffe])
def test_an_index_is_reused_until_it_is_damaged_or_stale(kind, tmp_path):
    def stamp_after_reading(count):
        assert sorted(read(reader(), cache_dir=tmp_path / "cache")[-1]) == list(range(count))
        (path,) = (tmp_path / "cache").glob("*.npz")
        return path, path.stat().st_mtime_ns

    reader = kind(tmp_path / "data", range(6))
    path, made = stamp_after_reading(6)
    assert stamp_after_reading(6) == (path, made)
    whole = path.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:200] + bytes(300) + whole[500:]):
        path.write_bytes(damaged)
        assert stamp_after_reading(6)[0].read_bytes() != damaged
    if kind is kinds.caffe:  # LMDB cannot be opened for writing while this process reads it
        (tmp_path / "data").rename(tmp_path / "old")
    reader = kind(tmp_path / "data", range(9))
    assert stamp_after_reading(9)[0] == path


def test_a_damaged_length_does_not_shorten_an_index(tmp_path):
    def load():
        return kept(str(tmp_path), "a", lambda: {"rows": np.arange(90_000)}, lambda _: True)["rows"]

    load()
    write(path := tmp_path / "a.npz", path.read_bytes().replace(b"(90000,)", b"(10000,)"))
    assert len(load()) == 90_000


def test_a_cache_folder_that_cannot_be_made_only_costs_time(tmp_path):
    assert read(kinds.tfrecord(tmp_path, range(2))(), cache_dir=write(tmp_path / "file") / "cache")[1] == [0, 1]

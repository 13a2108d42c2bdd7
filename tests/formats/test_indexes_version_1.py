"""What version 1 keeps in `cache_dir` of listings and indexes. If one of these fails, raise the version."""

import re

import numpy as np
import pytest

from feedline import fn
from tests.helpers import pipeline_of
from tests.sources import kinds
from tests.sources.writers import write
from tests.videos import encoded, moving


def kept_arrays(outputs, folder, kind):
    pipeline_of(*outputs, cache_dir=folder).build()
    (path,) = folder.glob("*.npz")
    assert re.fullmatch(rf"{kind}-v1-[0-9a-f]{{24}}\.npz", path.name)
    with np.load(path) as archive:
        arrays = dict(archive)
    assert arrays.pop("names").tolist() == sorted(arrays) and arrays.pop("version").dtype.kind == "U"
    assert all(array.dtype in (np.uint8, np.int64) for array in arrays.values())
    return {name: array.tobytes() if array.dtype == np.uint8 else array.tolist() for name, array in arrays.items()}


@pytest.mark.parametrize(
    ("kind", "records"),
    [
        (kinds.tfrecord, [[0, 56], [0, 56], [56, 56]]),
        (kinds.mxnet, [[0, 48], [0, 48], [48, 48]]),
        (kinds.webdataset, [[offset, 1537, 512 << 32 | 15, 1536 << 32 | 1] for offset in (0, 0, 2048)]),
    ],
)
def test_record_files(tmp_path, kind, records):
    outputs = kind(tmp_path / "data", range(3))()
    assert kept_arrays(outputs, tmp_path, "records") == {"records": records, "firsts": [0, 1, 3]}


def test_database_keys(tmp_path):
    expected = {"keys": b"0" * 23 + b"1", "starts": [0, 8, 16, 24], "firsts": [0, 1, 3]}
    assert kept_arrays(kinds.caffe(tmp_path / "data", range(3))(), tmp_path, "keys") == expected


def test_a_listing(tmp_path):
    root = tmp_path.resolve() / "data"
    for name in ("a/1.jpg", "b/2.jpg"):
        write(root / name)
    assert kept_arrays(fn.readers.file(file_root=root), tmp_path, "listing") == {
        "folders": b"".join(bytes(folder) + b"\0" for folder in (root, root / "a", root / "b")),
        "classes": b"a\0b\0",
        "files": b"a/1.jpg\0b/2.jpg\0",
        "starts": [0, 8],
        "labels": [0, 1],
    }


def test_the_counts_of_clips_and_what_a_state_knows_them_by(tmp_path):
    for name, frames in ("a/1.mp4", 7), ("b/2.mp4", 4):
        write(tmp_path / "data" / name, encoded(moving(frames)))
    outputs = fn.readers.video(file_root=tmp_path / "data", sequence_length=2)
    assert kept_arrays(outputs, tmp_path, "clips") == {"counts": [3, 2]}
    assert "70c96039c579ff01685e607c8986dff4" in pipeline_of(*outputs).state_dict().values()

import os

import numpy as np
import pytest

from feedline import DataError, fn
from tests.helpers import pipeline_of, run_on_files, samples_of, write_files
from tests.runtime.support import bound_by_permissions, public_folder


def contents_of(paths, **options):
    return [sample.tobytes() for sample in run_on_files(paths, lambda files: files, **options)]


def make_huge(path):
    path.touch()
    os.truncate(path, (1 << 30) + 1)


@pytest.mark.parametrize("cache", ["none", "encoded"])
def test_files_of_very_different_sizes_are_read_whole(tmp_path, cache):
    random = np.random.default_rng(0)
    contents = [random.bytes(size) for size in [0, 1, 63, 64, 3_000_000, 65, 0, 0, 0, 0, 500_000, 700_000]]
    assert contents_of(write_files(tmp_path, contents), batch_size=2, cache=cache) == contents


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.symlink_to("absent"), "No such file"),
        (os.mkdir, "not a regular file"),
        (os.mkfifo, "not a regular file"),
        (make_huge, "past the limit"),
    ],
)
@pytest.mark.parametrize("cache", ["none", "encoded"])
def test_what_cannot_be_read_is_named_or_skipped(tmp_path, make, reason, cache):
    first, last = write_files(tmp_path, [b"first", b"last"])
    paths, options = [first, tmp_path / "odd.jpg", last], {"cache": cache, "cache_dir": tmp_path / "cache"}
    make(paths[1])
    with pytest.raises(DataError, match=rf"(?s)odd\.jpg.*{reason}.*fn\.readers\.file"):
        contents_of(paths, **options)
    assert contents_of(paths, on_error="skip", **options) == [b"first", b"last"]


def test_a_file_without_permission():
    with public_folder() as folder:
        paths = write_files(folder, [b"open", b"closed"])
        assert contents_of(paths) == [b"open", b"closed"]
        paths[1].chmod(0)
        with bound_by_permissions(), pytest.raises(DataError, match=r"0001\.jpg.*Permission denied"):
            contents_of(paths)


def test_an_empty_file_is_no_image(tmp_path):
    with pytest.raises(DataError, match=r"0000\.jpg"):
        run_on_files(write_files(tmp_path, [b""]), fn.decoders.image)


def test_changing_directory_does_not_change_the_data(tmp_path, monkeypatch):
    (path,) = write_files(tmp_path / "data", [b"content"])
    monkeypatch.chdir(tmp_path)
    pipeline = pipeline_of(fn.readers.file(file_root="data")[0], fn.sample.source())
    monkeypatch.chdir("/")
    (content,), (name,) = samples_of(pipeline)
    assert (content.tobytes(), name) == (b"content", str(path))

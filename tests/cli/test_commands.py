import re

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from feedline import __version__
from feedline.cli import main
from feedline.previewing.tiles import SIDE
from tests.runtime.support import epochs, output_of, training, write_photos


def feedline(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.fixture
def root(tmp_path):
    return write_photos(tmp_path / "data", 8)[0].parent


def test_it_runs_as_a_module():
    assert __version__ in output_of("import runpy; runpy.run_module('feedline', run_name='__main__')", "--version")


def test_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = feedline("demo")
    assert result.exit_code == 0 and "images/s" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["feedline-demo.png"]
    with Image.open("feedline-demo.png") as sheet:
        assert sheet.width > 8 * SIDE and sheet.height > 3 * SIDE and np.asarray(sheet).std() > 20


def test_bench(root):
    result = feedline("bench", root, "--seconds", 0.02, "--threads", 1, "--size", 32, "--draft")
    assert result.exit_code == 0
    assert len(re.findall(r"[1-9][\d,]* images/s on 1 thread", result.output)) == 4


@pytest.mark.parametrize("from_list", [False, True])
def test_index_serves_a_runs_first_epoch(root, tmp_path, from_list):
    (tmp_path / "list.txt").write_text("".join(f"{path.name} 0\n" for path in root.iterdir()))
    where = [tmp_path / "list.txt", "--file-root", root] if from_list else [root]
    first, second = (feedline("index", *where, "--threads", 1, "--cache-dir", tmp_path / "cache") for _ in range(2))
    assert first.exit_code == 0 and "8/8" in first.stderr
    assert all(re.search(r"holds [1-9][\d,]* bytes of seek points for 8 files", run.stdout) for run in (first, second))
    pipeline = training(root, cache_dir=tmp_path / "cache")
    assert epochs(pipeline) == epochs(training(root, cache="none"))
    counts = pipeline.stats()["caches"]["index"]
    assert counts["misses"] == 0 and counts["hits"] >= 16


def test_index_lists_bad_files(root, tmp_path):
    (root / "bad.jpg").write_bytes(b"<html>")
    result = feedline("index", root, "--cache-dir", tmp_path / "cache")
    assert result.exit_code == 1 and "1 file(s) cannot be read" in result.stderr and "bad.jpg" in result.stderr


def test_mistakes_get_a_message(root, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        (["bench", tmp_path / "empty"], "has no files"),
        (["bench", tmp_path / "absent"], "does not exist"),
        (["index", root], "--cache-dir"),
        (["index", root, "--cache-dir", root / "0000.jpg" / "cache"], "Not a directory"),
    ]:
        result = feedline(*arguments)
        assert result.exit_code != 0 and message in result.stderr

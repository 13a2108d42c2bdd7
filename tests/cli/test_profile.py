import json
import os
import re
import sys
import time
from pathlib import Path

import pytest

from feedline.cli.target import load_pipeline
from tests.cli.test_commands import feedline
from tests.helpers import encode, picture
from tests.runtime.support import REPOSITORY, write_photos

SCRIPT = """
import pathlib, sys, time
from feedline import Pipeline, fn, pipeline_def
from beside import SIZE

print("loading", sys.argv)

@pipeline_def
def train(root: str, size=SIZE, pause=0.0):
    images = fn.resize(fn.decoders.image(fn.readers.file(file_root=root)[0]), size=size)
    return fn.python_function(images, function=lambda image: time.sleep(pause) or image)

ready = train("2024", batch_size=2)

def by_path(root: pathlib.Path):
    return train(root.resolve(), batch_size=3)

def for_torch():
    from feedline.plugin.pytorch import FeedlineLoader
    return FeedlineLoader(ready)

def as_in_dali():
    from feedline.plugin.pytorch import GenericIterator
    return GenericIterator([ready], ["image"])

@pipeline_def(batch_size=1)
def stream(count=3, again=False):
    def batches():
        for number in range(count):
            print("feeding")
            yield [number]
    return fn.external_source(batches if again else batches())

@pipeline_def(batch_size=1)
def fed():
    return fn.external_source(name="input")

def broken():
    return 1 / 0

def leaves():
    sys.exit(0)

if __name__ == "__main__":
    raise AssertionError("it would train")
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_photos(tmp_path / "2024", 5, 24, 24)
    Path("2024/odd.png").write_bytes(encode(picture(24, 24), "PNG"))
    Path("job.py").write_text(SCRIPT)
    Path("beside.py").write_text("SIZE = 8")
    yield
    for name in ("job", "beside", "train"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("target", "arguments", "shape"),
    [
        ("job.py:ready", [], (2, 8, 8, 3)),
        ("job:ready", ["batch_size=5"], (5, 8, 8, 3)),
        ("./job.py:train", ["root=2024", "size=(4, 6)", "batch_size=4", "cache=none"], (4, 4, 6, 3)),
        ("job:by_path", ["root=2024"], (3, 8, 8, 3)),
        ("job.py:by_path", ["root=2024", "batch_size=1"], (1, 8, 8, 3)),
        ("job.py:for_torch", [], (2, 8, 8, 3)),
        ("job.py:as_in_dali", [], (2, 8, 8, 3)),
    ],
)
def test_targets(target, arguments, shape):
    if target.endswith(("torch", "dali")):
        pytest.importorskip("torch")
    assert load_pipeline(target, arguments).run()[0].stack().shape == shape


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("job.py", "not of the form script.py:name"),
        ("absent.py:train", "no file absent.py"),
        ("absent:train", "No module named 'absent'"),
        ("job.py:trian", "It has train, ready, stream, fed."),
        ("job.py:SIZE", "gives a value of type int"),
        ("job.py:train -a batch_size=1", "needs --arg root=..."),
        ("job.py:train -a root=2024", "--arg batch_size=64"),
        ("job.py:train -a root=absent -a batch_size=1", "absent"),
        ("job.py:ready -a colour=1", "'colour' is not an argument of ready"),
        ("job.py:train -a rot=2024", "'rot' is not an argument of train"),
        ("job.py:ready -a cache=all", "`cache`"),
        ("job.py:ready -a 7", "NAME=VALUE"),
        ("job.py:broken", "return 1 / 0"),
        ("job.py:leaves", "exited while it was being loaded"),
        ("job.py:stream -a count=0", "empty"),
        ("job.py:stream -a count=None", "for number in range(count)"),
        ("job.py:fed", "input"),
        ("job.py:ready --seconds nan", "not a number of seconds"),
        ("job.py:ready --step -1", "--step"),
        ("job.py:ready --trace absent/trace.json", "No such file"),
    ],
)
def test_mistakes_get_a_message(line, message):
    result = feedline("profile", *line.split())
    assert result.exit_code != 0 and message in result.stderr and "target.py" not in result.stderr


def test_the_report(monkeypatch):
    monkeypatch.setattr(sys.modules["feedline.cli.profile"], "_SECONDS", 0.01)  # it must go on until there is a verdict
    result = feedline("profile", "job.py:train", "-a", "root=2024", "-a", "batch_size=3", "-a", "pause=0.05")
    assert result.exit_code == 0 and "loading ['job.py']" in result.stderr and "loading" not in result.stdout
    for pattern in (
        r"\d samples/s",
        r"\d\.\d\d  decoders.image → resize",
        r"%  operator  python_f",
        "Queue: ",
        r"odd\.png",
    ):
        assert re.search(pattern, result.stdout)
    assert re.match(r"fn.python_function at job.py:11 limits the run", result.stdout.splitlines()[-1])


def test_a_simulated_step():
    report = json.loads(feedline("profile", "job.py:ready", "--step", 0.3, "--batches", 8, "--json").stdout)
    assert (report["batches"], report["limit"]) == (8, "consumer") and report["seconds"] >= 8 * 0.3


@pytest.mark.parametrize(("again", "count"), [(False, 3), (True, 10)])
def test_a_source_that_ends(again, count):
    result = feedline("profile", "job.py:stream", "-a", f"again={again}", "--batches", 10, "--json")
    assert json.loads(result.stdout)["batches"] == count


def test_ctrl_c_still_reports(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", interrupt)
    result = feedline("profile", "job.py:stream", "--step", 1, "--trace", "trace.json")
    assert result.exit_code == 0 and result.stdout.startswith("1 batches") and "Too few" in result.stdout
    assert json.loads(Path("trace.json").read_text())["traceEvents"]


def test_names_cannot_move_the_cursor():
    Path("2024/odd.png").rename(name := os.fsdecode(b"2024/\x1b[2J\xff.png"))
    assert "\\x1b[2J\\udcff.png" in feedline("profile", "job.py:ready", "--batches", 3).stdout
    Path(name).write_bytes(b"")
    assert "\\x1b[2J\\udcff.png" in feedline("profile", "job.py:ready", "--batches", 3).stderr


def test_the_manuals_keys_exist():
    table = (REPOSITORY / "docs/profiling.md").read_text().partition("| Key")[2].partition("##")[0]
    keys = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`[^|]*)", table, re.MULTILINE)))
    assert keys and set(keys) <= set(json.loads(feedline("profile", "job.py:ready", "--batches", 1, "--json").stdout))

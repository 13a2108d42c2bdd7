"""The examples of docs/inspecting.md run, in order, and its tables are whole."""

import re
import shlex
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from PIL import Image

from docs.generate.catalogue import DOCS
from feedline.checking.report import Fault, Note
from feedline.cli import main
from tests.runtime.support import write_photos

PAGE = (DOCS / "inspecting.md").read_text()


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # as loading a script does; this way it is undone
    for name in ("cats", "dogs"):
        write_photos(tmp_path / "photos" / name, 2)
    names = {}
    for language, example in re.findall(r"```(python|sh)\n(.*?)```", PAGE, re.DOTALL):
        if language == "python":
            exec(compile(example, "inspecting.md", "exec"), names)
            Path("train.py").write_text(example.partition("\npipe =")[0])
            continue
        command, _, target = example.partition(">")
        if "preview" in command:
            Path("sheet.png").unlink()
        result = CliRunner().invoke(main, shlex.split(command)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if target:
            Path(target.strip()).write_text(result.stdout)
    with Image.open("sheet.png") as sheet:
        assert sheet.width == names["sheet"].width and np.asarray(sheet).std() > 20
    assert (names["bad_files"], names["counts"]) == ([], {"cats": 2, "dogs": 2})


def test_every_finding_is_listed():
    assert all(f"`{kind.name.lower()}`" in PAGE for kind in [*Fault, *Note])

"""Each command, as a process of its own, start-up included."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.growth import Subject, Work
from benchmarks.growth.measuring import ChildPeak
from tests.helpers import encode, picture
from tests.sources.writers import write

_SCRIPT = """
from feedline import fn, pipeline_def

@pipeline_def(batch_size=64, seed=0)
def pipeline():
    files, labels = fn.readers.file(file_root="set", random_shuffle=True)
    return fn.flip(fn.random_resized_crop(fn.decoders.image(files), size=64), p=0.5), labels
"""


def _run(arguments: list[str], folder: Path) -> ChildPeak:
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed:\n{(folder / 'log').read_text()}")
    return ChildPeak(1024 * usage.ru_maxrss)


def _command(line: str, files: int, size: int, folder: Path) -> tuple[Work, float]:
    """Each file differs in its last bytes, or `check` would report duplicates."""
    content = encode(picture(96, 128))
    for number in range(files):
        write(folder / f"set/{number % 4}/{number}.jpg", content, b"%d" % number)
    (folder / "train.py").write_text(_SCRIPT)
    return partial(_run, line.format(size).split(), folder), size


def _by_files(line: str, files: int, folder: Path) -> tuple[Work, float]:
    return _command(f"-m feedline {line}", files, files, folder)


_FILES, _ONCE = (100, 1000, 10_000), (1,)
SUBJECTS = [
    Subject("import feedline", "a run", _ONCE, partial(_command, "-c __import__('feedline')", 0)),
    Subject("feedline --help", "a run", _ONCE, partial(_command, "-m feedline --help", 0)),
    Subject("feedline demo, which runs for 2 s", "a run", _ONCE, partial(_command, "-m feedline demo", 0)),
    Subject("feedline bench: files", "a file", _FILES, partial(_by_files, "bench set --seconds 0.05 --size 64")),
    Subject("feedline index: files", "a file", _FILES, partial(_by_files, "index set --cache-dir cache")),
    Subject("feedline check: files", "a file", _FILES, partial(_by_files, "check set")),
    Subject("feedline profile: files", "a file", _FILES, partial(_by_files, "profile train.py:pipeline --seconds 0.1")),
    Subject("feedline preview: files", "a file", _FILES, partial(_by_files, "preview train.py:pipeline")),
    Subject(
        "feedline preview: samples",
        "a sample",
        (1, 6, 60),
        partial(_command, "-m feedline preview train.py:pipeline --samples {}", 100),
    ),
]

"""Where derived data lives: sets that are kept between runs, and large ones that are not."""

import contextlib
import hashlib
import inspect
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks.launch import REPOSITORY

STORE = REPOSITORY / ".bench-data"


def kept(name: str, sources: Sequence[Path], fill: Callable[[Path], None]) -> Path:
    """The folder that holds what `fill` makes of `sources`, filled on first use."""
    # Other sources, or an edit to the file that defines `fill`, must not find the old set.
    code = Path(inspect.getfile(fill)).read_bytes()
    finished = STORE / f"{name}-{hashlib.sha256(code + b''.join(map(bytes, sources))).hexdigest()[:8]}"
    if not finished.exists():
        unfinished = finished.with_suffix(".partial")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        fill(unfinished)
        unfinished.rename(finished)
    return finished


@contextlib.contextmanager
def temporary() -> Iterator[Path]:
    """Not in the system's temporary folder, which may be memory rather than a disk."""
    STORE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="temporary-", dir=STORE) as folder:
        yield Path(folder)

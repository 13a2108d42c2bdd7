"""A temporary folder that a machine's ranks find by name, and that goes when the last of them does."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path


class SharedFolder:
    """Each user holds a shared lock on it, which the system drops even after `kill -9`."""

    def __init__(self, name: str) -> None:
        parent = Path(tempfile.gettempdir(), f"feedline-{os.getuid()}")
        parent.mkdir(mode=0o700, exist_ok=True)
        status = parent.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{parent} is not this user's alone")
        self.path = parent / name
        with locked(parent, fcntl.LOCK_EX):
            self.path.mkdir(exist_ok=True)
            hold = os.open(self.path, os.O_RDONLY)
            fcntl.flock(hold, fcntl.LOCK_SH)
        self.leave = weakref.finalize(self, _leave, parent, hold)
        _sweep(parent)


@contextlib.contextmanager
def locked(folder: Path | str, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)


def _leave(parent: Path, hold: int) -> None:
    os.close(hold)
    _sweep(parent)


def _sweep(parent: Path) -> None:
    """Remove the folders that nobody holds. If a process is making one just now, it will sweep afterwards."""
    with contextlib.suppress(OSError), locked(parent, fcntl.LOCK_SH | fcntl.LOCK_NB):
        for folder in parent.iterdir():
            with contextlib.suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)

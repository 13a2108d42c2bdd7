"""A temporary folder that a machine's ranks find by name, and that goes when the last of them does."""

import contextlib
import fcntl
import logging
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
        parent = _own_folder(tempfile.gettempdir(), "feedline")
        self.path = parent / name
        with locked(parent, fcntl.LOCK_EX):
            self.path.mkdir(exist_ok=True)
            hold = os.open(self.path, os.O_RDONLY)
            fcntl.flock(hold, fcntl.LOCK_SH)
        self.leave = weakref.finalize(self, _leave, parent, hold)
        _sweep(parent)


def _own_folder(parent: str, stem: str) -> Path:
    folder = Path(parent, f"{stem}-{os.getuid()}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not this user's alone")
    return folder


def private_part(cache_dir: str | None) -> str | None:
    """For what came from a store, which the machine's other users may have no right to read."""
    try:
        return None if cache_dir is None else str(_own_folder(cache_dir, "remote"))
    except OSError as error:
        logging.getLogger("feedline").warning("Nothing from URLs is kept in `cache_dir`: %s", error)
        return None


@contextlib.contextmanager
def locked(folder: Path | str, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would leave it to any child that was forked meanwhile
        os.close(descriptor)


def in_turn(stem: str) -> contextlib.AbstractContextManager[None]:
    """For making a file that takes long, so that the processes that wait then find it made."""
    os.makedirs(stem + ".lock", exist_ok=True)
    return locked(stem + ".lock", fcntl.LOCK_EX)


def _leave(parent: Path, hold: int) -> None:
    os.close(hold)
    _sweep(parent)


def _sweep(parent: Path) -> None:
    """Remove the folders that nobody holds. If a process is making one just now, it will sweep afterwards."""
    with contextlib.suppress(OSError), locked(parent, fcntl.LOCK_SH | fcntl.LOCK_NB):
        for folder in parent.iterdir():
            with contextlib.suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)

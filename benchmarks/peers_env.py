"""The peers' own virtual environment, which keeps their dependencies out of Feedline's."""

import argparse
import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.launch import REPOSITORY

REQUIREMENTS = Path(__file__).with_name("peers.txt")


def add_option(parser: argparse.ArgumentParser) -> None:
    default = REPOSITORY / ".venv-peers"
    parser.add_argument("--peers-env", type=Path, default=default, metavar="DIR", help="made if missing")


def peers_python(folder: Path) -> Path:
    """The interpreter of the environment in `folder`, which is created if it is missing."""
    folder = folder.absolute()
    python = folder / "bin" / "python"
    unfinished = folder / "install-unfinished"  # Lets the next run resume an interrupted install.
    if unfinished.exists() or not python.exists():
        print(f"Installing the peers (several GB) in {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        venv.create(folder, symlinks=True, with_pip=True)
        install = [python, "-m", "pip", "install", "--disable-pip-version-check", "-r", REQUIREMENTS]
        subprocess.run(install, stdout=sys.stderr, check=True)
        unfinished.unlink()
    return python

"""The peers' own virtual environment, which keeps their dependencies out of Feedline's."""

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("peers.txt")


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

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real public files."""
    if "FEEDLINE_TEST_DATA" not in os.environ:
        pytest.skip("FEEDLINE_TEST_DATA is not set")
    return Path(os.environ["FEEDLINE_TEST_DATA"])


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for name in list(os.environ):
        if name in ("RANK", "WORLD_SIZE", "TF_CONFIG") or name.startswith(
            ("LOCAL_RANK", "LOCAL_WORLD", "SLURM_", "OMPI_")
        ):
            monkeypatch.delenv(name)

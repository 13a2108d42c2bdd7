"""Run one measurement in a fresh process."""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

REPOSITORY = Path(__file__).resolve().parent.parent
LIMIT_SECONDS = 600  # Enough for imports, compilation and warm-up.
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    # Each loader has its own pool; a second one inside a maths library would only fight it for the cores.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # No cloud metadata look-ups.
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
}


class ProcessError(Exception):
    """A measurement crashed, hung or gave the wrong output."""


def pin_to_cores(count: int) -> None:
    """Confine this process to `count` cores. Every contender inherits the same ones."""
    cores = sorted(os.sched_getaffinity(0))
    if count > len(cores):
        raise ValueError(f"{count} threads need {count} cores, and only {len(cores)} are available")
    os.sched_setaffinity(0, cores[:count])


def call(
    function: Callable[..., Result],
    *arguments: Any,
    python: Path = Path(sys.executable),
    cores: int | None = None,
    environment: Mapping[str, str] | None = None,
    timeout: float = LIMIT_SECONDS,
) -> Result:
    """`function(*arguments)`, in a process of its own. `python` must be able to import the function's module."""
    with tempfile.TemporaryDirectory() as scratch:
        request, result = Path(scratch, "request"), Path(scratch, "result")
        request.write_bytes(pickle.dumps((function, arguments)))
        try:
            process = subprocess.run(
                [python, "-m", "benchmarks.call", request, result],
                cwd=REPOSITORY,
                env={**os.environ, **ENVIRONMENT, **(environment or {})},
                preexec_fn=functools.partial(pin_to_cores, cores) if cores else None,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=timeout,
                check=False,
            )
        except subprocess.TimeoutExpired as hang:
            raise ProcessError(f"no result after {hang.timeout:.0f} s") from None
        if process.returncode:
            raise ProcessError(f"exit status {process.returncode}\n{process.stderr.strip()}")
        return pickle.loads(result.read_bytes())

"""Run one measurement in a fresh process."""

import json
import os
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.contenders import Contender
from benchmarks.job import Job

REPOSITORY = Path(__file__).resolve().parent.parent
START_UP_LIMIT_SECONDS = 600  # Imports, compilation and warm-up.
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


class ContenderError(Exception):
    """A contender crashed, hung or gave the wrong output."""


def pin_to_cores(count: int) -> None:
    """Confine this process to `count` cores. Every contender inherits the same ones."""
    cores = sorted(os.sched_getaffinity(0))
    if count > len(cores):
        raise ValueError(f"{count} threads need {count} cores, and only {len(cores)} are available")
    os.sched_setaffinity(0, cores[:count])


def images_per_second(python: Path, contender: Contender, job: Job, seconds: float) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        request, result = Path(scratch, "request.json"), Path(scratch, "result.json")
        request.write_text(json.dumps({"contender": asdict(contender), "job": asdict(job), "seconds": seconds}))
        try:
            process = subprocess.run(
                [python, "-m", "benchmarks.measure", request, result],
                cwd=REPOSITORY,
                env=os.environ | ENVIRONMENT,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=START_UP_LIMIT_SECONDS + seconds,
                check=False,
            )
        except subprocess.TimeoutExpired as hang:
            raise ContenderError(f"no result after {hang.timeout:.0f} s") from None
        if process.returncode:
            raise ContenderError(f"exit status {process.returncode}\n{process.stderr.strip()}")
        return json.loads(result.read_text())

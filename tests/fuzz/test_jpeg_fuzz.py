import ast
import os
import subprocess
import sys


def test_mutated_jpegs_stay_in_bounds_and_match_pillow(pytestconfig):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(pytestconfig.cache.mkdir("guarded-kernels"))}
    command = [sys.executable, "-m", "tests.fuzz.jpeg", "15000"]
    run = subprocess.run(
        command, cwd=pytestconfig.rootpath, env=environment, capture_output=True, text=True, timeout=900
    )
    assert run.returncode == 0, run.stderr[-3000:]
    outcomes = ast.literal_eval(run.stdout)
    assert min(outcomes[name] for name in ("decoded", "damaged", "declined", "seek point hits")) > 100

import ast
import subprocess
import sys


def test_mutated_input_gives_the_right_result_or_an_error_that_names_it(pytestconfig):
    command = [sys.executable, "-m", "tests.fuzz", "--cases", "60"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr[-5000:]
    outcomes = {
        name: ast.literal_eval(text) for name, text in (line.split(": ", 1) for line in run.stdout.splitlines())
    }
    assert outcomes
    for name, counts in outcomes.items():  # or the changes are too crude to get past the first check
        assert counts.keys() - {"refused"}, name

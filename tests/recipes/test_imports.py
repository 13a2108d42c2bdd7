import re
import tomllib
from pathlib import Path

from tests.helpers import run_script

FRAMEWORKS = {"jax", "keras", "lightning", "tensorflow", "torch", "torchvision"}


def test_the_core_install_requires_no_framework():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    required = {re.match(r"\w+", line)[0] for line in project["dependencies"]}
    assert "numba" in required and not required & FRAMEWORKS


def test_the_recipes_import_no_framework():
    imported = set(run_script("import sys, feedline.recipes; print(*sys.modules)").stdout.split())
    assert "feedline.recipes.tf" in imported and not imported & FRAMEWORKS

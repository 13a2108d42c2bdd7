"""Every kernel that the other tests have launched compiles for real GPUs. These tests run last."""

import ast
from pathlib import Path

import numba
import numpy as np
import pytest

pytest.importorskip("numba_cuda")
pytest_plugins = ["tests.gpu.ptx_last"]

import feedline.backends.cuda
from tests.gpu import ptx
from tests.gpu.host_device import LAUNCHED, HostDevice

PACKAGE = feedline.backends.cuda


def written_bodies():
    """The names of functions that are passed to `launch`, or that take a thread's place and that nothing calls."""
    folder = Path(PACKAGE.__file__).parent
    trees = {
        ".".join((PACKAGE.__name__, *path.relative_to(folder).with_suffix("").parts)): ast.parse(path.read_text())
        for path in folder.rglob("*.py")
        if path.name != "driver.py"
    }
    calls = [node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    called = {ast.unparse(call.func) for call in calls}
    passed = {ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func).endswith(".launch")}
    return {
        f"{module}.{node.name}"
        for module, tree in trees.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
        and node.name not in called
        and (node.name in passed or [each.arg for each in node.args.args[:2]] == ["sample", "item"])
    }


def scale(sample, item, values):
    values[item] *= 0.3


def shuffle(sample, item, values):
    kept = numba.cuda.local.array(64, np.float32)
    for place in range(len(values)):
        kept[place] = values[place]
    values[item] = kept[sample]


def test_the_check_notices_float64_and_local_memory():
    types = numba.typeof((np.zeros(1, np.float32),))
    with pytest.raises(AssertionError, match=r"mul\.f64"):
        ptx.check(scale, types)
    with pytest.raises(AssertionError, match=r"\.local"):
        ptx.check(shuffle, types)


def test_every_body_was_launched(device, request):
    collected = {item.path for item in request.session.items}
    if request.config.option.keyword or not collected >= set(Path(__file__).parent.glob("test_*.py")):
        pytest.skip("it needs the whole of this folder")
    if not isinstance(device, HostDevice):
        pytest.skip("a real GPU keeps no list of launches")
    written = written_bodies()
    assert len(written) > 10
    assert not written - {f"{body.__module__}.{body.__name__}" for body, _ in LAUNCHED}


def test_every_launched_kernel_compiles_without_float64_or_local_memory():
    ours = [(body, types) for body, types in LAUNCHED if body.__module__.startswith(PACKAGE.__name__)]
    if not ours:
        pytest.skip("no test has launched a kernel on the stand-in")
    failures = []
    for body, types in ours:
        try:
            ptx.check(body, types)
        except Exception as error:
            failures.append(f"{body.__name__}{types}: {error}")
    assert not failures, f"{len(failures)} of {len(ours)} kernels:\n" + "\n\n".join(failures)

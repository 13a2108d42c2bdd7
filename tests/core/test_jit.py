import os
import sys

import pytest

from feedline.core.jit import COMMON_CPU, _runnable_cpus
from tests.helpers import run_script
from tests.runtime.support import public_folder

KERNEL = """
from feedline.core.jit import kernel

@kernel
def add_constant(value):
    return value + 0x12345678
"""
RUN = "import small; print(hex(small.add_constant(0)))"


@pytest.fixture
def run(tmp_path):
    """Returns the kernel's answer, and whether it was announced as compiled."""
    (tmp_path / "small.py").write_text(KERNEL)

    def run(**variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        result = run_script(RUN, cwd=tmp_path, env=environment)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip(), "compiling" in result.stderr

    return run


def test_a_kernel_is_compiled_again_only_after_damage_or_an_edit(run, tmp_path):
    assert run() == ("0x12345678", True)
    (code,), (index,) = (list(tmp_path.rglob(pattern)) for pattern in ("small*.nbc", "small*.nbi"))
    code.write_bytes(code.read_bytes().replace(b"\x78\x56\x34\x12", b"\x79\x56\x34\x12").replace(b"add_c", b"add_d"))
    assert run() == ("0x12345678", True)
    index.write_bytes(index.read_bytes()[:40])
    assert run() == ("0x12345678", True)
    assert run() == ("0x12345678", False)
    (tmp_path / "small.py").write_text(KERNEL.replace("0x12345678", "0x1"))
    assert run() == ("0x1", True)


def test_no_writable_folder_is_needed(run, tmp_path):
    (tmp_path / "__pycache__").touch()
    impossible = str(tmp_path / "small.py" / "folder")
    assert run(NUMBA_CACHE_DIR=impossible, XDG_CACHE_HOME=impossible, HOME=impossible)[0] == "0x12345678"
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_folder_that_is_read_only_is_still_read():
    """As in a container that runs as another user, who may have named a folder of their own."""
    script = f"""
        import feedline.core.jit, numba.core.registry, tests.runtime.support as support
        numba.core.registry.cpu_target.target_context.refresh()  # the interpreter's own files may be closed to others
        with support.bound_by_permissions():
            {RUN}
    """
    with public_folder() as folder, public_folder() as own:
        (folder / "small.py").write_text(KERNEL)
        environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        assert "compiling" in run_script(RUN, cwd=folder, env=environment).stderr
        (folder / "__pycache__").chmod(0o555)
        own.chmod(0o777)
        environment |= {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path]), "NUMBA_CACHE_DIR": str(own)}
        result = run_script(script, env=environment)
        assert (result.stdout.strip(), result.stderr) == ("0x12345678", "")


@pytest.mark.skipif(len(_runnable_cpus()) < 2, reason="needs an x86-64 CPU with AVX2 that has not been named")
def test_code_for_the_common_cpu_serves_only_those_that_can_run_it(run):
    common = {"NUMBA_CPU_NAME": COMMON_CPU.name, "NUMBA_CPU_FEATURES": COMMON_CPU.features}
    assert run(**common) == ("0x12345678", True)
    assert run() == ("0x12345678", False)
    assert run(NUMBA_ENABLE_AVX="0") == ("0x12345678", True)


@pytest.mark.parametrize("room", [0, 2000])
def test_a_full_disk_costs_only_a_compilation(run, tmp_path, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))\n"
    (tmp_path / "small.py").write_text(limit + KERNEL)
    assert [run(), run()] == [("0x12345678", True)] * 2
    assert not list(tmp_path.rglob("*.tmp*"))

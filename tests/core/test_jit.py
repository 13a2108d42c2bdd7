import os

import pytest

from tests.helpers import run_script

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


@pytest.mark.parametrize("room", [0, 2000])
def test_a_full_disk_costs_only_a_compilation(run, tmp_path, room):
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))\n"
    (tmp_path / "small.py").write_text(limit + KERNEL)
    assert [run(), run()] == [("0x12345678", True)] * 2
    assert not list(tmp_path.rglob("*.tmp*"))

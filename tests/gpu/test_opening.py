import functools

import pytest

from feedline import PipelineError
from feedline.backends.cuda import opening
from tests.gpu.lazy_driver import LazyDriver
from tests.helpers import run_script


@pytest.fixture
def driver(monkeypatch):
    """The real module, in a process that has opened no GPU yet."""
    pytest.importorskip("numba_cuda")
    from feedline.backends.cuda import driver

    monkeypatch.setattr(opening, "_driver", functools.cache(opening._driver.__wrapped__))
    return driver


def test_without_the_extra():
    result = run_script(
        """
        import sys
        import feedline
        from feedline.backends.cuda.opening import open_device

        assert "cuda.bindings" not in sys.modules and "numba.cuda" not in sys.modules
        sys.modules["cuda"] = None
        open_device(0)
        """
    )
    assert "PipelineError: The GPU back end is not installed" in result.stderr and "'feedline[cuda]'" in result.stderr


@pytest.mark.parametrize(
    ("status", "message"),
    [
        ("NO_DEVICE", "finds no GPU. CUDA_VISIBLE_DEVICES is ''"),
        ("NOT_INITIALIZED", "forked"),
        ("SYSTEM_DRIVER_MISMATCH", "no working NVIDIA driver(.|\n)*CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ],
)
def test_a_driver_that_does_not_start(driver, monkeypatch, status, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(driver.cu, "cuInit", lambda _: (getattr(driver.cu.CUresult, f"CUDA_ERROR_{status}"),))
    with pytest.raises(PipelineError, match=message):
        opening.open_device(0)


def test_a_gpu_that_is_not_there_and_a_fork(driver, monkeypatch):
    monkeypatch.setattr(driver, "device_count", lambda: 2)
    monkeypatch.setattr(driver, "Driver", lambda _: LazyDriver())
    with pytest.raises(PipelineError, match="no GPU 2: this process sees 2"):
        opening.open_device(2)
    assert opening.open_device(1).driver is opening.open_device(1).driver
    monkeypatch.setattr("os.getpid", lambda: -1)
    with pytest.raises(PipelineError, match="spawn"):
        opening.open_device(1)

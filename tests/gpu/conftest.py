import functools

import pytest

from feedline import PipelineError
from feedline.backends.cuda import opening
from tests.gpu.host_device import HostDevice


@functools.cache
def has_gpu():
    try:
        opening.open_device(0).close()
    except PipelineError:
        return False
    return True


@pytest.fixture
def device(monkeypatch):
    """The real one if there is one. Otherwise the stand-in, which pipelines with `device_id=0` then use too."""
    monkeypatch.delenv("FEEDLINE_FORCE_CPU", raising=False)
    if not has_gpu():
        monkeypatch.setattr(opening, "open_device", lambda _: HostDevice())
    opened = opening.open_device(0)
    yield opened
    opened.close()

"""Compile a body with the real launch wrapper, without a driver, and look for what would make it slow."""

import re
from types import SimpleNamespace
from unittest import mock

import numba
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda

from feedline.backends.cuda.driver import kernel_of

CAPABILITIES = ((8, 0), (9, 0))


def compile_ptx(body, argument_types, capabilities=CAPABILITIES):
    """The PTX for each capability. `argument_types` is a tuple's Numba type, as in `host_device.LAUNCHED`."""
    device = SimpleNamespace(compute_capability=capabilities[0])
    signature = (numba.int64, numba.int64, argument_types)
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=device):
        return [cuda.compile_ptx(kernel_of(body).py_func, signature, cc=cc)[0] for cc in capabilities]


def assembler_report(ptx):
    """Registers are spilt only when the PTX becomes machine code."""
    options = LinkerOptions(
        arch=re.search(r"\.target (sm_\d+)", ptx)[1], verbose=True, ptxas_options="-v", no_cache=True
    )
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    linker.link("cubin")
    return linker.get_info_log()


def faults(ptx):
    """The lines, of it or of the assembler's report, that show float64 or local memory."""
    report = assembler_report(ptx)
    assert "bytes spill stores" in report, report
    wrong = r"\.f64\b|\.local\b|[1-9]\d* bytes (spill|stack frame)"
    return [line.strip() for line in (ptx + report).splitlines() if re.search(wrong, line)]


def check(body, argument_types):
    for ptx in compile_ptx(body, argument_types):
        found = faults(ptx)
        assert not found, f"{body.__module__}.{body.__name__} has float64 or local memory:\n" + "\n".join(found[:8])

"""The time, for kernels. Bounds: the C library writes one `timespec`, of two int64, to the stack."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.core.memory import call

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _nanoseconds(context: Any, builder: Any, *_: Any) -> Any:
    timespec = cgutils.alloca_once(builder, ir.ArrayType(_I64, 2))
    call(builder, "clock_gettime", _I32, _I32(time.CLOCK_MONOTONIC), builder.ptrtoint(timespec, _I64))
    whole, part = cgutils.unpack_tuple(builder, builder.load(timespec), 2)
    return builder.add(builder.mul(whole, _I64(1_000_000_000)), part)


nanoseconds = intrinsic(lambda _: (types.int64(), _nanoseconds))

"""Raw memory for kernels. An address is a plain int64, and every integer is loaded as one.

Nothing here checks bounds: each module that imports this one states the invariant that keeps it inside its buffers.
"""

import ctypes
import hashlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Record = Any
"""One row of a structured array, which kernels read and write in place."""

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_word_at = ctypes.c_size_t.from_address


def address_of(array: np.ndarray) -> int:
    """`array.ctypes.data`, in a fraction of its time. NumPy's C API puts the pointer right after the object's head."""
    assert isinstance(array, np.ndarray)
    return _word_at(id(array) + object.__basicsize__).value


def record_type(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def offset_of(dtype: np.dtype, field: str) -> int:
    assert dtype.fields is not None
    return dtype.fields[field][1]


def pointer(builder: Any, address: Any, target: Any = _I8) -> Any:
    return builder.inttoptr(address, target.as_pointer())


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call that is linked by name, which Numba can cache."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def loader(stored: Any, returned: Any = None) -> Callable[[int], Any]:
    @intrinsic
    def load(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = builder.load(pointer(builder, arguments[0], context.get_value_type(stored)), align=1)
            return context.cast(builder, value, stored, signature.return_type)

        return (returned or stored)(types.int64), emit

    return load


def _storer(stored: Any) -> Callable[[int, Any], None]:
    @intrinsic
    def store(_: Any, address: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            builder.store(arguments[1], pointer(builder, arguments[0], arguments[1].type), align=1)

        return types.void(types.int64, stored), emit

    return store


load_u8, load_i8, load_u16, load_i16, load_u32, load_i32, load_i64 = (
    loader(stored, types.int64)
    for stored in (types.uint8, types.int8, types.uint16, types.int16, types.uint32, types.int32, types.int64)
)
load_f32 = loader(types.float32)
store_8, store_16, store_32, store_64, store_f32 = (
    _storer(stored) for stored in (types.uint8, types.int16, types.int32, types.int64, types.float32)
)


def record_reader(dtype: np.dtype) -> Callable[..., Record]:
    """Make `at(address, index)`, which gives a row of the table of `dtype` that starts at `address`."""
    record = numba.from_dtype(dtype)

    @intrinsic
    def at(_: Any, address: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            start = builder.add(arguments[0], builder.mul(arguments[1], _I64(dtype.itemsize)))
            return builder.inttoptr(start, context.get_value_type(record))

        return record(types.int64, types.int64), emit

    return at


def table(values: np.ndarray) -> Callable[[], int]:
    """Make a function that gives the address of a read-only copy of `values` inside the compiled code."""
    name = "table_" + hashlib.sha256(values.tobytes()).hexdigest()[:16]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.insert_unique_const(builder.module, name, cgutils.make_bytearray(values.tobytes()))
        data.align = 64
        return builder.ptrtoint(data, _I64)

    return intrinsic(lambda _: (types.int64(), emit))


def _operation(build: Callable[..., Any], count: int, result: Any = types.int64) -> Callable[..., int]:
    """An intrinsic of `count` int64 arguments."""
    typed = (result(*[types.int64] * count), lambda context, builder, signature, arguments: build(builder, *arguments))
    typers = (
        lambda _: typed,
        lambda _, a: typed,
        lambda _, a, b: typed,
        lambda _, a, b, c: typed,
        lambda _, a, b, c, d: typed,
        lambda _, a, b, c, d, e: typed,
    )
    return intrinsic(typers[count])


def _copy(builder: Any, target: Any, source: Any, size: Any) -> None:
    cgutils.raw_memcpy(builder, pointer(builder, target), pointer(builder, source), size, 1)


def _clear(builder: Any, target: Any, size: Any) -> None:
    cgutils.memset(builder, pointer(builder, target), size, 0)


def _stack_bytes(builder: Any) -> Any:
    return builder.ptrtoint(cgutils.alloca_once(builder, ir.ArrayType(_I64, 32)), _I64)


def _align_stack(builder: Any) -> None:
    slot = cgutils.alloca_once(builder, _I64)
    slot.align = 64
    builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)


def prefetch_line(builder: Any, address: Any) -> None:
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer(builder, address), _I32(0), _I32(3), _I32(1))


def _fence(builder: Any) -> None:
    builder.fence("seq_cst")


def _call_procedure(builder: Any, address: Any, argument: Any) -> None:
    builder.call(pointer(builder, address, ir.FunctionType(ir.VoidType(), [_I64])), [argument])


def _call_kernel(builder: Any, address: Any, *arguments: Any) -> Any:
    # Numba's convention: places for the result and for an exception come first. Our kernels raise none.
    result, exception = cgutils.alloca_once(builder, _I64), cgutils.alloca_once(builder, _I8.as_pointer())
    signature = ir.FunctionType(_I32, [each.type for each in (result, exception, *arguments)])
    builder.call(pointer(builder, address, signature), [result, exception, *arguments])
    return builder.load(result)


call_procedure = _operation(_call_procedure, 2, types.void)
"""Of an address from `compile_function`."""
call_kernel = _operation(_call_kernel, 5)
"""Of an address from `entry_of`, with four arguments."""
copy_bytes = _operation(_copy, 3, types.void)
clear_bytes = _operation(_clear, 2, types.void)
stack_bytes = _operation(_stack_bytes, 0)
"""The address of 256 bytes that last until the calling function returns."""
align_stack = _operation(_align_stack, 0, types.void)
"""For a function that spills vectors: LLVM would let them straddle cache lines, which can double its time."""
prefetch = _operation(prefetch_line, 1, types.void)
"""Any address will do."""
fence = _operation(_fence, 0, types.void)
swap_bytes = _operation(lambda builder, value: builder.bswap(value), 1)
shift_right = _operation(lambda builder, value, count: builder.lshr(value, builder.and_(count, _I64(63))), 2)
"""Shift in zeros, whatever the sign."""
trailing_zeros = _operation(lambda builder, value: builder.cttz(value, ir.IntType(1)(0)), 1)
count_ones = _operation(lambda builder, value: builder.ctpop(value), 1)
fetch_add = _operation(lambda builder, at, n: builder.atomic_rmw("add", pointer(builder, at, _I64), n, "acq_rel"), 2)
"""Add to the int64 at an address, atomically, and return what it was."""


def crc32c_instruction(name: str) -> Callable[..., int]:
    """Make `f(crc, word)` of LLVM's intrinsic for it. Arm's keeps the CRC in 32 bits."""
    state = _I32 if "aarch64" in name else _I64
    return _operation(
        lambda builder, crc, word: builder.zext(call(builder, name, state, builder.trunc(crc, state), word), _I64), 2
    )


def _libc(name: str, result: Any, *parameters: Any) -> Callable[..., int]:
    def build(builder: Any, *arguments: Any) -> Any:
        narrowed = [builder.trunc(value, kind) for value, kind in zip(arguments, parameters, strict=True)]
        return builder.sext(call(builder, name, result, *narrowed), _I64)

    return _operation(build, len(parameters))


c_open = _libc("open", _I32, _I64, _I32)
c_openat = _libc("openat", _I32, _I32, _I64, _I32)
c_close = _libc("close", _I32, _I32)
c_lseek = _libc("lseek", _I64, _I32, _I64, _I32)
c_pread = _libc("pread", _I64, _I32, _I64, _I64, _I64)
c_pwrite = _libc("pwrite", _I64, _I32, _I64, _I64, _I64)
c_flock = _libc("flock", _I32, _I32, _I32)
c_memcmp = _libc("memcmp", _I32, _I64, _I64, _I64)

"""Between bytes in memory and vectors of eight int32, in the AVX2 instructions that LLVM does not find by itself.

These work on each half of a vector alone. Bounds: they touch exactly the block's bytes.
"""

from typing import Any

from llvmlite import ir

from feedline.backends.cpu.loop_maths import I8, I32, Maths
from feedline.core.memory import call

_BYTES, _SHORTS, _WORDS = ir.VectorType(I8, 32), ir.VectorType(ir.IntType(16), 16), ir.VectorType(I32, 8)
_ZERO = -1


def _picked(maths: Maths, values: Any, order: list[int]) -> Any:
    picked = call(maths.builder, "llvm.x86.avx2.pshuf.b", _BYTES, values, ir.Constant(_BYTES, order))
    return maths.builder.bitcast(picked, _WORDS)


def byte_of(maths: Maths, words: Any, byte: int) -> Any:
    order = [4 * (at // 4 % 4) + byte if at % 4 == 0 else _ZERO for at in range(32)]
    return _picked(maths, maths.builder.bitcast(words, _BYTES), order)


def load_three(maths: Maths, address: Any) -> list[Any]:
    """The channels of eight pixels."""
    builder = maths.builder
    starts = (builder.gep(builder.bitcast(address, I8.as_pointer()), [I32(offset)]) for offset in (0, 8))
    both = maths.join([builder.load(builder.bitcast(at, ir.VectorType(I8, 16).as_pointer()), align=1) for at in starts])
    places = [3 * (at // 4) - 8 * (at // 16) for at in range(32)]
    orders = ([_ZERO if at % 4 else place + channel for at, place in enumerate(places)] for channel in range(3))
    return [_picked(maths, both, order) for order in orders]


def _saturated(maths: Maths, vectors: list[Any]) -> Any:
    """Up to four vectors, as runs of four bytes: the front of each, and then the back of each."""
    padded = (vectors + vectors[-1:] * 3)[:4] if len(vectors) != 2 else vectors * 2
    shorts = [call(maths.builder, "llvm.x86.avx2.packssdw", _SHORTS, *padded[at : at + 2]) for at in (0, 2)]
    return call(maths.builder, "llvm.x86.avx2.packuswb", _BYTES, *shorts)


def packed(maths: Maths, whole: Any) -> Any:
    """Of 8, 16 or 32 lanes."""
    vectors = maths.eights(whole)
    words = maths.builder.bitcast(_saturated(maths, vectors), _WORDS)
    ordered = maths.shuffle(words, [at // 2 + 4 * (at % 2) for at in range(2 * len(vectors))])
    return maths.builder.bitcast(ordered, ir.VectorType(I8, maths.lanes))


def woven(maths: Maths, channels: list[Any]) -> Any:
    """Eight pixels of up to four channels."""
    count = len(channels)
    order = [4 * (at % count) + at // count if at < 4 * count else _ZERO for at in range(16)]
    words = _picked(maths, _saturated(maths, channels), order * 2)
    ordered = maths.shuffle(words, [half + at for half in (0, 4) for at in range(count)])
    return maths.builder.bitcast(ordered, ir.VectorType(I8, 8 * count))

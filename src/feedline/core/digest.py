"""A fast 64-bit digest of bytes, against accidents rather than attackers. Reads `[address, address + size)` only."""

from numba import types

from feedline.core.jit import inline, routine
from feedline.core.lanes import Lanes, constant, lane, load_u64x4, shuffler, splat_u64
from feedline.core.memory import load_i64, load_u8, shift_right

_GOLDEN = -0x61C8864680B583EB  # 2**64 / the golden ratio
_even_step, _odd_step = (
    constant(types.uint64, (pow(_GOLDEN, first + index, 1 << 64) for index in range(4))) for first in (2, 6)
)
_swap_neighbours = shuffler([1, 0, 3, 2])


@inline
def mix(value: int) -> int:
    """SplitMix64's finaliser: a bijection in which every bit depends on every other."""
    value = (value ^ shift_right(value, 30)) * -0x40A7B892E31B1A47
    value = (value ^ shift_right(value, 27)) * -0x6B2FB644ECCEEE15
    return value ^ shift_right(value, 31)


@inline
def _absorb(total: Lanes, words: Lanes, keys: Lanes) -> Lanes:
    # The words are added too, so that a factor of zero cannot hide its partner.
    keyed = words ^ keys
    return total + (keyed & 0xFFFFFFFF) * (keyed >> 32) + _swap_neighbours(words, words)


@routine
def digest(address: int, size: int, seed: int) -> int:
    end = address + size
    state = mix(seed + size * _GOLDEN)
    even_step, odd_step = _even_step(), _odd_step()
    even_keys, odd_keys, total = even_step + state, odd_step + state, splat_u64(0)
    while address + 64 <= end:
        total = _absorb(_absorb(total, load_u64x4(address), even_keys), load_u64x4(address + 32), odd_keys)
        even_keys, odd_keys = even_keys + even_step, odd_keys + odd_step  # so that moving a block changes the sum
        address += 64
    for index in range(4):
        state = mix(state ^ lane(total, index))
    while address + 8 <= end:
        state = mix(state ^ load_i64(address))
        address += 8
    tail = 0
    while address < end:
        tail = tail << 8 | load_u8(address)
        address += 1
    return mix(state ^ tail)

"""TFRecord's masked CRC-32C. Reads `[address, address + size)` only."""

import numpy as np

from feedline.core.jit import CPU_FEATURES, inline, routine
from feedline.core.memory import crc32c_instruction, load_i64, load_u8, load_u32, shift_right, table

_WORD = 0xFFFFFFFF
_INSTRUCTION = next(
    (
        name
        for feature, name in (("+crc32", "llvm.x86.sse42.crc32.64.64"), ("+crc", "llvm.aarch64.crc32cx"))
        if feature in CPU_FEATURES.split(",")
    ),
    None,
)


def _remainders() -> np.ndarray:
    """Row n is for a byte that n more follow."""
    rows = [np.arange(256, dtype=np.uint32)]
    for _ in range(64):
        rows.append(rows[-1] >> 1 ^ (rows[-1] & 1) * np.uint32(0x82F63B78))
    return np.array(rows[8::8])


_table = table(_remainders())


def _add_word_by_table(crc: int, word: int) -> int:
    word, crc = word ^ crc, 0
    for byte in range(8):
        crc ^= load_u32(_table() + 1024 * (7 - byte) + 4 * (shift_right(word, 8 * byte) & 255))
    return crc


_add_word = inline(_add_word_by_table) if _INSTRUCTION is None else crc32c_instruction(_INSTRUCTION)


@routine
def masked_crc(address: int, size: int) -> int:
    crc = _WORD
    for at in range(address, address + (size & -8), 8):
        crc = _add_word(crc, load_i64(at))
    for at in range(address + (size & -8), address + size):
        crc = load_u32(_table() + 4 * ((crc ^ load_u8(at)) & 255)) ^ crc >> 8
    crc ^= _WORD
    return (crc >> 15 | crc << 17) + 0xA282EAD8 & _WORD

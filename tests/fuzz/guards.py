"""Put a page that faults beside every region that a kernel reserves. Call `install` before any kernel compiles."""

import ctypes
import functools
import mmap
import sys

import numpy as np

from feedline.core import scratch
from feedline.core.jit import inline
from feedline.core.memory import address_of, load_i64
from feedline.core.scratch import SLACK, align

SLOT = 1 << 22
_ROOM, _SLOTS = SLOT - mmap.PAGESIZE, 32
_libc = ctypes.CDLL(None)


def forbid(memory, start):
    assert _libc.mprotect(ctypes.c_void_p(address_of(memory) + start), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0


def guarded(slots):
    """Noise in `slots` runs of memory, each between two such pages. The first starts one page in."""
    memory = np.frombuffer(mmap.mmap(-1, slots * SLOT + mmap.PAGESIZE), np.uint8)
    memory[:] = np.resize(np.random.default_rng(0).integers(0, 256, 4099, np.uint8), len(memory))
    for start in range(0, len(memory), SLOT):
        forbid(memory, start)
    return memory


def place(memory, contents, at_end):
    """The address of a copy that touches a guard."""
    start = SLOT - len(contents) if at_end else mmap.PAGESIZE
    memory[start : start + len(contents)] = np.frombuffer(contents, np.uint8)
    return address_of(memory) + start


@inline
def _reserve(arena, size):
    slot = arena.start + arena.used
    arena.used += SLOT if align(size) + 2 * SLACK <= _ROOM else _SLOTS * SLOT + 1
    at_end = load_i64(arena.kept + scratch.KEPT_BYTES - 8) != 0
    return slot + (_ROOM - SLACK - align(size) if at_end else SLACK)


def _grow(self):
    assert not hasattr(self, "_memory"), "a region is larger than a slot"
    self._memory = guarded(_SLOTS)
    self._arena["start"], self._arena["capacity"] = address_of(self._memory) + mmap.PAGESIZE, _SLOTS * SLOT
    _scratches.append(self)


_scratches = []


def lean(at_end):
    """Choose which guard the regions touch from now on."""
    for each in _scratches:
        ctypes.c_int64.from_address(int(each._arena["kept"][0]) + scratch.KEPT_BYTES - 8).value = at_end


def install():
    real = scratch.reserve
    scratch.Scratch.grow = _grow
    for name, module in list(sys.modules.items()):
        if name.startswith("feedline") and getattr(module, "reserve", None) is real:
            module.reserve = _reserve


def forget():
    _scratches.clear()


@functools.cache
def _slot(name):
    return guarded(1)


def beside_a_guard(contents, chance, name="input"):
    """As `place`, against either guard. The copy lasts until the next of the same name."""
    return place(_slot(name), contents, at_end=chance.random() < 0.8)

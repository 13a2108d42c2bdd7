import numpy as np

from feedline.core.digest import digest
from feedline.core.jit import kernel
from feedline.core.memory import address_of


@kernel
def _digest(address, size, seed):
    return digest(address, size, seed)


def digest_of(values, seed=0):
    return _digest(address_of(values), values.nbytes, seed)


def test_every_bit_counts():
    for original in (np.zeros(203, np.uint8), np.random.default_rng(0).integers(0, 256, 203, np.uint8)):
        flips = np.packbits(np.eye(8 * len(original), dtype=np.uint8), axis=1)
        assert len({digest_of(original), *(digest_of(original ^ flip) for flip in flips)}) == len(flips) + 1


def test_length_seed_and_order_count():
    blocks = np.random.default_rng(0).integers(0, 256, (12, 32), np.uint8)
    digests = [digest_of(np.zeros(size, np.uint8), seed) for size in range(200) for seed in (0, 1)]
    digests += [digest_of(np.roll(blocks, shift, axis=0)) for shift in range(12)]
    assert len(set(digests)) == len(digests)

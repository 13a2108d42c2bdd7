import numpy as np
import pytest

from feedline.core.jit import brief_kernel
from feedline.core.random import Draws, philox, stream


@brief_kernel
def philox_of(c0, c1, c2, c3, k0, k1):
    return philox((c0, c1, c2, c3), (k0, k1))


@pytest.mark.parametrize(
    ("counter_and_key", "answer"),
    [  # Random123's known answers for Philox4x32-10
        ((0,) * 6, (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((0xFFFFFFFF,) * 6, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_philox_gives_the_published_answers(counter_and_key, answer):
    assert philox_of(*counter_and_key) == answer


def test_no_field_can_stand_in_for_another():
    positions = np.array([0, 1, 1 << 32])
    streams = [
        stream(seed, number, epoch) for seed in (0, 1, 1 << 32, 1 << 63) for number in (0, 1) for epoch in (0, 1)
    ]
    draws = np.array([Draws(source, positions).uniform(2) for source in streams])
    assert len(np.unique(draws)) == draws.size


def test_a_draw_does_not_depend_on_its_neighbours_or_on_how_it_is_asked_for():
    together = Draws(stream(5, 1, 2), np.arange(10)).uniform(3)
    alone = Draws(stream(5, 1, 2), np.array([7]))
    assert [alone.uniform()[0] for _ in range(3)] == together[7].tolist()


def test_distributions():
    draws = Draws(stream(0, 0, 0), np.arange(100_000))
    uniform, normal = draws.uniform(), draws.normal()
    assert uniform.min() >= 0 and uniform.max() < 1
    assert np.histogram(uniform, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    assert [normal.mean(), normal.std(), np.corrcoef(uniform, normal)[0, 1]] == pytest.approx([0, 1, 0], abs=0.015)

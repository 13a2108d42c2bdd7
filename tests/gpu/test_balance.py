import itertools

import numpy as np
import pytest

from feedline.backends.cuda.balance import Balance, Timing
from tests.gpu.decoders import caches_of, check, windows_of
from tests.helpers import encode, picture

PIXELS = np.random.default_rng(0).integers(10_000, 200_000, 256)
ALL = np.ones(256, bool)


def simulate(balance, batches, staging, host, device, is_eligible=ALL, latency=0.0):
    """Costs are seconds for each pixel. Returns the device's share of each batch."""
    shares = []
    for _ in range(batches):
        theirs = int(PIXELS[balance.choose(PIXELS, is_eligible)].sum())
        ours = int(PIXELS.sum()) - theirs
        waiting = max(latency + device * theirs - host * ours, 0)
        balance.record(Timing(theirs, ours, staging * theirs, host * ours, waiting))
        shares.append(theirs / PIXELS.sum())
    return np.array(shares)


def pace(share, staging, host, device):
    return np.maximum(staging * share + host * (1 - share), device * share)


@pytest.mark.parametrize("costs", [(1, 10, 0.5), (1, 10, 3), (1, 10, 10), (1, 10, 100), (6, 10, 8), (0.3, 10, 20)])
def test_it_settles_near_the_best_share(costs):
    shares = simulate(Balance(), 60, *costs)[12:]
    assert pace(shares, *costs).mean() < 1.1 * pace(np.linspace(0, 1, 1001), *costs).min()


def test_it_follows_a_device_that_gets_busy_and_then_free():
    balance = Balance()
    assert np.median(simulate(balance, 20, 1, 10, 0.5)) == 1
    assert simulate(balance, 10, 1, 10, 31)[-1] == pytest.approx(0.25, abs=0.01)
    assert np.median(simulate(balance, 30, 1, 10, 0.5)[-10:]) == 1


def test_a_first_batch_that_compiled_is_forgotten():
    for costs in ((1, 1e5, 11), (1e5, 10, 11), (1, 10, 1e5)):
        balance = Balance()
        simulate(balance, 1, *costs)
        assert simulate(balance, 40, 1, 10, 11)[-1] == pytest.approx(0.5, abs=0.01)


def test_a_launchs_fixed_cost_does_not_starve_the_device():
    assert simulate(Balance(), 40, 1, 10, 0.5, latency=2 * PIXELS.sum())[-1] > 0.8


def test_other_formats_count_as_the_hosts_share():
    balance, is_eligible = Balance(), np.arange(256) % 4 > 0
    assert simulate(balance, 10, 1, 10, 11, is_eligible)[-1] == pytest.approx(0.5, abs=0.01)
    assert is_eligible[balance.choose(PIXELS, is_eligible)].all()


def test_a_clock_that_stands_still_leaves_all_to_the_device():
    assert simulate(Balance(), 5, 0, 0, 0)[-1] == 1


def test_the_share_follows_the_clock_and_changes_no_pixel(device):
    contents, random = [encode(picture(40, 50, seed)) for seed in range(32)], np.random.default_rng(0)
    counts = {}
    for waiting in (0.01, 1, 100):
        readings = itertools.cycle([0, 1, 1.1, 1.1 + waiting])  # before staging, the host's work and the wait; after
        balance = Balance(readings.__next__)
        for _ in range(6):
            counts[waiting] = len(check(device, contents, windows_of(contents, random), caches_of(), balance))
    assert 32 == counts[0.01] > counts[1] > counts[100] == 1

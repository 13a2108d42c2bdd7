"""The verdict as a function of numbers."""

import random

import pytest

from feedline.runtime.options import Options
from feedline.runtime.verdict import Cost, Run, judge


def cost(kind, seconds, *traits, name=None):
    name = name or {"storage": "readers.file", "decoding": "decoders.image", "operator": "blur"}[kind]
    return Cost(kind, name, f"{name}.py:7", seconds, frozenset(traits))


def verdict(*costs, options=None, **numbers):
    """Of ten seconds on two threads, by default with a consumer that only waits."""
    numbers = {"threads": 2, "cores": 2, "seconds": 10.0, "waiting": 9.0, "sources": "feed.py:3"} | numbers
    return judge(Run(Options(8, **options or {}), costs=costs, **numbers))


@pytest.mark.parametrize("kind", ["storage", "decoding", "operator"])
def test_the_largest_cost_is_named_with_its_line_and_share(kind):
    costs = [cost(each, 16 if each == kind else 2) for each in ("storage", "decoding", "operator")]
    limit, text = verdict(*costs)
    assert limit == kind and f"at {cost(kind, 0).where}" in text and "80% of the workers'" in text and "90%" in text


def test_decoders_add_up_but_operators_do_not():
    first, second = cost("decoding", 5, name="a"), cost("decoding", 6, name="b")
    assert verdict(first, second, cost("operator", 9)).text.startswith("Decoding (fn.b at b.py:7)")
    assert verdict(cost("operator", 5, name="a"), cost("operator", 6), cost("decoding", 9)).limit == "decoding"


@pytest.mark.parametrize(
    ("work", "numbers", "limit", "words"),
    [
        (19, {"waiting": 0.9}, "consumer", "only 9%"),
        (19, {"waiting": 1.1}, "decoding", "waits 11%"),
        (2, {"waiting": 0.2, "feeding": 9}, "operator", "fn.external_source at feed.py:3"),
        (12, {"waiting": 0, "feeding": 2}, "operator", "takes 20%"),  # it adds to the step, which hides the workers
        (19, {"waiting": 3, "feeding": 6}, "decoding", "waits 90%"),  # a quicker source would only wait longer
        (1, {"waiting": 0.5, "ordering": 8}, "overhead", "batch_size"),
        (0, {}, "overhead", "batch_size"),
    ],
)
def test_the_consumers_thread(work, numbers, limit, words):
    found = verdict(cost("decoding", work), **numbers)
    assert found.limit == limit and words in found.text


DECODING, DISK = cost("decoding", 19, "can_draft", "cached"), cost("storage", 19, "cached")
STORE, BLUR = cost("storage", 19, "cached", "remote"), cost("operator", 19)


@pytest.mark.parametrize(
    ("largest", "circumstances", "advised", "not_advised"),
    [
        (DISK, {}, 'cache="encoded"', "num_threads"),
        (DISK, {"options": {"cache": "encoded"}}, "cache_bytes", 'cache="'),
        (cost("storage", 19), {}, "a reader", 'cache="'),
        (STORE, {"options": {"prefetch_queue_depth": 5}}, "prefetch_queue_depth above 5", "faster disk"),
        (STORE, {}, "remote_cache_bytes", 'cache="'),
        (STORE, {"options": {"cache": "none"}}, 'cache="index"', "remote_cache_bytes"),
        (DECODING, {}, "draft=True", "baseline"),
        (cost("decoding", 19, "cached"), {}, 'cache="decoded"', "draft"),
        (cost("decoding", 19), {}, "more cores", "cache"),
        (DECODING, {"slow_decoding": 15}, "baseline JPEG", "draft"),
        (DECODING, {"options": {"cache": "decoded"}}, "cache_bytes", 'cache="'),
        (BLUR, {"cores": 8}, "num_threads=8", "ray"),
        (BLUR, {}, "plugin.ray", "num_threads"),
        (BLUR, {"is_on_ray": True, "cores": 8}, "num_workers", "num_threads"),
        (BLUR, {"threads": 16, "cores": 32}, "often idle", "num_threads"),
        (BLUR, {"options": {"fuse": False}}, "fuse=True", "resizing"),
        (BLUR, {"options": {"prefetch_queue_depth": 0}}, "prefetch_queue_depth=2", "above"),
        (cost("operator", 19, "on_gpu"), {}, "more cores", "ray"),
        (cost("operator", 19, "precedes_resize"), {}, "resizing before", "GIL"),
        (cost("operator", 19, "python"), {}, "feedline.custom", "more cores"),
        (cost("operator", 19, "dataset"), {}, "encoded bytes", "more cores"),
    ],
)
def test_advice_fits_the_options(largest, circumstances, advised, not_advised):
    advice = verdict(largest, **circumstances).text.partition(" Try ")[2]
    assert advised in advice and not_advised not in advice


def test_any_run_gets_one_line_whatever_its_length_and_order():
    for seed in range(300):
        draws = random.Random(seed)
        costs = [cost(draws.choice(["storage", "decoding", "operator"]), draws.random(), name=n) for n in "abcd"]
        times = {name: draws.random() ** 3 / 3 for name in ("waiting", "feeding", "ordering")} | {"seconds": 1.0}
        found = verdict(*costs, **times)
        longer = [each._replace(seconds=each.seconds * 64) for each in reversed(costs)]
        assert found == verdict(*longer, **{name: seconds * 64 for name, seconds in times.items()})
        assert "\n" not in found.text and "try " in found.text.lower() and "Try ." not in found.text

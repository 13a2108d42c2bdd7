"""Random chains of operators, against the same steps in NumPy and Pillow."""

import numpy as np
import pytest

from feedline import fn, types
from tests.fn import references as ref
from tests.fn.checkers import assert_same, first_batch, given
from tests.helpers import encode, picture, pillow_rgb, run_on_files, write_files


def flip(random, _):
    y, x = random.choice([1, -1], 2).tolist()
    return lambda node: fn.flip(node, vertical=y < 0, horizontal=x < 0), lambda image: image[::y, ::x]


def inner_window(random, size):
    (top, bottom), (left, right) = (sorted(random.choice(n + 1, 2, replace=False).tolist()) for n in size)
    bounds = {"start": [left, top], "end": [right, bottom]}
    return lambda node: fn.slice(node, **bounds), lambda image: image[top:bottom, left:right]


def filled_window(random, size):
    top, left = (int(random.integers(-12, n + 2)) for n in size)
    height, width = random.integers(1, 60, 2).tolist()
    fill = random.integers(0, 256, random.choice([1, 3])).tolist()
    return (
        lambda node: fn.slice(node, [left, top], [width, height], out_of_bounds_policy="pad", fill_values=fill),
        lambda image: ref.windowed(image, top, left, height, width, fill),
    )


def resize(kind):
    def step(random, _):
        size = random.integers(1, 70, 2).tolist()
        return lambda node: fn.resize(node, size=size, interp_type=kind), lambda image: ref.resized(image, *size, kind)

    return step


def tone(random, _):
    """Quarters, which float32 computes exactly."""
    gain, bias = (np.float32(random.choice(values, 3)) for values in ([0.5, 1], [-90, 20.25, 200]))
    return lambda node: fn.normalize(node, mean=-bias, stddev=1 / gain), lambda image: (image + bias) * gain


def to_bytes(*_):
    return lambda node: fn.cast(node, dtype=types.UINT8), lambda image: np.rint(image).clip(0, 255).astype(np.uint8)


def turn_layout(*_):
    return lambda node: fn.transpose(node, perm=[node.spec.layout.index(axis) for axis in other_layout(node)]), np.copy


def other_layout(node):
    return "CHW" if node.spec.layout == "HWC" else "HWC"


EXACT = [flip, inner_window, filled_window, resize(types.INTERP_NN), tone, to_bytes, turn_layout]


def random_chain(seed, image):
    """Returns the graph, its result, and how far rounding may take them apart."""
    random = np.random.default_rng(seed)
    kinds = [EXACT[number] for number in random.integers(len(EXACT), size=random.integers(1, 8))]
    filters = seed % 2
    if filters:
        kinds.insert(random.integers(len(kinds)), resize(types.INTERP_LINEAR))
    steps = []
    for kind in kinds:
        step, model = kind(random, image.shape[:2])
        steps.append(step)
        image = model(image)

    def graph(node):
        for step in steps:
            node = step(node)
        return node

    return graph, image.transpose(2, 0, 1) if kinds.count(turn_layout) % 2 else image, 2 * filters


@pytest.mark.parametrize("fuse", [True, False])
def test_chains_on_arrays(fuse):
    for seed in range(250):
        image = picture(1 + seed % 53, 1 + seed * 7 % 67, seed)
        graph, expected, tolerance = random_chain(seed, image)
        assert_same(first_batch(graph(given([image], "HWC")), fuse=fuse), [expected], tolerance)


def test_chains_on_files(tmp_path):
    paths = write_files(tmp_path, [encode(picture(83, 117)), encode(picture(50, 41, channels=1))])
    for seed in range(120):
        path = paths[seed // 2 % 2]
        graph, expected, tolerance = random_chain(seed, pillow_rgb(path))
        made = run_on_files([path], lambda encoded, graph=graph: graph(fn.decoders.image(encoded)), num_threads=1)
        assert_same(made, [expected], tolerance)

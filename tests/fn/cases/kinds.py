"""What the shared checkers need to know of an operator."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.graph.node import OPERATORS
from tests.fn import references as ref
from tests.fn.checkers import first_batch, given

SIZES = [(1, 1), (1, 37), (41, 1), (2, 3), (17, 33), (64, 48), (75, 101), (333, 350), (9, 200)]
SEED = 5


class Sample(NamedTuple):
    """A case's graph gets one of nodes, and its reference gets one of values."""

    file: Any
    image: Any
    index: Any


class Case(NamedTuple):
    graph: Callable
    reference: Callable
    tolerance: float = 0


class Change(NamedTuple):
    """The case of an operator that changes images, and so takes `p`."""

    reference: Callable
    """From a batch of HWC images, and the arguments, to the values before they are rounded and saturated."""
    varying: dict = {}  # noqa: RUF012
    """Two values of each argument that may differ by sample."""
    constants: dict = {}  # noqa: RUF012
    tolerance: float = 1
    """In levels, of uint8. Wider types are held to `precision`."""
    precision: float = 0.05
    """In 255ths of white."""
    strays: float = 0
    """The share of values that may be further off, as they lie on an edge that rounding decides."""
    in_levels: tuple = ()
    """The arguments that are scaled to the type's white."""
    in_own_type: bool = False
    """Whether it has to be told the `dtype`, to keep it."""
    exact: dict = {}  # noqa: RUF012
    """Arguments without which the reference cannot know the result."""
    needs: tuple = ()
    """Of "uint8", "integers", "colour" and "one size". It refuses other images."""
    others: Callable = lambda images: ()
    """From the node of images to the further nodes that it takes."""
    required: tuple = ()
    """The arguments that have no default."""
    is_idle: bool = False
    """Whether its defaults change nothing, as DALI's do."""

    def arguments(self, white=255, which=0):
        chosen = {name: values[which] for name, values in self.varying.items()}
        return self.constants | chosen | {name: chosen[name] * white / 255 for name in self.in_levels}

    def apply(self, name, images, **arguments):
        arguments |= {"dtype": images.spec.dtype} if self.in_own_type else {}
        return OPERATORS[name](images, *self.others(images), seed=SEED, **arguments)

    def expected(self, images, **arguments):
        return [ref.stored(values, images[0].dtype) for values in self.reference(images, **arguments)]


def each(reference):
    """Of one image."""
    return lambda images, **arguments: [reference(image, **arguments) for image in images]


def drawing(reference):
    """Of one image, and of the function that gives its nth random number."""
    return lambda images, **arguments: [
        reference(image, functools.partial(ref.unit, SEED, place), **arguments) for place, image in enumerate(images)
    ]


def probed(name, images, paint, **arguments):
    """What an operator makes of test cards of these images' sizes, which shows what it drew for each.

    `paint` takes columns, rows and the place in the batch. The topics' tests check how the draws are distributed.
    """
    cards = [
        np.dstack(np.broadcast_arrays(x, *paint(x, y, place))[1:]).astype(np.float32)
        for place, (x, y) in enumerate(map(ref.grid, images))
    ]
    return first_batch(OPERATORS[name](given(cards, "HWC"), seed=SEED, **arguments), len(cards))


def flat(level, channels=3):
    return lambda *_: [level] * channels

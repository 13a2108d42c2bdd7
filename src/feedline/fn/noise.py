"""Random changes to single pixels."""

import functools
from typing import Any

import numpy as np

from feedline.core.errors import PipelineError
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Amount, Fraction, Real
from feedline.graph.families import kernel
from feedline.graph.node import Node
from feedline.graph.pictures import picture_shape
from feedline.graph.stage_ops import staged
from feedline.graph.stages import Formula, Picture
from feedline.graph.tracing import image_operator

_noise = functools.partial(kernel, is_noise=True)
_FEW_EVENTS, _MOST_OF_FEW = 13.0, 34
"""Below this mean a Poisson count is drawn exactly: it passes the second less than once in a million."""


@_noise
def gaussian(image: Pixels, *, mean: Real = 0, stddev: Amount = 1) -> Any:
    """Add a normal random number to each value."""
    return image.pixel + (image.normal(each_channel=True) * stddev + mean)


def _poisson(image: Pixels, mean: Any) -> Any:
    term = np.exp(-mean)
    left, count = image.uniform(each_channel=True) - term, 0
    for events in range(1, _MOST_OF_FEW + 1):
        count, term = count + (left > 0), np.maximum(term, 1e-20) * (mean * (1 / events))  # subnormals are slow
        left = left - term
    deviate = image.normal(each_channel=True)
    many = np.rint(mean + np.sqrt(mean) * deviate + (deviate * deviate - 1.0) * (1 / 6))  # Cornish and Fisher's skew
    return np.where(mean < _FEW_EVENTS, count, np.maximum(many, 0.0))


def _counted(image: Pixels, *, factor: Any) -> Any:
    mean = np.maximum(image.pixel * (1.0 / np.maximum(factor, 1e-12)), 0.0)
    return np.where(factor > 0, _poisson(image, mean) * factor, image.pixel)


def _shot(_: Picture, *, factor: Amount) -> Formula:
    return Formula(_counted, {"factor": factor}, is_noise=True)


@image_operator
def shot(images: Node, *, factor: Amount = 20, p: Fraction = None, seed: int | None = None) -> Node:
    """Photon noise: each value becomes `factor` times a Poisson count whose mean is the value over `factor`.

    A negative value becomes 0, so it comes before normalising.
    """
    picture_shape(images)
    if images.spec.is_normalised and images.spec.span is not None and images.spec.span[0] < 0:
        raise PipelineError(
            "needs values of 0 or more, but this image has been normalised or shifted. Apply it before that step."
        )
    return staged(_shot, images, factor=factor, p=p, seed=seed)


@_noise
def salt_and_pepper(
    image: Pixels,
    *,
    prob: Fraction = 0.05,
    salt_vs_pepper: Fraction = 0.5,
    salt_val: Real = None,
    pepper_val: Real = None,
    per_channel: bool = False,
) -> Any:
    """With probability `prob` a pixel, or each value on its own, becomes salt or else pepper.

    Salt is white, and pepper the type's lowest value; for floats that are not 8-bit levels, they are 1 and -1.
    """
    white = 1 if image.is_normalised else image.white
    lowest = 0 if white == 255 else np.iinfo(image.dtype).min if image.is_integer else -1
    salt = image.as_stored(white if salt_val is None else salt_val)
    pepper, unit = image.as_stored(lowest if pepper_val is None else pepper_val), image.uniform(per_channel)
    return np.where(unit < prob * salt_vs_pepper, salt, np.where(unit < prob, pepper, image.pixel))

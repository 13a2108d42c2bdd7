"""Augmentation policies, with torchvision's operations, magnitudes and defaults. They need uint8."""

import functools
from typing import Annotated, Any

import numpy as np

from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.fn.channels import require_channels
from feedline.fn.curves import inverted, posterized, solarizing, stretched
from feedline.fn.enhancing import brightened, contrasted, saturated, sharpened
from feedline.fn.learnt_policies import LEARNT
from feedline.fn.projecting import affine, turning
from feedline.graph.arguments import Colour, Limits, Numbers, PerSample, one_of_these, whole_number
from feedline.graph.families import stages
from feedline.graph.stages import Equalise, Formula, Picture, Stage, only
from feedline.types import INTERP_NN, InterpType

_GEOMETRY = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_ENHANCERS = {"brightness": brightened, "color": saturated, "contrast": contrasted, "sharpness": sharpened}
OPERATIONS = ("identity", *_GEOMETRY, *_ENHANCERS, "posterize", "solarize", "autocontrast", "equalize", "invert")
_DRAWN = OPERATIONS.index("invert")  # only learnt policies have that
_MOST_ROUNDS = 100


def _usual_limits(image: Picture) -> dict[str, Any]:
    """What each kind of operation does at the highest magnitude."""
    reach = 150 / 331
    return {"shear": 0.3, "x": reach * image.width, "y": reach * image.height, "angle": 30, "factor": 0.9, "bits": 4}


_WIDE_LIMITS = {"shear": 0.99, "x": 32, "y": 32, "angle": 135, "factor": 0.99, "bits": 6}


def _operate(
    image: Picture, kinds: np.ndarray, strength: Numbers, limits: dict[str, Any], interp_type: InterpType, fill: Numbers
) -> list[Stage]:
    """Each sample undergoes its kind of operation. `strength` runs from -1 to 1; some ignore its sign."""
    require_channels(image.form.channels, 1, 3)
    does = dict(zip(OPERATIONS, kinds == np.arange(len(OPERATIONS))[:, np.newaxis], strict=True))
    matrices = turning(does["rotate"] * strength * limits["angle"], image.size, image.size)
    for row, axis in enumerate("xy"):
        matrices[:, row, 1 - row] += does[f"shear_{axis}"] * strength * limits["shear"]
        matrices[:, row, 2] -= does[f"translate_{axis}"] * np.trunc(np.round(strength * limits[axis], 6))
    factor, bits = {"factor": 1 + strength * limits["factor"]}, np.rint(8 - np.abs(strength) * limits["bits"])
    others: dict[str, Stage] = {"equalize": Equalise()}  # first, since its error is the one that asks for uint8
    others |= {name: Formula(function, factor) for name, function in _ENHANCERS.items()}
    others |= {"posterize": Formula(posterized, {"bits": bits}), "autocontrast": Formula(stretched)}
    others |= {"solarize": solarizing(image, threshold=np.round(255 * (1 - np.abs(strength)), 6))}
    others |= {"invert": Formula(inverted)}
    moved = only(affine(matrices, interp_type, fill), np.any([does[name] for name in _GEOMETRY], axis=0))
    return [moved, *(only(stage, does[name]) for name, stage in others.items())]


def _signs(draws: Draws) -> np.ndarray:
    return np.where(draws.uniform() < 0.5, -1.0, 1.0)


def _below(count: int, draws: Draws) -> np.ndarray:
    return (draws.uniform() * count).astype(np.int64)


@functools.partial(stages, positional=["n", "m"])
def rand_augment(
    image: Picture,
    draws: Draws,
    *,
    n: int = 2,
    m: Annotated[PerSample[float], Limits(0)] = 9,
    num_magnitude_bins: int = 31,
    interp_type: InterpType = INTERP_NN,
    fill_value: Colour = 0,
) -> list[Stage]:
    """RandAugment: `n` random operations in turn, each of magnitude `m`."""
    if whole_number("n", n, 0) > _MOST_ROUNDS:
        raise PipelineError(f"`n` is past the limit of {_MOST_ROUNDS}.")
    highest, limits = whole_number("num_magnitude_bins", num_magnitude_bins, 2) - 1, _usual_limits(image)
    refuse(m > highest, f"`m` must be at most {highest}, not {{}}", m)
    rounds = [(_below(_DRAWN, draws), _signs(draws) * m / highest) for _ in range(n)]
    return [stage for each in rounds for stage in _operate(image, *each, limits, interp_type, fill_value)]


@stages
def trivial_augment(
    image: Picture,
    draws: Draws,
    *,
    num_magnitude_bins: int = 31,
    interp_type: InterpType = INTERP_NN,
    fill_value: Colour = 0,
) -> list[Stage]:
    """TrivialAugment Wide: one random operation, of a random magnitude."""
    bins = whole_number("num_magnitude_bins", num_magnitude_bins, 2)
    kinds, strength = _below(_DRAWN, draws), _signs(draws) * _below(bins, draws) / (bins - 1)
    return _operate(image, kinds, strength, _WIDE_LIMITS, interp_type, fill_value)


@functools.cache
def _learnt(policy: str) -> np.ndarray:
    """Sub-policies × 2 × (kind, probability, magnitude)."""
    numbers = [OPERATIONS.index(word) if word in OPERATIONS else float(word) for word in LEARNT[policy].split()]
    return np.reshape(numbers, (-1, 2, 3))


@functools.partial(stages, positional=["policy"])
def auto_augment(
    image: Picture,
    draws: Draws,
    *,
    policy: str = "imagenet",
    interp_type: InterpType = INTERP_NN,
    fill_value: Colour = 0,
) -> list[Stage]:
    """AutoAugment: a random pair of operations, of those learnt on "imagenet", "cifar10" or "svhn"."""
    one_of_these("policy", policy, *LEARNT)
    pairs, limits = _learnt(policy)[_below(len(_learnt(policy)), draws)], _usual_limits(image)
    rounds = [
        (kinds * (draws.uniform() < chance), _signs(draws) * magnitude / 9)
        for kinds, chance, magnitude in pairs.transpose(1, 2, 0)
    ]
    return [stage for each in rounds for stage in _operate(image, *each, limits, interp_type, fill_value)]

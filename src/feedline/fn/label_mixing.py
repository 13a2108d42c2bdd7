"""Mixing the samples of a batch, and their labels in the same proportions."""

import functools
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

from feedline.core.dtypes import is_float
from feedline.core.errors import PipelineError, refuse
from feedline.core.random import Draws
from feedline.fn.axes import require_node
from feedline.fn.blending import blend, foursomes, ones_before, patched
from feedline.fn.tensors import one_hot
from feedline.graph.arguments import Limits, PerSample, anywhere, per_sample, unknown_batch
from feedline.graph.node import Node, mixing
from feedline.graph.params import Context, batch_wide, drawn
from feedline.graph.pictures import chance_of, picture_shape
from feedline.graph.placements import size_of
from feedline.graph.sequences import rows_a_sample
from feedline.graph.spec import Spec
from feedline.graph.stage_ops import staged
from feedline.graph.tracing import operator

_SAMPLE, _SHARE = 0, 1
"""Columns of the plan that `patched` takes. What the shares leave is the sample's own."""
_ALPHA = Limits(1e-6, 1e6)
_mixer = functools.partial(operator, outputs=lambda given: 1 + ("labels" in given), by_frame=True)


def _planned(make: Callable[..., Any], rows: int, images: Node, p: Any, seed: int | None, **given: Any) -> Node:
    """`make` takes draws, a sample's frames, widths, heights and what is given. It returns each row's columns."""
    picture_shape(images)
    frames = rows_a_sample(images)
    named = {name: per_sample(name, value) for name, value in given.items() if value is not None}
    named["p"] = np.ones(1) if p is None else chance_of(p)

    def plan(draws: Draws, sizes: np.ndarray, *values: np.ndarray) -> np.ndarray:
        differs = (sizes != sizes[0]).any(axis=1)
        reason = "it is {}×{}, but the first of its batch is {}×{}"
        refuse(differs, reason, *sizes.T, *sizes[0], remedy="Resize them alike first")
        *own, chance = (value.astype(np.float64) for value in values)
        is_chosen = draws.uniform() < chance
        parts = make(draws, frames, *sizes.T, **dict(zip(named, own, strict=False)))
        table = np.stack([np.column_stack(np.broadcast_arrays(*part)) for part in parts], axis=1)
        table[~is_chosen, :, _SHARE:] = 0
        return table

    operands = [value[0] if isinstance(value, np.ndarray) else value for value in named.values()]
    stand_ins: Any = [np.ones_like(unknown_batch(own)) if isinstance(own, Node) else own for own in named.values()]
    plan(Draws.rehearsal(), np.ones((1, 2)), *stand_ins)  # so that mistakes fail at the user's line
    return mixing(drawn(Spec(np.dtype(np.float64), (rows, 8)), plan, seed, size_of(images), *operands))


def _with_labels(images: Node, labels: Node | None, num_classes: int | None, plan: Node) -> Any:
    if labels is None:
        return images
    require_node(labels)
    if set(labels.spec.shape) <= {1}:
        if num_classes is None:
            raise PipelineError("needs `num_classes` to make soft labels of class numbers.")
        labels = one_hot(labels, num_classes=num_classes)
    shape = labels.spec.shape
    if len(shape) != 1 or shape[0] is None or num_classes not in (None, *shape) or not is_float(labels.spec.dtype):
        raise PipelineError(f"needs labels that are a class number, or a float for each class, not {labels.spec}.")

    def soften(_: Context, own: np.ndarray, table: np.ndarray) -> np.ndarray:
        shares, samples = table[..., _SHARE].astype(np.float32), table[..., _SAMPLE].astype(np.int64)
        soft = own.astype(np.float32) * np.maximum(1 - shares.sum(axis=1, keepdims=True), 0)
        for share, partners in zip(shares.T, samples.T, strict=True):
            soft += share[:, np.newaxis] * own[partners]
        return soft

    return images, batch_wide(Spec(np.dtype(np.float32), shape), soften, labels, plan)


def _own_share(draws: Draws, alpha: np.ndarray) -> np.ndarray:
    checked = _ALPHA.checked("alpha", alpha)
    return draws.beta(checked, checked)


def _mixup_plan(
    draws: Draws, frames: int, width: np.ndarray, _: np.ndarray, alpha: np.ndarray
) -> list[tuple[Any, ...]]:
    return [(ones_before(len(width), frames), 1 - _own_share(draws, alpha), *[0] * 6)]


@_mixer
def mixup(
    images: Node,
    labels: Node | None = None,
    *,
    num_classes: int | None = None,
    alpha: Annotated[PerSample[float], _ALPHA] = 1,
    p: Any = None,
    seed: int | None = None,
) -> Any:
    """Blend each sample with the one before it in its batch, by a share drawn from Beta(alpha, alpha)."""
    plan = _planned(_mixup_plan, 1, images, p, seed, alpha=alpha)
    return _with_labels(blend(images, ratio=1 - plan[0, _SHARE]), labels, num_classes, plan)


def _cutmix_plan(
    draws: Draws, frames: int, width: np.ndarray, height: np.ndarray, alpha: np.ndarray
) -> list[tuple[Any, ...]]:
    reach, runs = 0.5 * np.sqrt(1 - _own_share(draws, alpha)), []
    for length in (height, width):
        middle, half = np.floor(draws.uniform() * length), np.floor(reach * length)
        runs.append((np.maximum(middle - half, 0), np.minimum(middle + half, length) - np.maximum(middle - half, 0)))
    (top, rows), (left, columns) = runs
    return [(ones_before(len(width), frames), rows * columns / (height * width), top, left, rows, columns, top, left)]


@_mixer
def cutmix(
    images: Node,
    labels: Node | None = None,
    *,
    num_classes: int | None = None,
    alpha: Annotated[PerSample[float], _ALPHA] = 1,
    p: Any = None,
    seed: int | None = None,
) -> Any:
    """Paste in a random rectangle of the sample before it in its batch. The labels' shares are those of the area."""
    plan = _planned(_cutmix_plan, 1, images, p, seed, alpha=alpha)
    return _with_labels(staged(patched, images, batch=images, plan=plan), labels, num_classes, plan)


def _random_windows(draws: Draws, sizes: np.ndarray) -> np.ndarray:
    first = np.rint((0.3 + 0.4 * draws.uniform(1, 2)) * sizes)
    extents = np.where([[0, 0], [1, 0], [0, 1], [1, 1]], sizes - first, first)
    return np.concatenate([np.floor(draws.uniform(4, 2) * (sizes - extents + 1)), extents], axis=2)


def _ricap_plan(
    draws: Draws, frames: int, width: np.ndarray, height: np.ndarray, permutation: Any = None, crop_rois: Any = None
) -> list[tuple[Any, ...]]:
    count, sizes = len(width), np.column_stack([width, height])[:, np.newaxis]
    samples = foursomes(draws, frames)
    if permutation is not None:
        places = Limits(0, 1e9 if draws.is_rehearsal else count // frames - 1, 4, whole=True)
        samples = places.checked("permutation", permutation) * frames + np.arange(count)[:, np.newaxis] % frames
    windows = _random_windows(draws, sizes)
    if crop_rois is not None:
        windows = Limits(0, 1e9, 16, whole=True).checked("crop_rois", crop_rois).reshape(-1, 4, 4)
    x, y, columns, rows = windows.T
    if not draws.is_rehearsal:
        tiles = (columns[:2] == columns[2:]) & (columns[0] + columns[1] == width)
        tiles &= (rows[::2] == rows[1::2]) & (rows[0] + rows[2] == height)
        is_wrong = ~tiles.all(axis=0) | anywhere(windows[..., :2] + windows[..., 2:] > sizes)
        refuse(is_wrong, "`crop_rois` must lie within its {}×{} pixels, and fill them together", width, height)
    tops, lefts = np.outer([0, 0, 1, 1], rows[0]), np.outer([0, 1, 0, 1], columns[0])
    return list(zip(samples.T, rows * columns / (height * width), tops, lefts, rows, columns, y, x, strict=True))


@_mixer
def ricap(
    images: Node,
    labels: Node | None = None,
    *,
    num_classes: int | None = None,
    permutation: PerSample[Sequence[int]] = None,
    crop_rois: PerSample[Sequence[int]] = None,
    p: Any = None,
    seed: int | None = None,
) -> Any:
    """Tile random crops of the sample and of three others of its batch, which meet 0.3 to 0.7 along each side.

    Or choose: `permutation` is four places in the batch, and `crop_rois` is (x, y, width, height) of each, in the order
    top left, top right, bottom left, bottom right. The labels' shares are those of the area.
    """
    plan = _planned(_ricap_plan, 4, images, p, seed, permutation=permutation, crop_rois=crop_rois)
    return _with_labels(staged(patched, images, batch=images, plan=plan), labels, num_classes, plan)

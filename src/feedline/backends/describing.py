"""Call the functions of picture operations with one batch's sizes, arguments and draws."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.annotations.motion import Projection
from feedline.backends.cpu.links import picture_of
from feedline.core.errors import BadSamples, refuse
from feedline.core.random import CHANCE, Draws
from feedline.graph.arguments import scalar
from feedline.graph.node import Node
from feedline.graph.params import RandomOp
from feedline.graph.pictures import PictureOp, WarpOp
from feedline.graph.placements import Description, Placement, PlacementOp
from feedline.graph.stage_ops import StageOp
from feedline.graph.stages import Formula, Map, Size, only, size_after
from feedline.plan.composition import Composition


class Describer:
    def __init__(
        self, batch: Callable[[Node], Any], pixels: Callable[[Node], Any], draws: Callable[[RandomOp, int], Draws]
    ) -> None:
        """`pixels` gives a batch that may be on a device."""
        self._batch, self._pixels, self._draws = batch, pixels, draws

    def describe(self, op: PictureOp, size: Size) -> Description:
        if op.placement is None:
            return self._afresh(op, op, size)
        description, motions = self._batch(op.placement)
        own, images = np.array(size[::-1]), motions[0].before.T
        reason = "its mask is {}×{}, but its image is {}×{}"
        refuse((own != images).any(axis=0), reason, *own, *images, remedy="Move them together")
        return description

    def place(self, op: PlacementOp) -> Placement:
        sizes = self._batch(op.inputs[0]).T[::-1]
        description = self._afresh(op.mover, op, Size(*sizes.copy()))  # which it may hold views of
        if isinstance(op.mover, WarpOp):
            return Placement(description, [Composition(sizes.copy(), 1, sizes.dtype).place(*description[:2])])
        return Placement(description, _projections(description, Size(*sizes)))

    def _afresh(self, op: PictureOp, drawer: RandomOp, size: Size) -> Description:
        chance, chosen = self._batch(op.chance) if isinstance(op.chance, Node) else op.chance, None
        if chance is not None:
            chosen = self._draws(drawer, CHANCE).uniform() < scalar("p", chance)
        draws = self._draws(drawer, 0)
        if op.gates:
            is_open = np.all([self._batch(gate) for gate in op.gates], axis=0)
            parts, chosen = self._where_open(op, size, draws, is_open), is_open & (True if chosen is None else chosen)
        else:
            arguments = op.arguments.resolve(self._batch, lambda node: picture_of(node.spec, self._pixels(node)))
            parts = op.describe(size, draws, arguments)
        keys: Any = _keys(draws) if drawer.is_random and isinstance(op, StageOp) else 0
        if op.frames is not None and any(isinstance(part, Formula) and part.is_noise for part in parts):
            frames = np.arange(len(keys)) - draws.positions.searchsorted(draws.positions)
            keys ^= _keys(Draws(draws.stream, frames))
        return Description(parts, chosen, keys)

    def _where_open(self, op: PictureOp, size: Size, draws: Draws, is_open: np.ndarray) -> tuple[Any, ...]:
        """The other samples may be unfit for it, so one that takes this way stands in for them."""
        if not is_open.any():
            return ()
        rows = np.where(is_open, np.arange(len(is_open)), is_open.argmax())
        try:
            arguments = op.arguments.resolve(
                lambda node: self._batch(node)[rows], lambda node: picture_of(node.spec, self._pixels(node)).of(rows)
            )
            return op.describe(Size(size.height[rows], size.width[rows]), draws, arguments)
        except BadSamples as bad:
            raise BadSamples({int(rows[row]): reason for row, reason in bad.reasons.items()}, bad.remedy) from None


def _keys(draws: Draws) -> np.ndarray:
    return (draws.uniform() * 2.0**53).astype(np.int64)


def _projections(description: Description, size: Size) -> list[Projection]:
    """One for each map, and at least one. Only the sizes count for a map that bends."""
    still, projections = np.tile(np.eye(3), (len(size.height), 1, 1)), []
    for stage in (only(part, description.chosen) for part in description.parts):
        before, size = size, size_after(stage, size)
        if isinstance(stage, Map):
            matrices = still if stage.matrix is None else still @ stage.matrix
            matrices = matrices if stage.where is None else np.where(stage.where[:, None, None], matrices, still)
            projections.append(Projection(matrices, np.column_stack(before[::-1]), np.column_stack(size[::-1])))
    return projections or [Projection(still, *[np.column_stack(size[::-1])] * 2)]

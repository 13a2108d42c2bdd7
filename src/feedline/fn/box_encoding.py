"""`fn.box_encoder`, and SSD300's anchors."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.annotations.instances import Rows
from feedline.annotations.matching import matched, prepared_anchors
from feedline.annotations.motion import to_corners
from feedline.core.errors import PipelineError, refuse
from feedline.core.ragged import Batch
from feedline.core.tasks import Steps
from feedline.fn.annotating import box_rows, relative_boxes
from feedline.fn.axes import require_node
from feedline.graph.node import Node
from feedline.graph.params import Context, batch_wide
from feedline.graph.spec import INT64, PLACEMENT, Spec
from feedline.graph.tracing import operator


def ssd300_default_boxes() -> np.ndarray:
    """MLPerf's 8,732 anchors, as relative ltrb."""
    levels = zip(
        (38, 19, 10, 5, 3, 1),
        (8, 16, 32, 64, 100, 300),
        itertools.pairwise((21, 45, 99, 153, 207, 261, 315)),
        strict=True,
    )
    boxes = []
    for grid, step, (scale, following) in levels:
        side, ratios = scale / 300, (2, 3) if 3 < grid < 38 else (2,)
        shapes = [(side, side), (math.sqrt(side * following / 300),) * 2]
        shapes += [(side * ratio**power, side / ratio**power) for ratio in ratios for power in (0.5, -0.5)]
        centres = (np.arange(grid) + 0.5) * step / 300
        boxes += [(x, y, *shape) for shape in shapes for y in centres for x in centres]
    return to_corners(np.array(boxes, np.float32).clip(0, 1), "cxcywh")


@functools.partial(operator, outputs=lambda _: 2)
def box_encoder(
    bboxes: Node,
    labels: Node,
    *,
    anchors: Any = None,
    criteria: float = 0.5,
    offset: bool = False,
    scale: float = 1,
    means: Sequence[float] = (0, 0, 0, 0),
    stds: Sequence[float] = (1, 1, 1, 1),
) -> tuple[Node, Node]:
    """For each anchor (SSD300's by default), the relative ltrb box that it matches as cxcywh, and its label or 0.

    `scale` cancels out of the offsets, as it does in DALI.
    """
    relative_boxes(bboxes, "ltrb", "ltrb")
    require_node(labels)
    if labels.spec.dtype.kind not in "iu" or not labels.spec.shape:
        raise PipelineError(f"needs a whole-number label for each box, not {labels.spec}.")
    table = prepared_anchors(ssd300_default_boxes() if anchors is None else anchors, criteria, offset, means, stds)
    count = len(table.centred)

    def encode(context: Context, box_batch: Batch, label_batch: Batch) -> Steps[tuple[np.ndarray, np.ndarray]]:
        found, named = box_rows(box_batch, relative=True), Rows.of(label_batch)
        differs = named.counts * named.values[:1].size != found.counts
        refuse(differs, "it has {} boxes but {} labels", found.counts, named.counts)
        return matched(table, found, named.values.reshape(-1), context.pool)

    both = batch_wide(PLACEMENT, encode, bboxes, labels)
    encoded = batch_wide(Spec(np.dtype(np.float32), (count, 4)), lambda _, pair: pair[0], both)
    return encoded, batch_wide(Spec(INT64.dtype, (count,)), lambda _, pair: pair[1], both)

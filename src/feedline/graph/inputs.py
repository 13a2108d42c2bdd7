"""The operations that data comes in by: reading and decoding."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from feedline.codecs.pillow import Form
from feedline.core.errors import PipelineError
from feedline.graph.node import Node, Op
from feedline.graph.spec import Spec
from feedline.sources.source import Source
from feedline.types import ImageType


@dataclasses.dataclass(frozen=True)
class OrderOptions:
    """None is what a reader says nothing about."""

    random_shuffle: bool | None = None
    seed: int | None = None
    shard_id: int | None = None
    num_shards: int | Literal["auto"] | None = None
    pad_last_batch: bool | None = None

    def __or__(self, other: "OrderOptions") -> "OrderOptions":
        said = {name: value for name, value in vars(other).items() if value is not None}
        for name, value in said.items():
            if getattr(self, name) not in (None, value):
                raise PipelineError(f"A pipeline's readers share one order, but these differ in `{name}`.")
        return dataclasses.replace(self, **said)


class ReadOp(Op):
    def __init__(self, open_source: Callable[[], Source], order: OrderOptions, *specs: Spec) -> None:
        super().__init__((), *specs)
        self.open_source, self.order = open_source, order


class HeaderOp(Op):
    """Reads image headers, and gives height, width and channels."""

    def __init__(self, encoded: Any, spec: Spec, form: Form, colour: ImageType, upright: bool) -> None:
        if not (isinstance(encoded, Node) and encoded.spec.dtype == np.uint8 and len(encoded.spec.shape) == 1):
            raise PipelineError(f"needs encoded files, such as a reader's first output, not {encoded!r}.")
        super().__init__([encoded], spec)
        self.form, self.colour, self.upright = form, colour, upright


class DecodeOp(HeaderOp):
    """Gives the pixels too."""

    draft = False

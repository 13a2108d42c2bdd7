"""The operations that data comes in by: reading and decoding."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from feedline.codecs.pillow import Form
from feedline.core.collate import as_array
from feedline.core.errors import PipelineError
from feedline.graph.examples import spec_like
from feedline.graph.node import Node, Op
from feedline.graph.spec import UNKNOWN, Spec
from feedline.order.samplers import Sampler
from feedline.sources.source import Source
from feedline.sources.supplies import Supply
from feedline.types import ImageType


@dataclasses.dataclass(frozen=True)
class OrderOptions:
    """None is what a reader says nothing about."""

    random_shuffle: bool | None = None
    seed: int | None = None
    shard_id: int | None = None
    num_shards: int | Literal["auto"] | None = None
    pad_last_batch: bool | None = None
    sampler: Sampler | None = None

    def __or__(self, other: "OrderOptions") -> "OrderOptions":
        said = {name: value for name, value in vars(other).items() if value is not None}
        for name, value in said.items():
            if name != "sampler" and getattr(self, name) not in (None, value):
                raise PipelineError(f"A pipeline's readers share one order, but these differ in `{name}`.")
        return dataclasses.replace(self, **said)

    @property
    def is_random(self) -> bool:
        return bool(self.random_shuffle or (self.sampler and self.sampler.is_random))


class ReadOp(Op):
    def __init__(self, open_source: Callable[[str | None], Source], order: OrderOptions, *specs: Spec) -> None:
        """`open_source` takes the pipeline's `cache_dir`."""
        super().__init__((), *specs)
        self.open_source, self.order = open_source, order


class Stated(NamedTuple):
    """What the user has said of an external input."""

    layout: str | None
    shape: Any
    dtype: Any
    ndim: int | None

    def spec(self, example: Any = None) -> Spec:
        """Without an example it is known only if nothing is left to learn."""
        if example is not None:
            if self.ndim not in (None, as_array(example).ndim):
                raise PipelineError(
                    f"`ndim` is {self.ndim}, but the first sample's shape is {as_array(example).shape}."
                )
            return spec_like(example, self.layout, self.shape, self.dtype)
        if self.dtype is None or (self.shape is None and self.ndim not in (0, 1)):
            return UNKNOWN
        shape = [None] * (self.ndim or 0) if self.shape is None else self.shape
        return spec_like(
            np.empty([1 if length is None else max(length, 1) for length in shape], np.uint8),
            self.layout,
            shape,
            self.dtype,
        )


class ExternalOp(Op):
    name: str | None = None
    batch = True
    several = False
    runs_on = False
    """Whether `run` starts the next epoch after raising `StopIteration`."""
    follows_others = False
    """Whether it is an endless source of samples, of which a batch takes as many as the other sources give."""

    def __init__(self, make_supply: Callable[[], Supply], stated: list[Stated]) -> None:
        super().__init__((), *(each.spec() for each in stated))
        self.make_supply, self.stated = make_supply, stated


def require_encoded(encoded: Any) -> None:
    if not (isinstance(encoded, Node) and encoded.spec.dtype == np.uint8 and len(encoded.spec.shape) == 1):
        raise PipelineError(f"needs encoded files, such as a reader's first output, not {encoded!r}.")


class HeaderOp(Op):
    """Reads image headers, and gives height, width and channels."""

    def __init__(self, encoded: Any, spec: Spec, form: Form, colour: ImageType, upright: bool) -> None:
        require_encoded(encoded)
        super().__init__([encoded, encoded.stated_size], spec)
        self.form, self.colour, self.upright = form, colour, upright


class DecodeOp(HeaderOp):
    """Gives the pixels too."""

    makes_pixels = True
    draft = False
    hardware = False
    is_video = False

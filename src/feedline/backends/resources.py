"""What outlives a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from feedline.backends.cuda.balance import Balance
from feedline.backends.cuda.device import Device
from feedline.caches.budget import Caches
from feedline.core.buffers import BufferPool
from feedline.graph.inputs import ReadOp
from feedline.graph.node import Op
from feedline.plan.planner import Plan
from feedline.sources.cached import CachedRecords
from feedline.sources.source import Source


@dataclass(frozen=True)
class Resources:
    plan: Plan
    sources: dict[ReadOp, Source]
    readers: Mapping[ReadOp, Source | CachedRecords]
    caches: Caches
    pool: BufferPool
    device: Device | None = None
    """Without one, all runs on the CPU."""
    balances: dict[Op, Balance] = field(default_factory=dict)
    doubtfully_upright: set[int] = field(default_factory=set)
    """Samples whose EXIF orientation was applied although their annotations would fit without it too."""

    @classmethod
    def bare(cls, plan: Plan, sources: dict[ReadOp, Source]) -> "Resources":
        """Without caches or a device, for one look at the data."""
        return cls(plan, sources, sources, Caches("none", None, 0, "", 0, False), BufferPool())

    def name_of(self, index: int) -> str:
        return next((source.name(index) for source in self.sources.values()), f"sample {index}")

    def device_of(self, op: Op) -> Device | None:
        return None if op.device == "cpu" else self.device

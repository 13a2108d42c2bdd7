"""All that an operator of your own is written with. It is compiled, and fuses like the rest."""

from feedline.core.random import Draws
from feedline.custom.decorators import kernel, mapping, tone, warp
from feedline.formulas.pixels import Pixels
from feedline.graph.arguments import Limits, OtherImage, PerSample
from feedline.graph.pictures import Axis, Filter, Tone, Warp
from feedline.graph.stages import Size

__all__ = [
    "Axis",
    "Draws",
    "Filter",
    "Limits",
    "OtherImage",
    "PerSample",
    "Pixels",
    "Size",
    "Tone",
    "Warp",
    "kernel",
    "mapping",
    "tone",
    "warp",
]

"""Feedline's own operators, by topic."""

import re
from pathlib import Path

from feedline import fn
from feedline.graph.node import CUSTOM, OPERATORS

DOCS = Path(__file__).parents[1]
NOTICE = "<!-- Made by `python -m docs.generate`. Edit the operators or the generator, not this page. -->"
_MODULES = {
    "Readers": "readers external io",
    "Decoders": "decoders",
    "Video": "video",
    "Crops and sizes": "resizing cropping slicing padding framing",
    "Turning and bending": "projecting bending",
    "Colour": "colour enhancing curves channels",
    "Filters": "filtering",
    "Effects and noise": "effects weather noise erasing",
    "Mixing": "blending label_mixing mosaic",
    "Policies": "policies",
    "Choices and schedules": "choosing scheduling",
    "Random numbers": "random",
    "Values, types and shapes": "normalizing standardizing tensors sample python moving",
    "Annotations": "annotating box_cropping box_encoding",
}
_TOPICS = {module: topic for topic, modules in _MODULES.items() for module in modules.split()}
_SPELT_AS_PYTHON = ("arithmetic", "subscript")


def operators():
    """With the plain functions of `fn`, by name."""
    found = OPERATORS | {name: getattr(fn, name) for name in fn.__all__ if callable(getattr(fn, name))}
    return {name: found[name] for name in sorted(found) if not name.startswith(CUSTOM) and name not in _SPELT_AS_PYTHON}


def by_topic():
    topics = {topic: {} for topic in _MODULES}
    for name, function in operators().items():
        topics[_TOPICS[function.__module__.split(".")[2]]][name] = function
    return topics


def anchor(heading):
    return "#" + re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-"))

"""The rows of the table."""

import importlib.util
from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]


@dataclass(frozen=True)
class Contender:
    module: str
    choices: tuple[Settings, ...]
    """Each is tried, and the fastest is timed."""
    packages: tuple[str, ...] = ()

    def missing(self) -> list[str]:
        return [package for package in self.packages if not _is_installed(package)]


def _is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ModuleNotFoundError:  # not even its parent is
        return False


def _feedline(*packages: str, **settings: Any) -> Contender:
    return Contender("with_feedline", tuple(settings | {"prefetch_queue_depth": depth} for depth in (2, 4)), packages)


_NVIMGCODEC = "nvidia.nvimgcodec"

PEERS = {
    "torchvision": Contender("with_torchvision", tuple({"lanes": lanes} for lanes in (1, 2, 4)), ("torchvision",)),
    "nvimgcodec": Contender(
        "with_nvimgcodec",
        tuple({"lanes": lanes, "hardware_share": share} for lanes in (1, 2, 4) for share in (1.0, 0.7)),
        (_NVIMGCODEC,),
    ),
}
CONTENDERS = {
    "mixed-later": _feedline(device="mixed"),
    **PEERS,
    "mixed-first": _feedline(device="mixed", cache="none"),
    "auto-later": _feedline(device="auto"),
    "auto-first": _feedline(device="auto", cache="none"),
    "hardware-later": _feedline(_NVIMGCODEC, device="mixed", hardware=True),
}
"""If time runs out, the last ones go unmeasured."""

"""Every kernel with the types of its arguments. Python calls each with just one set of them."""

import inspect
import json
import logging
import typing
from typing import Any

from numba import boolean, float32, float64, int64, types, uint8

from feedline.core.jit import KERNELS, keep

_USUAL = {"int": int64, "float": float64, "bool": boolean, "ndarray": int64[::1]}
"""By annotation."""
_TEXT = types.Array(uint8, 1, "C", readonly=True)
_FLOATS, _TABLE, _PLANE = float64[:, ::1], int64[:, ::1], float32[:, ::1]
_UNUSUAL: dict[str, dict[str, Any]] = {
    "annotations.masks._project": {"source": uint8[:, ::1], "matrix": _FLOATS, "target": uint8[:, ::1]},
    "annotations.rasterizing._add_polygon": {"points": float64[::1]},
    "annotations.rasterizing._unpack_counts": {"text": _TEXT},
    "backends.cuda.taps._fill": {"axes": int64[:, :, ::1], "down_first": boolean[::1]},
    "backends.cuda.taps._lay_out": {"axes": int64[:, :, ::1]},
    "codecs.images._fill_upright_sizes": {"sizes": _FLOATS},
    "fn.resizing._fit": {"sides": _FLOATS},
    "core.random._fill_units": {"units": _FLOATS},
    "core.sums._add_up": {"centres": _FLOATS, "totals": _FLOATS},
    "annotations.crop_windows.choose_windows": {
        "thresholds": float64[::1],
        "shapes": _FLOATS,
        "boxes": {"values": _FLOATS},
        "windows": _FLOATS,
        "keep": boolean[::1],
    },
    "annotations.matching._encode": {
        "anchors": {"columns": _PLANE, "centred": _PLANE, "unmatched": _PLANE, "norms": _FLOATS},
        "boxes": {"values": _PLANE},
    },
    "fn.blending._find_lowest": {"places": _TABLE},
    "fn.cropping._draw_windows": {"ranges": types.UniTuple(float64, 4), "windows": _FLOATS},
    "fn.standardizing._moments_of_bytes": {"moments": _FLOATS},
    "plan.geometry.start_geometry": {"sizes": _FLOATS},
    "plan.geometry.warp_geometry": {"warps": _FLOATS, "sizes": _FLOATS},
    "sources.cached._get_all": {"entries": _TABLE},
    "sources.cached._locate_all": {"entries": _TABLE},
    "sources.formats.framing._find_some": {"found": _TABLE},
    "sources.formats.protobuf._collect": {"found": _TABLE},
    "sources.formats.protobuf._equal": {"text": _TEXT, "same": boolean[::1]},
    "sources.formats.tar._find": {"extensions": _TABLE, "found": _TABLE},
    "sources.records._check_records": {"intact": boolean[::1]},
}
"""By kernel, then by parameter. A named tuple has the same for its fields."""


def _type_of(annotation: Any, stated: Any = None) -> Any:
    if hasattr(annotation, "_fields"):
        fields = inspect.get_annotations(annotation).items()
        parts = [_type_of(kind, (stated or {}).get(name)) for name, kind in fields]
        return types.BaseTuple.from_types(parts, annotation)
    if typing.get_origin(annotation) is tuple and stated is None:
        return types.BaseTuple.from_types([*map(_type_of, typing.get_args(annotation))])
    return _USUAL[annotation.__name__] if stated is None else stated


def signatures() -> dict[Any, tuple[Any, ...]]:
    found = {}
    for kernel in KERNELS:
        package, _, name = f"{kernel.__module__}.{kernel.__name__}".partition(".")
        if package == "feedline":
            parameters = inspect.signature(kernel.py_func).parameters.values()
            found[kernel] = tuple(
                _type_of(each.annotation, _UNUSUAL.get(name, {}).get(each.name)) for each in parameters
            )
    return found


def compile_all() -> None:
    """For a process of its own. It prints the folder that holds each, as a line of JSON."""
    logging.getLogger("feedline").setLevel(logging.ERROR)  # no need to announce it
    for kernel, signature in signatures().items():
        print(json.dumps(keep(kernel, signature)), flush=True)

"""A pipeline's graph and options as versioned JSON."""

import dataclasses
import json
from typing import Any

from feedline.core.errors import StateError
from feedline.graph.serialization import dump_graph, load_graph
from feedline.runtime.options import Options, checked
from feedline.runtime.outputs import Outputs, as_sequence, checked_outputs

_FORMAT, _FORMAT_VERSION = "feedline.pipeline", 1


def dump_pipeline(outputs: Outputs, options: Options) -> str:
    head = {"format": _FORMAT, "version": _FORMAT_VERSION, "options": dataclasses.asdict(options)}
    return json.dumps(head | dump_graph(outputs))


def load_pipeline(text: str | bytes) -> tuple[Outputs, dict[str, Any]]:
    """Its outputs and its options."""
    try:
        saved = json.loads(text)
        if saved["format"] != _FORMAT:
            raise ValueError(f"its format is {saved['format']!r}")
        if saved["version"] != _FORMAT_VERSION:
            raise StateError(f"This pipeline has format {saved['version']!r}, not {_FORMAT_VERSION}. Upgrade Feedline.")
        checked({**saved["options"]})
        return checked_outputs(as_sequence(load_graph(saved))), saved["options"]
    except StateError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise StateError(f"This is not a whole serialised Feedline pipeline: {error!r}") from None

"""A pipeline as HTML."""

import base64
import html
import io
from collections.abc import Callable

from PIL import Image

from feedline.graph.inputs import ExternalOp
from feedline.graph.node import calls_behind, nodes_in, ops_behind
from feedline.runtime.outputs import Outputs

_NOT_DRAWN = "An external source is not read just for display. To see its samples, call preview()."


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text.encode(errors='backslashreplace').decode())}</{tag}>"


def _picture(sheet: Image.Image) -> str:
    sheet.save(file := io.BytesIO(), "JPEG", quality=90, subsampling=0)  # a fifth of a PNG, in a saved notebook
    source = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
    return f'<img src="{source}" alt="Samples at each stage of the pipeline" style="max-width: 100%">'


def as_html(graph: Callable[[], Outputs], explain: Callable[[], str], preview: Callable[[], Image.Image]) -> str:
    """What fails is shown as its message. A user's source might block, so none is asked for a sample."""
    parts = [_element("b", "Feedline pipeline")]
    try:
        outputs = nodes_in(graph())
        if any(isinstance(op, ExternalOp) for op in ops_behind(outputs)):
            steps = (f"{number:2}. fn.{call.name}" for number, call in enumerate(calls_behind(outputs), 1))
            parts += [_element("pre", "\n".join(steps)), _element("p", _NOT_DRAWN)]
        else:
            parts.append(_element("pre", explain()))
            parts.append(_picture(preview()))
    except Exception as error:
        parts.append(_element("pre", f"{type(error).__name__}: {error}"))
    return f"<div>{''.join(parts)}</div>"

"""The README's chart, drawn from the ImageNet table of `performance.md`."""

from html import escape

from docs.generate.catalogue import DOCS

FILE = DOCS / "chart.svg"
_TITLE = "Images a second on two CPU cores, and the ratio to DALI"
_OURS = {"First": "Feedline, first epoch", "Later": "Feedline, later epochs", "Decoded": "Feedline, decoded cache"}
_BASELINE = "DALI"
_PEERS = {_BASELINE: "DALI on the CPU", "Hand-built": "simplejpeg + OpenCV"}
# Mid-tones, since a picture cannot know whether its page is light or dark.
_INK, _ACCENT, _MUTED = "#737b86", "#2f7de1", "#949ba5"
_NAMES_WIDTH, _PANEL_WIDTH, _LONGEST_BAR = 195, 320, 200
_TOP, _ROW_HEIGHT, _BAR_HEIGHT = 72, 25, 16


def imagenet_rates():
    """By workload, then by the column's heading."""
    lines = (DOCS / "performance.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines if line.startswith("|")]
    _, *headings = next(row for row in rows if {_BASELINE, *_OURS} <= set(row))
    rates = {}
    for workload in "ImageNet train", "ImageNet val":
        _, *cells = next(row for row in rows if row[0] == workload)
        rates[workload] = {name: int(cell.replace(",", "")) for name, cell in zip(headings, cells, strict=True)}
    return rates


def _text(x, y, words, colour=_INK, weight="normal", anchor="start"):
    return f'<text x="{x}" y="{y}" fill="{colour}" font-weight="{weight}" text-anchor="{anchor}">{escape(words)}</text>'


def _baseline_of(row):
    return _TOP + row * _ROW_HEIGHT


def _panel(left, workload, rates, fastest):
    yield _text(left, _baseline_of(-1), workload, weight="bold")
    for row, (name, rate) in enumerate(rates.items()):
        y, length, is_ours = _baseline_of(row), round(_LONGEST_BAR * rate / fastest), name in _OURS
        colour, top = _ACCENT if is_ours else _MUTED, y - _BAR_HEIGHT + 3
        yield f'<rect x="{left}" y="{top}" width="{length}" height="{_BAR_HEIGHT}" rx="2" fill="{colour}"/>'
        ratio = rate / rates[_BASELINE]
        words = f"{rate:,} ({ratio:.{int(ratio < 10)}f}×)" if is_ours else f"{rate:,}"
        yield _text(left + length + 6, y, words, _ACCENT if is_ours else _INK)


def svg():
    workloads = imagenet_rates()
    names, fastest = list(workloads["ImageNet train"]), max(max(rates.values()) for rates in workloads.values())
    width, height = _NAMES_WIDTH + len(workloads) * _PANEL_WIDTH, _baseline_of(len(names)) - 12
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' role="img" font-family="Helvetica, Arial, sans-serif" font-size="14">',
        f"<title>{_TITLE}</title>",
        _text(_NAMES_WIDTH, 18, _TITLE),
    ]
    for row, name in enumerate(names):
        label, colour = (_OURS | _PEERS).get(name, name), _ACCENT if name in _OURS else _INK
        parts.append(_text(_NAMES_WIDTH - 10, _baseline_of(row), label, colour, anchor="end"))
    for place, (workload, rates) in enumerate(workloads.items()):
        parts += _panel(_NAMES_WIDTH + place * _PANEL_WIDTH, workload, rates, fastest)
    return "\n".join([*parts, "</svg>", ""])

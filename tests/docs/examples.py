"""The manual's pages, and the fenced blocks on each."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from docs.generate.catalogue import DOCS

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
SHELLS = "sh", "bash", "shell"


class Block(NamedTuple):
    page: Path
    line: int
    """Of its first line of text, from 1."""
    language: str
    text: str


def blocks_of(page, *languages):
    """All of them, unless there are `languages`."""
    text = page.read_text()
    return [
        Block(page, text.count("\n", 0, found.start(2)) + 1, found[1], textwrap.dedent(found[2]))
        for found in re.finditer(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
        if not languages or found[1] in languages
    ]

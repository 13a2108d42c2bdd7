"""Names and messages come from data sets, so they must not move the cursor, or fail to encode."""

from collections.abc import Iterable


def printable(lines: Iterable[str]) -> str:
    return "\n".join("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line) for line in lines)

"""Matching a batch's shape to one that the user stated."""

from feedline.core.collate import Shape


def fitted_shape(found: Shape, stated: Shape) -> Shape | None:
    """`found` at the rank of `stated`, with what either knows; None if they cannot agree.

    Axes of length 1 are squeezed out where they must be, or added: DALI's labels have one, and ours have none.
    """
    if not found or not stated:
        rest = found or stated
        return (1,) * len(stated) if all(length == 1 for length in rest) else None
    length, wanted = found[0], stated[0]
    agree = wanted is None or length is None or wanted == length
    if agree and (tail := fitted_shape(found[1:], stated[1:])) is not None:
        return (wanted if length is None else length, *tail)
    if len(found) > len(stated) and length in (1, None):
        return fitted_shape(found[1:], stated)
    if len(found) < len(stated) and wanted == 1 and (tail := fitted_shape(found, stated[1:])) is not None:
        return (1, *tail)
    return None

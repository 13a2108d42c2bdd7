"""Errors on their way through TensorFlow."""

from typing import NoReturn


def raise_printable(error: Exception) -> NoReturn:
    """TensorFlow drops a whole message that is not valid UTF-8, and a file's name need not be."""
    if (printable := str(error).encode(errors="backslashreplace").decode()) != str(error):
        raise RuntimeError(f"{type(error).__name__}: {printable}") from None
    raise error

"""What each kind of store must do, and the ways in which a request fails."""

import abc
from typing import NamedTuple

from feedline.core.urls import Status, Url

IN_FLIGHT = 128
"""Requests to one store at a time."""
CONNECT_SECONDS, SILENT_SECONDS = 10, 30


class Failure(Exception):
    """Its text is always ours, since a library's may quote credentials."""


class Passing(Failure):
    """Another try may succeed."""


class Refused(Failure):
    """Another try would fail too, through no fault of the object's."""


class Unusable(Failure):
    """The store answers, but this one object cannot be had."""


class Missing(Unusable):
    def __init__(self) -> None:
        super().__init__("there is no such object")


class Page(NamedTuple):
    files: dict[str, Status | None]
    folders: list[str]
    following: str | None = None
    """What asks for the next page."""


class Protocol(abc.ABC):
    """Each call is one try."""

    @abc.abstractmethod
    async def status(self, url: Url) -> Status: ...

    @abc.abstractmethod
    async def read(self, url: Url, span: range | None, most: int) -> tuple[bytes, Status]:
        """All of an object of up to `most` bytes, or a span of one; and the version that the bytes are from."""

    @abc.abstractmethod
    async def page(self, folder: Url, following: str | None) -> Page: ...

    def failure(self, error: Exception) -> Failure:
        """What a library's error means."""
        if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
            return Missing()
        if isinstance(error, PermissionError):
            return Refused("access is denied")
        kind = Refused if isinstance(error, ValueError | TypeError | NotImplementedError) else Passing
        return kind(type(error).__name__)


def failure_for(code: int) -> Failure:
    """Of an HTTP status."""
    if code in (404, 410):
        return Missing()
    if code == 416:
        return changed()
    if code in (401, 403):
        return Refused(f"access is denied (HTTP {code})")
    return (Passing if code >= 500 or code in (408, 429) else Refused)(f"HTTP {code}")


def changed() -> Unusable:
    return Unusable("the object has changed since it was opened")


def check_size(size: int, most: int) -> None:
    if size > most:
        raise Unusable(f"it is larger than the limit of {most:,} bytes")

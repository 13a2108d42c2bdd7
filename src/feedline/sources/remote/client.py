"""Requests to one store: limited in number, checked, and tried again."""

import asyncio
import functools
import os
import random
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from feedline.core.errors import StorageError
from feedline.core.urls import Status, Url
from feedline.sources.remote.protocol import IN_FLIGHT, Failure, Page, Passing, Protocol, Refused, Unusable, changed

Result = TypeVar("Result")

_TRIES, _FIRST_PAUSE, _LONGEST_PAUSE = 10, 0.05, 8.0
_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "http": "aiohttp", "https": "aiohttp"}
_jitter = random.SystemRandom()  # the global generator is the user's


class Client:
    """Raises `Unusable` for one object's fault, and `StorageError` for any other."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol, self._room = protocol, asyncio.Semaphore(IN_FLIGHT)

    async def _tried(self, url: Url, request: Callable[[], Awaitable[Result]]) -> Result:
        for tries in range(_TRIES):
            if tries:
                await asyncio.sleep(min(_FIRST_PAUSE * 2 ** (tries - 1), _LONGEST_PAUSE) * _jitter.uniform(0.5, 1.5))
            try:
                async with self._room:
                    return await request()
            except Exception as error:
                failure = error if isinstance(error, Failure) else self._protocol.failure(error)
            # Raised out here, an error has no library's error for its context.
            if isinstance(failure, Unusable):
                raise failure
            if isinstance(failure, Refused):
                raise StorageError(f"{url}: {failure}. Check the URL, the credentials and `storage_options`.", str(url))
        raise StorageError(f"{url}: {_TRIES} tries failed, the last with: {failure}. Check the store.", str(url))

    async def status(self, url: Url) -> Status:
        return await self._tried(url, functools.partial(self._protocol.status, url))

    async def read(self, url: Url, span: range | None, most: int) -> tuple[bytes, Status]:
        async def checked() -> tuple[bytes, Status]:
            data, status = await self._protocol.read(url, span, most)
            if url.status not in (None, status):
                raise changed()
            if len(data) != (status.size if span is None else len(span)):
                raise Passing("the response was cut short")
            return data, status

        return await self._tried(url, checked)

    async def folder(self, url: Url) -> Page:
        """All its pages as one."""
        files, folders, following = {}, set(), None
        while True:
            page = await self._tried(url, functools.partial(self._protocol.page, url, following))
            files.update(page.files)
            folders.update(page.folders)
            if (following := page.following) is None:
                return Page(files, sorted(folders))


_clients: dict[tuple[object, ...], Client] = {}
_making: dict[int, threading.Lock] = {}
"""By process, since a fork may copy a lock that is held."""


def client_for(url: Url) -> Client:
    """Not for the event loop's thread, since making one may block on it."""
    host = "" if url.is_web else url.partition("://")[2].partition("/")[0]
    key = os.getpid(), url.scheme, host, url.user, repr(url.options)
    if key not in _clients:
        with _making.setdefault(os.getpid(), threading.Lock()):
            _clients[key] = _clients.get(key) or Client(_protocol_for(url))
    return _clients[key]


def _protocol_for(url: Url) -> Protocol:
    try:
        if url.is_web:
            from feedline.sources.remote.web import Web

            return Web(url.options)
        if url.scheme in ("s3", "s3a"):
            from feedline.sources.remote.s3 import S3

            return S3(url)
        from feedline.sources.remote.generic import Generic

        return Generic(url)
    except ImportError:
        package = _PACKAGES.get(url.scheme, "and fsspec's package for that scheme")
        problem: Exception = ImportError(f"Reading {url.scheme}:// URLs needs: pip install fsspec {package}")
    except Exception as error:
        problem = StorageError(
            f"{url} cannot be opened ({type(error).__name__}). Check its scheme and `storage_options`."
        )
    raise problem

"""Any other store that fsspec knows, Google's among them."""

from typing import Any

import fsspec
from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper

from feedline.core.urls import Status, Url
from feedline.sources.remote.protocol import Failure, Page, Protocol, changed, check_size, failure_for

_TAGS = ("generation", "etag", "ETag")
_VERSION_KEYS = (*_TAGS, "mtime", "last_modified", "LastModified", "created")


def _status(details: dict[str, Any]) -> Status:
    return Status(int(details["size"]), str(next((details[key] for key in _VERSION_KEYS if details.get(key)), "")))


def _whole(url: Url) -> str:
    return url.replace("://", f"://{url.user}@" if url.user else "://", 1) + (f"?{url.query}" if url.query else "")


class Generic(Protocol):
    def __init__(self, url: Url) -> None:
        options = {**url.options, "use_listings_cache": False, "skip_instance_cache": True}
        system = fsspec.core.url_to_fs(_whole(url), **options)[0]
        self._path = lambda url: system._strip_protocol(_whole(url))
        self._system = system if system.async_impl else AsyncFileSystemWrapper(system, asynchronous=True)

    async def status(self, url: Url) -> Status:
        details = await self._system._info(self._path(url))
        if details["type"] == "directory":
            raise IsADirectoryError
        return _status(details)

    async def read(self, url: Url, span: range | None, most: int) -> tuple[bytes, Status]:
        """fsspec does not say which version it read, so that is asked before and after."""
        before = url.status or await self.status(url)
        check_size(before.size if span is None else 0, most)
        bounds = {} if span is None else {"start": span.start, "end": span.stop}
        data = await self._system._cat_file(self._path(url), **bounds)
        if await self.status(url) != before:
            raise changed()
        return data, before

    async def page(self, folder: Url, following: str | None) -> Page:
        path, page = self._path(folder).rstrip("/"), Page({}, [])
        for details in await self._system._ls(path, detail=True):
            if details["name"].strip("/") != path.strip("/"):
                name = details["name"].rstrip("/").rpartition("/")[2]
                if details["type"] == "directory":
                    page.folders.append(name)
                else:  # a listing may spell times in another way
                    page.files[name] = _status(details) if any(map(details.get, _TAGS)) else None
        return page

    def failure(self, error: Exception) -> Failure:
        code = getattr(error, "code", None)
        return failure_for(code) if isinstance(code, int) and code >= 400 else super().failure(error)

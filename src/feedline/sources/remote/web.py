"""HTTP and HTTPS. fsspec's own reads look at neither the range nor the version that came back, so these do."""

import base64
import functools
import html
import re
import string
import urllib.parse
import urllib.request
from collections.abc import Mapping
from typing import Any

import aiohttp
import fsspec
import yarl

from feedline.core.urls import Status, StorageOptions, Url, route_options
from feedline.sources.remote.protocol import (
    CONNECT_SECONDS,
    IN_FLIGHT,
    SILENT_SECONDS,
    Failure,
    Missing,
    Page,
    Passing,
    Protocol,
    Refused,
    changed,
    check_size,
    failure_for,
)

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
_LINK = re.compile(r"""<a\s[^>]*?href\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
_LARGEST_PAGE = 1 << 28
_REDIRECTS, _MOST_REDIRECTS = (301, 302, 303, 307, 308), 10


def range_header(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def status_in(headers: Mapping[str, str], span: range | None) -> Status:
    """A size of -1 is unknown."""
    version = headers.get("etag", "").removeprefix("W/").strip('"') or headers.get("last-modified", "")
    if found := _CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
        if int(found[1]) != (span.start if span else 0):
            raise Passing("the server sent another range")
        return Status(int(found[2]), version)
    return Status(int(headers.get("content-length", -1)), version)


def is_proxied(address: str) -> bool:
    parts = urllib.parse.urlsplit(address)
    return parts.scheme in urllib.request.getproxies() and not urllib.request.proxy_bypass(parts.hostname or "")


def _unquoted(text: str) -> str:
    return urllib.parse.unquote(text, errors="surrogateescape")


async def _session(**options: Any) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENT_SECONDS)
    connector = options.pop("connector", None) or aiohttp.TCPConnector(limit=IN_FLIGHT)
    defaults = {"timeout": timeout, "auto_decompress": False, "read_bufsize": 1 << 20}
    return aiohttp.ClientSession(connector=connector, **defaults | options)


class Web(Protocol):
    def __init__(self, options: StorageOptions) -> None:
        self._system = fsspec.filesystem("http", **{"get_client": _session, "skip_instance_cache": True, **options})
        self._options = options

    @functools.cached_property
    def _anonymous(self) -> "Web":
        return Web(route_options(self._options))

    async def _request(self, method: str, url: Url, span: range | None) -> aiohttp.ClientResponse:
        """Follows redirects itself, since aiohttp would take most headers along to another host."""
        web, address = self, str(self._system.encode_url(str(url)))
        if url.query:  # as it is, or its signature would not hold
            address += f"?{url.query}"
        for redirects in range(_MOST_REDIRECTS):
            options = web._system.kwargs | {"allow_redirects": False} | ({"params": None} if redirects else {})
            response = await web._send(method, address, url.user if web is self else "", span, options)
            location = response.headers.get("location") if response.status in _REDIRECTS else None
            if not location or not self._system.kwargs.get("allow_redirects", True):
                return response
            response.release()
            location = urllib.parse.quote(location, string.punctuation, errors="surrogateescape")
            address = urllib.parse.urljoin(address, location)
            if not address.startswith(("http://", "https://")):
                raise Refused("it redirects to something other than HTTP")
            if not url.trusts(Url(address)):
                web = self._anonymous
        raise Refused("it redirects too many times")

    async def _send(
        self, method: str, address: str, user: str, span: range | None, options: dict[str, Any]
    ) -> aiohttp.ClientResponse:
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = range_header(span)
        if user:
            name, _, password = map(urllib.parse.unquote, user.partition(":"))
            headers["Authorization"] = "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()
        session = await self._system.set_session()
        return await session.request(method, yarl.URL(address, encoded=True), headers=headers, **options)

    async def status(self, url: Url) -> Status:
        async with await self._request("HEAD", url, None) as response:
            if response.url.path.endswith("/") and response.url.path[:-1] == urllib.parse.unquote(
                urllib.parse.urlsplit(url).path
            ):
                raise Missing()  # it was redirected, as a folder is
            if response.status == 200 and (status := status_in(response.headers, None)).size >= 0:
                return status
            if response.status not in (200, 400, 401, 403, 405, 501):
                raise failure_for(response.status)
        async with await self._request("GET", url, range(1)) as response:  # a signed URL allows no other method
            if response.status == 416:
                return Status(0, status_in(response.headers, None).version)
            if response.status not in (200, 206):
                raise failure_for(response.status)
            if (status := status_in(response.headers, None)).size < 0:
                raise Refused("the server does not state its size")
            return status

    async def read(self, url: Url, span: range | None, most: int) -> tuple[bytes, Status]:
        async with await self._request("GET", url, span) as response:
            if response.status not in (200, 206):
                raise failure_for(response.status)
            status, parts, size = status_in(response.headers, span), [], 0
            if span is not None and response.status == 200 and (span.start, span.stop) != (0, status.size):
                is_same = url.status in (None, status) or status.size < 0
                raise Refused("the server does not take range requests") if is_same else changed()
            check_size(status.size if span is None else 0, most)
            async for part in response.content.iter_any():
                parts.append(part)
                check_size(size := size + len(part), most)
        if status.size < 0:  # unless it came in chunks, only a closed connection has marked its end
            is_chunked = "chunked" in response.headers.get("transfer-encoding", "")
            status = status._replace(size=size if is_chunked else (await self.status(url)).size)
        return b"".join(parts), status

    async def page(self, folder: Url, following: str | None) -> Page:
        """The links of an index page that lead one level down."""
        base, page = folder.rstrip("/") + "/", Page({}, [])
        text, status = await self.read(folder.at(base), None, _LARGEST_PAGE)
        if len(text) != status.size:
            raise Passing("the response was cut short")
        for quoted in _LINK.findall(text.decode(errors="surrogateescape")):
            link = re.split("[?#]", html.unescape("".join(quoted)))[0]
            target, inside = _unquoted(urllib.parse.urljoin(base, link)), _unquoted(base)
            name, slash, rest = target.removeprefix(inside).partition("/")
            if not target.startswith(inside) or not name or rest:
                continue
            if slash:
                page.folders.append(name)
            else:
                page.files[name] = None
        return page

    def failure(self, error: Exception) -> Failure:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return Refused("the server's certificate is not trusted")
        return super().failure(error)

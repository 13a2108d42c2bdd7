"""URLs, kept apart from the credentials in them."""

import posixpath
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any, NamedTuple

StorageOptions = Mapping[str, Any]

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}://"
# A password may hold a slash, which must not be taken for the end of a host and port.
_USER = r"[^/?\s]*@|[^/:?\s\[]*:(?!\d*[/?])[^@\s]*@"
_URL = re.compile(rf"({_SCHEME})({_USER})?([^?]*)\??(.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(rf"""({_SCHEME})(?:{_USER})?([^?\s]*)(?:\?[^\s"']*)?""")
_SECRET_IN_CODE = re.compile(r"""(storage_options\W{0,2}\s*[=:]).*|(["'}]\?)[\w-]+=[^\s"']*""")
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|(aws|google)access(key)?id|signature|expires|policy|key-pair-id|(access_)?token|sig|s[eprtv]|spr",
    re.IGNORECASE,
)
_HARMLESS_OPTIONS = frozenset({"anon", "endpoint_url", "profile", "project", "region_name", "requester_pays"})


class Status(NamedTuple):
    size: int
    version: str
    """Empty if the store does not say."""


class Url(str):
    """As text it has no user info or query, so whatever prints it or names a file after it is safe."""

    user: str
    query: str
    options: StorageOptions
    status: Status | None
    """If known, reading any other version of the object is an error."""

    @classmethod
    def parse(cls, text: str, options: StorageOptions | None = None) -> "Url":
        found = _URL.fullmatch(text)
        assert found is not None
        url = cls(found[1].lower() + found[3])
        url.user, url.query, url.options, url.status = (found[2] or "")[:-1], found[4], options or {}, None
        return url

    def at(self, text: str, status: Status | None = None) -> "Url":
        """Another, with the same credentials."""
        url = Url(text)
        url.user, url.query, url.options, url.status = self.user, self.query, self.options, status
        return url

    def child(self, name: str, status: Status | None = None) -> "Url":
        name = urllib.parse.quote(name, errors="surrogateescape") if self.is_web else name
        return self.at(f"{self.removesuffix('/')}/{posixpath.normpath(name).lstrip('/')}", status)

    @property
    def scheme(self) -> str:
        return self.partition("://")[0]

    @property
    def is_web(self) -> bool:
        return self.startswith(("http://", "https://"))

    @property
    def selector(self) -> str:
        """The part of the query that may choose the object, rather than grant access to it. Never to be shown."""
        return "&".join(part for part in self.query.split("&") if not _SIGNING.fullmatch(part.partition("=")[0]))


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def without_credentials(code: str) -> str:
    """A line of the user's source, fit to be quoted."""
    return _SECRET_IN_CODE.sub(r"\1\2...", _URL_IN_TEXT.sub(r"\1\2", code))


def shown(text: str) -> str:
    """A URL without its user info and query; any other text as it is."""
    return str(Url.parse(text)) if is_url(text) else text


def harmless_options(options: StorageOptions) -> dict[str, Any]:
    """Those that say where the data lies, rather than who may read it."""
    kept = {name: value for name, value in options.items() if name in _HARMLESS_OPTIONS}
    inner = harmless_options(options["client_kwargs"]) if options.get("client_kwargs") else {}
    return kept | ({"client_kwargs": inner} if inner else {})

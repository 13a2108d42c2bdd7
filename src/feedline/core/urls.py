"""URLs, kept apart from the credentials in them."""

import posixpath
import re
import urllib.parse
from collections.abc import Mapping
from typing import Any, NamedTuple

StorageOptions = Mapping[str, Any]

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}://"
# A password may hold a slash, which must not be taken for the end of a host and port. A bucket has no port.
_USER = r"[^/?\s]*@|(?:(?i:(?<=s3://)|(?<=s3a://))[^/:?\s]*:|[^/:?\s\[]*:(?!\d+[/?]))[^@\s]*@"
_URL = re.compile(rf"({_SCHEME})({_USER})?([^?]*)\??(.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(rf"""({_SCHEME})(?:{_USER})?([^?\s]*)(?:\?[^\s"']*)?""")
_SECRET_IN_CODE = re.compile(r"""(storage_options\W{0,2}\s*[=:]).*|(["'}]\?)[\w-]+=[^\s"']*""")
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|(aws|google)access(key)?id|signature|expires|policy|key-pair-id|(access_)?token|sig|s[eprtv]|spr",
    re.IGNORECASE,
)
_SIGNATURE = re.compile(r"(^|&)((x-(amz|goog)-)?signature|sig)=", re.IGNORECASE)
_HARMLESS_OPTIONS = frozenset({"anon", "endpoint_url", "profile", "project", "region_name", "requester_pays"})
_ROUTE_OPTIONS = frozenset({"connector", "proxy", "proxy_auth", "proxy_headers", "ssl", "timeout", "trust_env"})
_BUCKET_STORES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}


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
        if isinstance(options, ListedOptions):
            url.options = options.given_to(url)
        return url

    def at(self, text: str, status: Status | None = None) -> "Url":
        """Another, with the same credentials."""
        url = Url(text)
        url.user, url.query, url.options, url.status = self.user, self.query, self.options, status
        return url

    def child(self, name: str, status: Status | None = None) -> "Url":
        name = urllib.parse.quote(name, errors="surrogateescape") if self.is_web else name
        folder, name = self.removesuffix("/"), posixpath.normpath(name).lstrip("/")
        # A store would take the dots literally, where a web client resolves them.
        while not self.is_web and name.startswith("../") and folder.count("/") > 2:
            folder, name = folder.rpartition("/")[0], name[3:]
        return self.at(f"{folder}/{name}", status)

    def trusts(self, other: "Url") -> bool:
        """Whether credentials meant for this may go there: the same store or host, and no step down from HTTPS."""
        return other._store in (self._store, self._store.replace("http://", "https://"))

    @property
    def _store(self) -> str:
        default_port = ":443" if self.scheme == "https" else ":80"
        return _BUCKET_STORES.get(self.scheme) or "/".join(self.lower().split("/")[:3]).removesuffix(default_port)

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

    @property
    def is_signed(self) -> bool:
        return _SIGNATURE.search(self.query) is not None


class ListedOptions(dict[str, Any]):
    """Storage options for the URLs in a list, which someone else may have written."""

    def __init__(self, options: StorageOptions | None, *given: str | None) -> None:
        """`given` are the user's own paths. If none is a URL, the options can only be meant for those in the list."""
        super().__init__(options or {})
        self._given = [path for path in given if isinstance(path, Url)]

    def given_to(self, url: Url) -> StorageOptions:
        if not self._given or any(own.trusts(url) for own in self._given):
            return dict(self)
        return route_options(self) if url.is_web else {}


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
    return _only(_HARMLESS_OPTIONS, options)


def route_options(options: StorageOptions) -> dict[str, Any]:
    """Those that say how to reach any web host, rather than who is asking."""
    return _only(_ROUTE_OPTIONS, options)


def _only(names: frozenset[str], options: StorageOptions) -> dict[str, Any]:
    kept = {name: value for name, value in options.items() if name in names}
    inner = _only(names, options["client_kwargs"]) if options.get("client_kwargs") else {}
    return kept | ({"client_kwargs": inner} if inner else {})

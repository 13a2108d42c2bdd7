"""S3 and stores like it, through s3fs."""

import contextlib
import os
import ssl
import time
import urllib.parse
from typing import Any

import aiohttp
import botocore.exceptions
import fsspec

from feedline.core.urls import Status, StorageOptions, Url
from feedline.sources.remote.protocol import (
    CONNECT_SECONDS,
    IN_FLIGHT,
    SILENT_SECONDS,
    Failure,
    Page,
    Protocol,
    Refused,
    check_size,
    failure_for,
)
from feedline.sources.remote.web import Web, is_proxied, range_header, status_in

_SIGNED_SECONDS = 600
_PASSING_CODES = frozenset({"RequestTimeout", "SlowDown", "Throttling", "ThrottlingException"})
_UNUSABLE_SETTINGS = (
    botocore.exceptions.NoCredentialsError,
    botocore.exceptions.PartialCredentialsError,
    botocore.exceptions.ProfileNotFound,
    botocore.exceptions.ParamValidationError,
)


class S3(Protocol):
    def __init__(self, url: Url) -> None:
        options = {**fsspec.config.conf.get("s3", {}), **url.options}
        if url.user:
            options["key"], _, options["secret"] = map(urllib.parse.unquote, url.user.partition(":"))
        self._may_sign_once, self._refusals = _travels_plainly(options), 0
        options["config_kwargs"] = {
            "max_pool_connections": IN_FLIGHT,
            "connect_timeout": CONNECT_SECONDS,
            "read_timeout": SILENT_SECONDS,
            "retries": {"total_max_attempts": 1},
            "signature_version": "s3v4",
            **(options.get("config_kwargs") or {}),
        }
        self._system = fsspec.filesystem("s3", **options | {"skip_instance_cache": True})
        self._system.retries = 1  # ours would multiply with its own
        bundle = os.environ.get("AWS_CA_BUNDLE")
        trust = {"ssl": ssl.create_default_context(cafile=bundle)} if bundle else {}
        self._web = Web({"encoded": True, "allow_redirects": False, **trust})
        self._signed: dict[str, tuple[float, Url]] = {}

    def _object(self, url: Url) -> dict[str, str]:
        bucket, _, key = url.partition("://")[2].partition("/")
        version = urllib.parse.parse_qs(url.query).get("versionId")
        return {"Bucket": bucket, "Key": key} | ({"VersionId": version[0]} if version else {})

    async def status(self, url: Url) -> Status:
        if not self._object(url)["Key"]:
            raise IsADirectoryError
        response = await self._system._call_s3("head_object", **self._object(url))
        return status_in(response["ResponseMetadata"]["HTTPHeaders"], None)

    async def read(self, url: Url, span: range | None, most: int) -> tuple[bytes, Status]:
        if span is not None and self._may_sign_once and self._refusals <= 2 * IN_FLIGHT:
            with contextlib.suppress(Refused, aiohttp.ClientConnectorError):
                found, self._refusals = await self._web.read(await self._signed_once(url), span, most), 0
                return found
            self._refusals += 1  # a signature may have expired, or the store may take none
            self._signed.pop(url + url.query, None)
        wanted = {} if span is None else {"Range": range_header(span)}
        response = await self._system._call_s3("get_object", **self._object(url), **wanted)
        with contextlib.closing(response["Body"]) as body:
            check_size(response["ContentLength"], most)
            return await body.read(), status_in(response["ResponseMetadata"]["HTTPHeaders"], span)

    async def _signed_once(self, url: Url) -> Url:
        """Building and signing a request costs more than decoding its image, so a shard's reads share a signature."""
        expires, signed = self._signed.get(url + url.query, (0, url))
        if time.monotonic() > expires:
            await self._system.set_session()
            client = await self._system.get_s3(self._object(url)["Bucket"])
            address = await client.generate_presigned_url("get_object", self._object(url), 2 * _SIGNED_SECONDS)
            signed = Url.parse(address)
            self._signed[url + url.query] = time.monotonic() + _SIGNED_SECONDS, signed
            if is_proxied(signed):
                self._may_sign_once = False
                raise Refused("only s3fs knows the way")
        return signed

    async def page(self, folder: Url, following: str | None) -> Page:
        bucket, _, prefix = (folder.rstrip("/") + "/").partition("://")[2].partition("/")
        place = {"ContinuationToken": following} if following else {}
        found = await self._system._call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, Delimiter="/", **place)
        files: dict[str, Status | None] = {
            each["Key"][len(prefix) :]: Status(each["Size"], each["ETag"].strip('"')) if "ETag" in each else None
            for each in found.get("Contents", ())
            if each["Key"] != prefix  # the mark of an empty folder
        }
        folders = [each["Prefix"][len(prefix) : -1] for each in found.get("CommonPrefixes", ())]
        return Page(files, folders, found["NextContinuationToken"] if found["IsTruncated"] else None)

    def failure(self, error: Exception) -> Failure:
        cause = error.__cause__ or error
        if isinstance(cause, _UNUSABLE_SETTINGS):
            return Refused(type(cause).__name__)
        if isinstance(cause, botocore.exceptions.ClientError):
            code = cause.response.get("Error", {}).get("Code")
            if code == "NoSuchBucket":
                return Refused("there is no such bucket")
            status = cause.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            return failure_for(503 if code in _PASSING_CODES else status)
        return self._web.failure(error)


def _travels_plainly(options: StorageOptions) -> bool:
    """Whether a request needs no headers, proxy or certificates that only s3fs would add."""
    settings: dict[str, Any] = {
        **options,
        **(options.get("client_kwargs") or {}),
        **(options.get("config_kwargs") or {}),
    }
    special = ("requester_pays", "s3_additional_kwargs", "proxies", "client_cert")
    return not (any(map(settings.get, special)) or "verify" in settings)

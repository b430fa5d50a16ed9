"""Requests to the API server. They go straight through aiohttp, which costs a third of the generated client's CPU."""

import asyncio
import math
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, NamedTuple

import aiohttp
import msgspec
import structlog
from yarl import URL

from tephra_daemon.kube import metrics
from tephra_daemon.kube.client.credentials import Credentials
from tephra_daemon.kube.client.rate_limiter import PriorityRateLimiter, RequestPriority
from tephra_events.errors import InputError, TephraError
from tephra_events.model.kinds import Kind

Json = dict[str, Any]

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
PAGE_OBJECTS = 500
WATCH_S = 60
"""An idle watch has no heartbeat, so this is how soon a dead connection is noticed."""

_WATCH_QUERY = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(WATCH_S)}
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=45, sock_connect=10)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=WATCH_S + 15)
REFRESH_EVERY_S, _READ_AGAIN_AFTER_S = 30, 1
_MAX_RETRY_AFTER_S = 60

logger = structlog.get_logger()


class ApiError(TephraError):
    """A failed request. With a status of 0 there was no answer, and it may or may not have been carried out."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def inconclusive(self) -> bool:
        return not self.status or self.status >= HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def outdated(self) -> bool:
        """Whether the object has changed or gone, or the one to be created exists already."""
        return self.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


class Page(NamedTuple):
    """One page of a list, with the resourceVersion of the whole list."""

    items: list[Json]
    version: str


class _Request(NamedTuple):
    method: str
    path: str
    priority: RequestPriority
    query: Mapping[str, str | int] | None = None
    body: Json | list[Json] | bytes | None = None
    content_type: str = "application/json"
    check: Callable[[], None] | None = None
    streams: bool = False
    """Whether the content of a successful answer is left unread."""
    accept: str = "application/json"


class Api:
    """A client of one API server. Every method raises ApiError.

    A request that the server throttles is sent again once it allows.
    """

    def __init__(self, credentials: Credentials, requests_per_second: float, *, may_write: bool) -> None:
        self.address = credentials.address
        self._credentials, self._may_write = credentials, may_write
        self._limiter = PriorityRateLimiter(requests_per_second)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"tephra/{version('tephra-scheduler')}"},
        )
        self._refreshed_s, self._read_s = time.monotonic(), -math.inf
        self._credentials_lock = asyncio.Lock()

    async def aclose(self) -> None:
        await self._session.close()

    async def get(self, path: str, priority: RequestPriority, **query: str | int) -> Json:
        return await self._call(_Request("GET", path, priority, query))

    async def post(
        self, path: str, priority: RequestPriority, body: Json, check: Callable[[], None] | None = None, **query: str
    ) -> Json:
        """`check` runs when the request's turn has come, and may raise to call it off."""
        return await self._call(_Request("POST", path, priority, query, body, check=check))

    async def patch(
        self,
        path: str,
        priority: RequestPriority,
        body: Json | list[Json],
        check: Callable[[], None] | None = None,
        content_type: str = MERGE_PATCH,
    ) -> Json:
        return await self._call(_Request("PATCH", path, priority, body=body, content_type=content_type, check=check))

    async def get_protobuf(self, path: str, priority: RequestPriority) -> bytes:
        _, content = await self._send(_Request("GET", path, priority, accept=PROTOBUF))
        return content

    async def put_protobuf(self, path: str, priority: RequestPriority, body: bytes, check: Callable[[], None]) -> Json:
        return await self._call(_Request("PUT", path, priority, body=body, content_type=PROTOBUF, check=check))

    async def pages(self, kind: Kind, priority: RequestPriority, only: str = "") -> AsyncIterator[Page]:
        """One consistent list. If it takes too long, a later page fails with 410."""
        path, selector = _collection(kind, only)
        request = partial(self.get, path, priority, limit=PAGE_OBJECTS, **selector)
        next_page = asyncio.create_task(request())
        try:
            while True:
                found = await next_page
                metadata = found.get("metadata") or {}
                if not metadata.get("resourceVersion"):
                    raise ApiError(f"{self.address} did not answer with a list; is it a Kubernetes API server?")
                if token := metadata.get("continue"):
                    next_page = asyncio.create_task(request(**{"continue": token}))
                    await asyncio.sleep(0)  # the server prepares the next page while this one is read
                yield Page(found.get("items") or [], metadata["resourceVersion"])
                if not token:
                    return
        finally:
            next_page.cancel()

    @asynccontextmanager
    async def watch(self, kind: Kind, after: str, only: str = "") -> AsyncIterator[AsyncIterator[tuple[str, Json]]]:
        """Each event's type and object, until the server ends the watch."""
        path, selector = _collection(kind, only)
        query = _WATCH_QUERY | selector | {"resourceVersion": after}
        response, _ = await self._send(_Request("GET", path, RequestPriority.WATCH, query, streams=True))
        try:
            yield self._events(response)
        finally:
            response.close()

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncIterator[tuple[str, Json]]:
        rest = b""
        with self._as_api_error():
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(_decoder.decode, filter(None, lines)):
                    subject = event.get("object") or {}
                    if event.get("type") == "ERROR":  # the HTTP status was 200
                        raise ApiError(subject.get("message", ""), subject.get("code", 0))
                    yield event.get("type", ""), subject
                await asyncio.sleep(0)  # with data buffered, reading never lets another task run

    async def _call(self, request: _Request) -> Json:
        _, content = await self._send(request)
        with self._as_api_error():
            return _decoder.decode(content)

    async def _send(self, request: _Request) -> tuple[aiohttp.ClientResponse, bytes]:
        method = request.method
        if method != "GET" and not self._may_write:
            raise RuntimeError(f"{method} {request.path} without --act")
        reauthenticated = False
        while True:
            await self._refresh_token()
            async with self._limiter.acquire(request.priority):
                if request.check:
                    request.check()
                with self._as_api_error():
                    response = await self._open(request)
                    succeeded = response.status < HTTPStatus.MULTIPLE_CHOICES
                    content = b"" if request.streams and succeeded else await response.read()
                metrics.REQUESTS.labels(method, response.status).inc()
                if succeeded:
                    return response, content
                status = _status_in(content)
                if pause_s := _retry_after(method, response.status, response.headers, status):
                    self._limiter.pause(pause_s)
                    continue
            if response.status != HTTPStatus.UNAUTHORIZED or reauthenticated:
                raise ApiError(_message(status) or f"{response.status} {response.reason}", response.status)
            await self._reauthenticate()
            reauthenticated = True

    async def _open(self, request: _Request) -> aiohttp.ClientResponse:
        credentials, body = self._credentials, request.body
        headers = {
            "Accept": request.accept,
            "Content-Type": request.content_type,
            "Authorization": credentials.authorization,
        }
        return await self._session.request(
            request.method,
            URL(credentials.server + request.path, encoded=True),  # `Kind.path` has quoted it
            params=request.query,
            data=body if body is None or isinstance(body, bytes) else msgspec.json.encode(body),
            headers={name: value for name, value in headers.items() if value},
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            allow_redirects=False,
            timeout=_WATCH_TIMEOUT if request.streams else _REQUEST_TIMEOUT,
        )

    async def _refresh_token(self) -> None:
        async with self._credentials_lock:
            if time.monotonic() - self._refreshed_s >= REFRESH_EVERY_S:
                await _renew_in_thread(self._credentials.refresh)
                self._refreshed_s = time.monotonic()

    async def _reauthenticate(self) -> None:
        """Read the credentials again, once for all the requests that were refused together."""
        async with self._credentials_lock:
            if time.monotonic() - self._read_s >= _READ_AGAIN_AFTER_S:
                await _renew_in_thread(self._read_credentials_again)
                self._read_s = time.monotonic()

    def _read_credentials_again(self) -> None:
        """`kubectl config use-context` must not move a running bridge to another cluster."""
        fresh = self._credentials.read_again()
        if fresh.server != self._credentials.server:
            raise InputError(f"the kubeconfig now names another server, {fresh.address}")
        self._credentials = fresh

    @contextmanager
    def _as_api_error(self) -> Iterator[None]:
        try:
            yield
        except msgspec.DecodeError:
            raise ApiError(f"{self.address} did not answer with JSON; is it a Kubernetes API server?") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "os_error", None) or getattr(error, "message", None) or error
            raise ApiError(f"no answer from Kubernetes at {self.address}: {str(cause) or 'timed out'}") from None


_decoder = msgspec.json.Decoder(Json)


def _collection(kind: Kind, only: str) -> tuple[str, dict[str, str]]:
    """The path and query for all objects, or only the one with this key. RBAC can grant the latter by name."""
    if not only:
        return kind.path(), {}
    namespace, _, name = only.partition("/")
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    return kind.path(f"{namespace}/"), {"fieldSelector": f"metadata.name={escaped}"}


async def _renew_in_thread(renew: Callable[[], None]) -> None:
    try:
        await asyncio.to_thread(renew)
    except InputError as error:
        logger.warning("the credentials could not be renewed", cause=str(error))


def _status_in(content: bytes) -> Json:
    try:
        return _decoder.decode(content)
    except msgspec.DecodeError:
        return {}


def _disruption_budget_causes(status: Json) -> list[str]:
    """What each disruption budget that stands in the way says."""
    causes = (status.get("details") or {}).get("causes") or ()
    return [cause.get("message", "") for cause in causes if cause.get("reason") == "DisruptionBudget"]


def _message(status: Json) -> str:
    return " ".join([str(status.get("message", "")), *_disruption_budget_causes(status)])[:500]


def _retry_after(method: str, code: int, headers: Mapping[str, str], status: Json) -> float:
    """A disruption budget or a webhook also answers a write with 429, and means no rather than later."""
    if code != HTTPStatus.TOO_MANY_REQUESTS:
        return 0
    asked = headers.get("Retry-After", "")
    if _disruption_budget_causes(status) or (method != "GET" and status.get("kind") == "Status" and not asked):
        return 0
    return min(max(float(asked), 0.1), _MAX_RETRY_AFTER_S) if asked.isascii() and asked.isdigit() else 1

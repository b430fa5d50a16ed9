"""Who a request is from, and which namespaces they may see."""

import asyncio
import hashlib
import hmac
import time
from collections.abc import Awaitable, Callable, Collection, Hashable
from functools import partial
from http import HTTPStatus
from typing import Any, ClassVar, Generic, TypeVar

from tephra_daemon.kube.client.api import Api, ApiError, Json
from tephra_daemon.kube.client.credentials import Credentials
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_events.errors import UnreachableError
from tephra_replay.console.errors import RefusedError
from tephra_replay.console.viewer import Viewer

REMEMBER_S = 30
"""A token or permission that has been revoked keeps working for this long."""
_MOST_REMEMBERED = 100_000
_REVIEWS_PER_S = 500
_TOKEN_REVIEWS = "/apis/authentication.k8s.io/v1/tokenreviews"
_ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"

_Answer = TypeVar("_Answer")


class Access:
    """No authentication: whoever reaches the console sees everything."""

    mode: ClassVar[str] = "none"

    async def viewer(self, token: str, address: str, namespaces: Collection[str]) -> Viewer:
        """The request's user. `namespaces` are all those in the history. Raises RefusedError or UnreachableError."""
        return Viewer(address)

    async def aclose(self) -> None:
        """Close the connection to the API server, if there is one."""


class SharedToken(Access):
    """Whoever has the one token sees everything."""

    mode = "token"

    def __init__(self, token: str) -> None:
        self._digest = _digest(token)

    async def viewer(self, token: str, address: str, namespaces: Collection[str]) -> Viewer:
        if not hmac.compare_digest(_digest(token), self._digest):
            raise _unauthorized(token)
        return Viewer(address)


class KubernetesAccess(Access):
    """A user sees the namespaces in which their own token may list pods."""

    mode = "kubernetes"

    def __init__(self, credentials: Credentials) -> None:
        self._api = Api(credentials, _REVIEWS_PER_S, may_write=True)
        self._users, self._rights = _ReviewCache[Json | None](), _ReviewCache[frozenset[str] | None]()

    async def viewer(self, token: str, address: str, namespaces: Collection[str]) -> Viewer:
        user = await self._users.get(_digest(token), partial(self._user_of, token)) if token else None
        if user is None:
            raise _unauthorized(token)
        known = frozenset(namespaces)
        visible = await self._rights.get((_digest(token), known), partial(self._visible_to, user, known))
        if visible is not None and not known:
            raise RefusedError("the console has not seen any job yet", HTTPStatus.SERVICE_UNAVAILABLE)
        if visible is not None and not visible:
            raise RefusedError(f"{user['username']} may not list pods in any namespace that has had jobs")
        return Viewer(user["username"], visible)

    async def aclose(self) -> None:
        await self._api.aclose()

    async def _user_of(self, token: str) -> Json | None:
        status = await self._review(_TOKEN_REVIEWS, {"token": token})
        return status["user"] if status.get("authenticated") else None

    async def _visible_to(self, user: Json, namespaces: frozenset[str]) -> frozenset[str] | None:
        if await self._may_list_pods(user, ""):
            return None
        names = sorted(filter(None, namespaces))
        allowed = await asyncio.gather(*(self._may_list_pods(user, name) for name in names))
        return frozenset(name for name, may in zip(names, allowed, strict=True) if may)

    async def _may_list_pods(self, user: Json, namespace: str) -> bool:
        who = {"user": user["username"]} | {key: user[key] for key in ("uid", "groups", "extra") if key in user}
        what = {"verb": "list", "resource": "pods", "namespace": namespace}
        return bool((await self._review(_ACCESS_REVIEWS, who | {"resourceAttributes": what})).get("allowed"))

    async def _review(self, path: str, spec: Json) -> Json:
        try:
            status: Json = (await self._api.post(path, RequestPriority.WATCH, {"spec": spec})).get("status", {})
        except ApiError as error:
            advice = "; its service account must be allowed to create tokenreviews and subjectaccessreviews"
            cause = f"{error}{advice}" if error.status == HTTPStatus.FORBIDDEN else error
            raise UnreachableError(f"the console cannot check your access: {cause}") from None
        return status


class _ReviewCache(Generic[_Answer]):
    """A cache of the API server's answers. Concurrent requests share one call, and a failure is not cached."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, tuple[float, asyncio.Future[_Answer]]] = {}

    async def get(self, key: Hashable, ask: Callable[[], Awaitable[_Answer]]) -> _Answer:
        now_s = time.monotonic()
        while self._answers and (
            len(self._answers) >= _MOST_REMEMBERED or next(iter(self._answers.values()))[0] < now_s - REMEMBER_S
        ):
            del self._answers[next(iter(self._answers))]
        if key not in self._answers:
            self._answers[key] = now_s, asyncio.ensure_future(ask())
            self._answers[key][1].add_done_callback(partial(self._forget_if_failed, key))
        return await asyncio.shield(self._answers[key][1])

    def _forget_if_failed(self, key: Hashable, answer: asyncio.Future[Any]) -> None:
        if answer.cancelled() or answer.exception():
            self._answers.pop(key, None)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _unauthorized(token: str) -> RefusedError:
    cause = "that token is not accepted" if token else "give a token, as `Authorization: Bearer TOKEN`"
    return RefusedError(cause, HTTPStatus.UNAUTHORIZED)

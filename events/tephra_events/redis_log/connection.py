"""Connecting to the Redis primary that has a log, and turning its failures into one clear line with no password."""

import copy
import re
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tephra_events.errors import UnreachableError
from tephra_events.redis_log.url import Endpoint, RedisUrl, parse_url

CONNECT_TIMEOUT_S = 3
REPLY_TIMEOUT_S = 10
_MOST_REDIRECTIONS = 4
_ASK_SENTINELS_EVERY_S = 0.5


class RedisFullError(UnreachableError):
    """Redis is at its `maxmemory`. Nothing of the request was written."""


class _Server(NamedTuple):
    endpoint: Endpoint
    client: redis.Redis
    replaced: threading.Event
    """Set once the Sentinels name another primary. This one may go on taking writes, which will be lost."""


class Connection:
    """A Redis client that never repeats a command by itself: a silent retry could write twice.

    All keys of a log are in one slot, so it talks to one server at a time, and looks for it again after a failure.
    Threads may share it.
    """

    def __init__(self, url: str) -> None:
        self._url = parse_url(url)
        self._candidates = list(self._url.endpoints)
        self._server: _Server | None = None
        self._single = False
        self._lock = threading.Lock()

    @property
    def address(self) -> str:
        server = self._server
        return str(server.endpoint if server else self._candidates[0])

    def call(self, *words: str | bytes | int) -> Any:
        return self._request(lambda client: _execute(client, *words))

    def transaction(self, commands: list[tuple[str | bytes, ...]]) -> list[Any]:
        """Run the commands with nothing in between them."""

        def run(client: redis.Redis) -> list[Any]:
            with client.pipeline(transaction=True) as pipeline:
                for words in commands:
                    _execute(pipeline, *words)
                return pipeline.execute()

        return list(self._request(run))

    def single(self) -> "Connection":
        """One socket to the present server, for one thread. It fails rather than connect again.

        So all that is read through it is of one history, with no unnoticed restart or failover in between.
        """
        server, connected = self._locate(), threading.Event()

        def connect_once(connection: redis.Connection) -> None:
            if connected.is_set():
                raise redis.ConnectionError("the connection was closed")
            connected.set()
            connection.on_connect()  # type: ignore[no-untyped-call]

        settings = {**self._url.settings, "redis_connect_func": connect_once}
        single: Connection = copy.copy(self)
        single._server, single._single = server._replace(client=_client(server.endpoint, settings)), True
        return single

    def close(self) -> None:
        if server := self._server:
            server.client.connection_pool.disconnect()

    def _request(self, send: Callable[[redis.Redis], Any]) -> Any:
        for _ in range(_MOST_REDIRECTIONS):
            server = self._locate()
            if server.replaced.is_set() and not self._single:
                self._forget(server, None)
                continue
            try:
                if server.replaced.is_set():
                    raise redis.ConnectionError("the Sentinels have chosen another primary")
                return send(server.client)
            except (redis.RedisError, OSError) as error:
                owner = _moved_to(error, server.endpoint)  # such a command was not run, and may be sent again
                if not self._single and (owner or _may_have_failed_over(error)):
                    self._forget(server, owner)
                if self._single or owner is None:
                    raise _unreachable_error(error, server.endpoint) from None
        raise UnreachableError(
            f"the nodes of the Redis Cluster at {self.address} disagree on which of them has the log"
        )

    def _forget(self, server: _Server, owner: Endpoint | None) -> None:
        with self._lock:
            if self._server is server:
                self._server = None
                if not self._url.service:
                    others = [endpoint for endpoint in self._candidates if endpoint not in (server.endpoint, owner)]
                    self._candidates = list(dict.fromkeys(filter(None, (owner, *others, server.endpoint))))
        server.client.connection_pool.disconnect(inuse_connections=False)

    def _locate(self) -> _Server:
        with self._lock:
            failures = []
            for endpoint in () if self._server else self._candidates:
                try:
                    self._server = self._through_sentinel(endpoint) if self._url.service else self._directly(endpoint)
                    break
                except UnreachableError as error:
                    failures.append(error)
            if self._server is None:
                raise failures[0]
            return self._server

    def _directly(self, endpoint: Endpoint) -> _Server:
        """Connect to a server. In a Redis Cluster the other nodes are noted, to be tried if this one fails."""
        client = _client(endpoint, self._url.settings)
        try:
            with suppress(redis.ResponseError):  # it is no cluster, or this user may not ask
                nodes = (node for slots in _execute(client, "CLUSTER", "SLOTS") for node in slots[2:])
                peers = [Endpoint((node[0] or b"").decode() or endpoint.host, node[1]) for node in nodes]
                self._candidates = list(dict.fromkeys((endpoint, *peers, *self._url.endpoints)))
        except (redis.RedisError, OSError) as error:
            raise _unreachable_error(error, endpoint) from None
        return _Server(endpoint, client, threading.Event())

    def _through_sentinel(self, sentinel: Endpoint) -> _Server:
        with closing(_client(sentinel, self._url.sentinel_settings, CONNECT_TIMEOUT_S)) as client:
            primary = _primary_of(self._url.service, sentinel, client)
        client = _client(primary, self._url.settings)
        try:
            with suppress(redis.exceptions.NoPermissionError):
                if _execute(client, "ROLE")[0] != b"master":
                    raise UnreachableError(f"Redis at {primary} is not the primary yet, or not any more")
        except (redis.RedisError, OSError) as error:
            raise _unreachable_error(error, primary) from None
        server = _Server(primary, client, threading.Event())
        arguments = self._url, primary, weakref.ref(server.replaced)
        threading.Thread(target=_watch_sentinels, args=arguments, name="sentinels", daemon=True).start()
        return server


def _primary_of(service: str, sentinel: Endpoint, client: redis.Redis) -> Endpoint:
    try:
        found = _execute(client, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
    except (redis.RedisError, OSError) as error:
        raise _unreachable_error(error, sentinel, "the Sentinel") from None
    if not found:
        raise UnreachableError(f"the Sentinel at {sentinel} knows no primary named {service!r}")
    return Endpoint(found[0].decode(), int(found[1]))


def _watch_sentinels(url: RedisUrl, primary: Endpoint, replaced_ref: weakref.ref[threading.Event]) -> None:
    """Poll the Sentinels until the primary is replaced or no longer used. The first Sentinel that answers counts."""
    clients = {sentinel: _client(sentinel, url.sentinel_settings, CONNECT_TIMEOUT_S) for sentinel in url.endpoints}
    named = primary
    while named == primary and replaced_ref() is not None:
        time.sleep(_ASK_SENTINELS_EVERY_S)
        for sentinel, client in clients.items():
            with suppress(UnreachableError):
                named = _primary_of(url.service, sentinel, client)
                break
    if replaced := replaced_ref():
        replaced.set()
    for client in clients.values():
        client.close()


def _client(endpoint: Endpoint, settings: Mapping[str, Any], timeout_s: float = REPLY_TIMEOUT_S) -> redis.Redis:
    defaults = {"socket_connect_timeout": CONNECT_TIMEOUT_S, "socket_timeout": timeout_s}
    fixed = {"protocol": 2, "retry": Retry(NoBackoff(), 0), "decode_responses": False}
    return redis.Redis.from_pool(redis.ConnectionPool(**{**defaults, **settings, **fixed, **endpoint.settings}))


def _execute(client: redis.Redis, *words: str | bytes | int) -> Any:
    return client.execute_command(*words)  # type: ignore[no-untyped-call]


def _cause(error: Exception) -> str:
    """A failed transaction's message quotes the command, which says nothing to a user."""
    return str(error).rpartition("caused error: ")[2][:300]


def _moved_to(error: Exception, sender: Endpoint) -> Endpoint | None:
    text = f"MOVED {_cause(error)}" if isinstance(error, redis.exceptions.MovedError) else _cause(error)
    found = re.search(r"MOVED \(?'?[0-9]+ (\S*):([0-9]+)", text)
    return Endpoint(found[1] or sender.host, int(found[2])) if found else None


def _may_have_failed_over(error: Exception) -> bool:
    """Whether another server may be the primary by now."""
    return not isinstance(error, redis.ResponseError) or isinstance(error, redis.ReadOnlyError)


def _unreachable_error(error: Exception, endpoint: Endpoint, what: str = "Redis") -> UnreachableError:
    if not isinstance(error, redis.AuthenticationError | redis.ResponseError):
        return UnreachableError(f"cannot reach {what} at {endpoint}: {error}")
    if isinstance(error, redis.exceptions.AskError | redis.exceptions.TryAgainError):
        return UnreachableError(f"Redis at {endpoint} is moving the log's slot to another node")
    kind = RedisFullError if "used memory > 'maxmemory'" in _cause(error) else UnreachableError
    return kind(f"{what} at {endpoint} refused the request: {_cause(error)}")

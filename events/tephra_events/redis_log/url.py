"""Redis URLs: one server, some nodes of a Redis Cluster, or the Sentinels that know a primary."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis

from tephra_events.errors import InputError

_SCHEME = re.compile(r"(rediss?)(?:\+(sentinel|cluster))?")
_REDIS_PORT, _SENTINEL_PORT = 6379, 26379


class Endpoint(NamedTuple):
    """A server's address. With no port, `host` is the path of a Unix socket."""

    host: str
    port: int | None

    def __str__(self) -> str:
        if self.port is None:
            return self.host
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def settings(self) -> dict[str, Any]:
        return {"path": self.host} if self.port is None else {"host": self.host, "port": self.port}


class RedisUrl(NamedTuple):
    """A parsed Redis URL."""

    endpoints: tuple[Endpoint, ...]
    settings: Mapping[str, Any]
    """For redis-py's connection pool."""
    service: str = ""
    """The primary's name, if the endpoints are Sentinels."""
    sentinel_settings: Mapping[str, Any] = {}

    def __repr__(self) -> str:
        return f"RedisUrl({','.join(map(str, self.endpoints))})"  # the settings contain passwords


def parse_url(url: str) -> RedisUrl:
    try:
        parsed = _parse(url)
        pool = redis.ConnectionPool(**{**parsed.settings, **parsed.endpoints[0].settings})
        pool.connection_class(**pool.connection_kwargs)  # fails on an unknown option, without connecting
    except (ValueError, TypeError, KeyError, redis.RedisError):
        # Neither the URL nor the parser's complaint is shown: both can contain a password.
        raise InputError(
            "the Redis URL is not valid; write redis://HOST:PORT/DB, rediss://HOST:PORT/DB, unix:///PATH or "
            "redis+sentinel://HOST:PORT,HOST:PORT/NAME, with special characters in a password percent-encoded"
        ) from None
    return parsed


def _parse(url: str) -> RedisUrl:
    if url.startswith("unix:"):
        settings = _settings(url)
        return RedisUrl((Endpoint(settings["path"], None),), settings)
    # urlsplit cannot read a list of IPv6 hosts.
    found = re.fullmatch(r"([a-z+]+)://([^/?#]*@)?([^/?#@]*)([^?#]*)(?:\?([^#]*))?", url)
    scheme = _SCHEME.fullmatch(found[1]) if found else None
    if not (found and scheme):
        raise ValueError
    _, login, hosts, path, query = found.groups("")
    options, service = dict(parse_qsl(query)), ""
    if scheme[2] == "sentinel":
        service, _, path = path.removeprefix("/").partition("/")
    if not re.fullmatch(r"/?[0-9]*", path) or (scheme[2] == "sentinel" and not service):
        raise ValueError  # redis-py would use database 0
    own_login = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")} if service else {}
    settings = _settings(f"{scheme[1]}://{login}host/{path.removeprefix('/')}?{urlencode(options)}")
    endpoints = tuple(_endpoint(host, _SENTINEL_PORT if service else _REDIS_PORT) for host in hosts.split(","))
    return RedisUrl(endpoints, settings, unquote(service), {**settings, "db": 0, **own_login})


def _settings(url: str) -> dict[str, Any]:
    return dict(redis.connection.parse_url(url))  # type: ignore[no-untyped-call]


def _endpoint(text: str, default_port: int) -> Endpoint:
    parts = urlsplit(f"//{text}")
    return Endpoint(parts.hostname or "localhost", parts.port or default_port)

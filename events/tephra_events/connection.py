"""Connecting to Redis, and turning its failures into one clear line with no password in it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tephra_events.errors import InputError, UnreachableError

CONNECT_TIMEOUT_S = 3
REPLY_TIMEOUT_S = 10


class Connection:
    """A Redis client that never repeats a command by itself: a silent retry could write twice."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme != "unix" and not re.fullmatch(r"/?[0-9]*", parts.path):
                raise ValueError  # redis-py would use database 0
            self._client = redis.Redis.from_url(
                url,
                protocol=2,
                retry=Retry(NoBackoff(), 0),
                socket_connect_timeout=CONNECT_TIMEOUT_S,
                socket_timeout=REPLY_TIMEOUT_S,
            )
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # fails on an unknown option, without connecting
        except (ValueError, TypeError):
            # Neither the URL nor the parser's complaint is shown: both can hold a password.
            raise InputError(
                "the Redis URL is not valid; write redis://HOST:PORT/DB, rediss://HOST:PORT/DB or unix:///PATH"
            ) from None
        settings = pool.connection_kwargs
        self.address: str = settings.get("path") or f"{settings.get('host', 'localhost')}:{settings.get('port', 6379)}"

    def call(self, *words: str | bytes | int) -> Any:
        with self._translated():
            return self._client.execute_command(*words)  # type: ignore[no-untyped-call]

    def transaction(self, commands: list[tuple[str | bytes, ...]]) -> list[Any]:
        """Run the commands with nothing in between them."""
        with self._translated(), self._client.pipeline(transaction=True) as pipeline:
            for words in commands:
                pipeline.execute_command(*words)  # type: ignore[no-untyped-call]
            return pipeline.execute()

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (redis.AuthenticationError, redis.ResponseError) as error:
            # A failed transaction's message quotes the command, which says nothing to a user.
            cause = str(error).rpartition("caused error: ")[2][:300]
            raise UnreachableError(f"Redis at {self.address} refused the request: {cause}") from None
        except (redis.RedisError, OSError) as error:
            raise UnreachableError(f"cannot reach Redis at {self.address}: {error}") from None

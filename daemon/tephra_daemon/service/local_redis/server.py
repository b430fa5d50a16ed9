"""A real redis-server of the daemon's own: persistent, and reachable only by its user, through a Unix socket."""

import fcntl
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import structlog

from tephra_daemon.service.local_redis.locations import socket_path, socket_url
from tephra_events.errors import InputError, UnreachableError
from tephra_events.redis_log.connection import Connection

START_TIMEOUT_S = 120
STOP_TIMEOUT_S = 10
_POLL_S = 0.02

logger = structlog.get_logger()


class PrivateRedis:
    """The redis-server of a data folder's daemons. It outlives a killed daemon, and the last to leave stops it."""

    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir.resolve() / "redis"
        self._process: subprocess.Popen[bytes] | None = None
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._users = (self._folder / "users.lock").open("w")
        except OSError as error:
            raise InputError(f"{data_dir}: cannot use the data folder: {error.strerror}") from None
        self._socket, self.url = socket_path(data_dir), socket_url(data_dir)

    def __enter__(self) -> "PrivateRedis":
        with self._start_lock():
            fcntl.flock(self._users, fcntl.LOCK_SH)
            self._start_unless_running()
        return self

    def __exit__(self, *_: object) -> None:
        with self._start_lock(), self._users, suppress(BlockingIOError):
            fcntl.flock(self._users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._stop()

    def revive(self) -> None:
        try:
            with self._start_lock():
                self._start_unless_running()
        except UnreachableError as error:
            logger.error("private Redis is down", cause=str(error))

    @contextmanager
    def _start_lock(self) -> Iterator[None]:
        with (self._folder / "start.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _start_unless_running(self) -> None:
        if not self._running():
            self._start()
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self._answers():
            if not self._running() or time.monotonic() > deadline:
                raise UnreachableError(f"the private Redis did not start; see {self._folder / 'redis.log'}")
            time.sleep(_POLL_S)

    def _running(self) -> bool:
        """The server inherits a lock on this file, so the lock lasts exactly as long as the server."""
        if self._process:
            self._process.poll()
        with (self._folder / "server.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _start(self) -> None:
        settings = {
            "port": "0",
            "unixsocket": str(self._socket),
            "unixsocketperm": "700",
            "appendonly": "yes",
            "appendfsync": "always",
            "save": "",
            "maxmemory-policy": "noeviction",
        }
        command = [_find_server(), *(word for name, value in settings.items() for word in (f"--{name}", value))]
        with (self._folder / "server.lock").open("w") as lock, (self._folder / "redis.log").open("ab") as output:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # In a session of its own, Ctrl-C does not reach it before the daemon has given up its lease.
            self._process = subprocess.Popen(
                command,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        logger.info("private Redis started", socket=str(self._socket), pid=self._process.pid)

    def _answers(self) -> bool:
        with closing(Connection(self.url)) as connection, suppress(UnreachableError):
            return bool(connection.call("PING"))
        return False

    def _stop(self) -> None:
        with closing(Connection(self.url)) as connection, suppress(UnreachableError):
            connection.call("SHUTDOWN")
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while self._running() and time.monotonic() < deadline:
            time.sleep(_POLL_S)


def _find_server() -> str:
    """The server's program: on PATH, or beside this Python, which is where `make` puts one."""
    for name in ("redis-server", "valkey-server"):
        if found := shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent):
            return str(Path(found).absolute())
    raise UnreachableError(
        "redis-server is not on PATH. Install it (apt install redis-server, brew install redis, or "
        "conda install -c conda-forge redis-server), or give --redis URL"
    )

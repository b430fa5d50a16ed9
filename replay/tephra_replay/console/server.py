"""The console's life: listen, follow the log, and stop on a signal."""

import asyncio
import logging
import signal
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from typing import NamedTuple

import structlog
from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from tephra_events.errors import InputError
from tephra_replay.console.access import Access
from tephra_replay.console.follower import Follower
from tephra_replay.console.guards import is_loopback
from tephra_replay.console.routes import application
from tephra_replay.console.source import Source

_SHUTDOWN_S = 2

logger = structlog.get_logger()


class Settings(NamedTuple):
    """How the console is served. `access` is called on the running event loop."""

    host: str
    port: int
    allowed_hosts: frozenset[str]
    access: Callable[[], Access]
    tls: ssl.SSLContext | None
    time_limit_s: float


async def serve(source: Source, settings: Settings, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `on_ready` gets the console's URL once the log has been read."""
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    logging.getLogger("aiohttp.server").addFilter(_without_request_text)
    async with AsyncExitStack() as stack:
        follower, access = Follower(source), await stack.enter_async_context(aclosing(settings.access()))
        if settings.allowed_hosts and access.mode == "none":
            logger.warning("--allow-host is set without --auth, so anyone who can reach that host sees everything")
        hosts = {host.lower() for host in (settings.host, *settings.allowed_hosts)} - {"0.0.0.0", "::"}
        app = application(source, follower, access, hosts, settings.time_limit_s)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_S)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        url = await _listen(runner, settings)
        async with asyncio.TaskGroup() as group:
            tasks = group.create_task(follower.run()), group.create_task(_announce(follower, url, on_ready))
            await stopping.wait()
            for task in tasks:
                task.cancel()


async def _listen(runner: web.AppRunner, settings: Settings) -> str:
    try:
        await web.TCPSite(runner, settings.host, settings.port, ssl_context=settings.tls).start()
    except OSError as error:
        raise InputError(f"--listen: cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
    if not (settings.tls or is_loopback(settings.host)):
        logger.warning("tokens are sent unencrypted unless a proxy provides TLS; give --tls-cert and --tls-key")
    scheme = "https" if settings.tls else "http"
    return str(URL.build(scheme=scheme, host=settings.host, port=runner.addresses[0][1], path="/"))


async def _announce(follower: Follower, url: str, on_ready: Callable[[str], None]) -> None:
    await follower.has_tried.wait()
    on_ready(url)


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp quotes the line of a malformed request in its log, and that may be the one with the token."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))

"""/healthz says that the process works, /readyz that it has caught up with the log, and /metrics gives its figures."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import structlog

from tephra_events.errors import InputError


def parse_address(address: str) -> tuple[str, int]:
    """The host and port of --listen. The host defaults to loopback."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise InputError(f"--listen: {address!r} is not HOST:PORT; write it like 127.0.0.1:8080")
    return host.strip("[]") or "127.0.0.1", int(port)


@contextmanager
def serving_probes(
    address: str,
    ready: Callable[[], bool],
    *,
    alive: Callable[[], bool] = lambda: True,
    metrics: Callable[[], bytes] | None = None,
) -> Iterator[None]:
    host, port = parse_address(address)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if metrics and path == "/metrics":
                status, body = 200, metrics()
            else:
                probe = {"/healthz": alive, "/readyz": ready}.get(path)
                status = 404 if probe is None else 200 if probe() else 503
                body = f"{self.responses[status][0]}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes come every few seconds, and would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            if not isinstance(error := sys.exception(), OSError):  # a client that hangs up is no news
                structlog.get_logger().error("a probe failed", exc_info=error)

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise InputError(f"--listen: cannot listen on {address}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()

"""/healthz says that the process lives, and /readyz that it has caught up with the log, as leader or standby."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tephra_events.errors import InputError


@contextmanager
def serving_probes(address: str, ready: Callable[[], bool]) -> Iterator[None]:
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise InputError(f"--listen: {address!r} is not HOST:PORT; write it like 127.0.0.1:8080")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status = {"/healthz": 200, "/readyz": 200 if ready() else 503}.get(self.path.partition("?")[0], 404)
            body = f"{self.responses[status][0]}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes come every few seconds, and would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host.strip("[]") or "127.0.0.1", int(port)), Handler)
    except OSError as error:
        raise InputError(f"--listen: cannot listen on {address}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    with server:
        try:
            yield
        finally:
            server.shutdown()

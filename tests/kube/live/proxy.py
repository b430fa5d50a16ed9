"""Stands between the bridge and the API server, to watch its requests and to make some of them go wrong."""

import json
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import urllib3


class Answered(NamedTuple):
    method: str
    path: str
    status: int
    body: dict | None


class Proxy:
    def __init__(self, plane):
        self.answered = []
        self.withholds = lambda event: False
        """Which watch events never arrive."""
        self._rules, self._holds, self._watches = [], [], set()
        proxy = self

        class Handler(Request):
            def handle_request(self):
                self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.proxy, self.plane = proxy, plane
                with suppress(OSError, urllib3.exceptions.HTTPError):
                    proxy._action_for(f"{self.command} {self.path}")(self)
                    return
                self.close_connection = True

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_request  # noqa: N815

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_):
                """A bridge that is killed resets its connections."""

        self._server, self._lock = Server(("127.0.0.1", 0), Handler), threading.Lock()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        for hold in self._holds:
            hold.drop()
        self._server.shutdown()
        self._server.server_close()

    def on(self, pattern, action, times=1):
        """Have `action` deal with the next requests whose method and path match."""
        self._rules.append([re.compile(pattern), action, times])

    def hold(self, pattern, times=10**6):
        self._holds.append(Hold())
        self.on(pattern, self._holds[-1], times)
        return self._holds[-1]

    def forget_rules(self):
        self._rules = []

    def cut_watches(self):
        for connection in list(self._watches):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def seen(self, pattern, status=None):
        matching = (a for a in list(self.answered) if re.search(pattern, f"{a.method} {a.path}"))
        return [answered for answered in matching if status in (None, answered.status)]

    def _action_for(self, line):
        with self._lock:
            for rule in self._rules:
                if rule[2] and rule[0].search(line):
                    rule[2] -= 1
                    return rule[1]
        return Request.forward


class Hold:
    def __init__(self):
        self.paths, self._over, self._dropped = [], threading.Event(), False
        self.requests = []

    def __call__(self, request):
        self.requests.append(request)
        self.paths.append(request.path)
        self._over.wait()
        request.hang_up() if self._dropped else request.forward()

    def release(self):
        self._over.set()

    def drop(self):
        self._dropped = True
        self._over.set()


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def forward(self):
        answer = self.send_on()
        if "watch=true" in self.path and answer.status == 200:
            self._stream(answer)
        else:
            self.answer(answer.status, answer.read(), answer.headers.get("Retry-After"))

    def lose_the_answer(self):
        self.send_on().read()
        self.hang_up()

    def hang_up(self):
        self.close_connection = True

    def answer(self, status, content, retry_after=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(content)

    def send_on(self):
        names = ("Accept", "Authorization", "Content-Type")
        headers = {name: self.headers[name] for name in names if name in self.headers}
        url = self.plane.url + self.path
        answer = self.plane.http.request(self.command, url, body=self.body, headers=headers, preload_content=False)
        body = json.loads(self.body or "null") if "protobuf" not in headers.get("Content-Type", "") else None
        self.proxy.answered.append(Answered(self.command, self.path, answer.status, body))
        return answer

    def _stream(self, answer):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.proxy._watches.add(self.connection)
        rest = b""
        try:
            for chunk in answer.read_chunked():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if not self.proxy.withholds(json.loads(line)):
                        self.wfile.write(b"%x\r\n%b\n\r\n" % (len(line) + 1, line))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            self.proxy._watches.discard(self.connection)
            answer.close()

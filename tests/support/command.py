"""The `tephra` command and real Redis servers, as processes."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import redis

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PATIENCE_S = 60


def tephra(*words, status=0, **settings):
    done = subprocess.run([BIN / "tephra", *map(str, words)], capture_output=True, text=True, timeout=120, **settings)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(*words, **settings):
    return [json.loads(line) for line in tephra(*words, "-o", "json", **settings).stdout.splitlines()]


def eventually(probe):
    """Wait for something to become true, and return it."""
    deadline = time.monotonic() + PATIENCE_S
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def scrape(port, path="metrics"):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(f"http://127.0.0.1:{port}/{path}", timeout=PATIENCE_S).read().decode()


def metrics(port):
    lines = (line.rpartition(" ") for line in scrape(port).splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


class RedisServer:
    def __init__(self, folder, *settings, program=None):
        """`settings` are lines of redis.conf."""
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)
        self.program = program or shutil.which("redis-server") or shutil.which("redis-server", path=BIN)
        assert self.program, "there is no redis-server; `make test` installs one"
        folder.mkdir(exist_ok=True)
        usual = ["bind 127.0.0.1", f"port {self.port}", "logfile redis.log", "appendonly yes", "appendfsync always"]
        self.sentinel = any(line.startswith("sentinel ") for line in settings)
        (folder / "redis.conf").write_text("\n".join([*usual[: 3 if self.sentinel else None], *settings, ""]))

    def start(self):
        self.process = subprocess.Popen([self.program, "redis.conf", *["--sentinel"] * self.sentinel], cwd=self.folder)
        eventually(self._answers)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

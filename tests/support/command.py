"""The `tephra` command and real Redis servers, as processes."""

import json
import shutil
import socket
import subprocess
import sys
import time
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


class RedisServer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, protocol=2)

    def start(self):
        program = shutil.which("redis-server") or shutil.which("redis-server", path=BIN)
        assert program, "there is no redis-server; `make test` installs one"
        settings = f"--bind 127.0.0.1 --port {self.port} --appendonly yes --appendfsync always --logfile redis.log"
        self.process = subprocess.Popen([program, *settings.split()], cwd=self.folder)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

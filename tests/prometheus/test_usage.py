"""The usage poller, against a real Prometheus that scrapes stand-ins for node_exporter, and a real Redis."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from tephra_cli.commands.usage import usage
from tephra_daemon.scheduler.framework.settings import MetricsSource
from tephra_daemon.service.usage import Prometheus
from tephra_events import InputError, Log, UnreachableError, decode_change
from tests.support import build
from tests.support.command import BIN, RedisServer, eventually, free_port
from tests.support.world import World, binds

BUSY = {"hot": 0.9, "cool": 0.2}
LOGIN = "me:secret"
LOGIN_HASH = "$2b$04$6N.bF6MHVGmQzcqVsqfmVee2SIaz4jR0XN2eNurs2wloOs6utpBBm"


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        busy, seconds = BUSY.get(self.path[1:], 0), time.monotonic()
        lines = [
            f'node_cpu_seconds_total{{cpu="0",mode="idle"}} {seconds * (1 - busy)}',
            f'node_cpu_seconds_total{{cpu="0",mode="user"}} {seconds * busy}',
            f"node_memory_MemAvailable_bytes {1000 * (1 - busy / 2)}",
            "node_memory_MemTotal_bytes 1000",
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("\n".join([*lines, ""]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def exporter():
    with ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def address(exporter, tmp_path_factory):
    program = shutil.which("prometheus") or shutil.which("prometheus", path=BIN)
    assert program, "there is no prometheus; scripts/find-prometheus.sh installs one"
    folder, host = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    targets = [
        {
            "targets": [exporter],
            "labels": {"__metrics_path__": f"/{name}", "instance": f"{name}:9100", "node": name.upper()},
        }
        for name in BUSY
    ]
    scrapes = {
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "nodes", "static_configs": targets}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(scrapes))
    (folder / "web.yml").write_text(json.dumps({"basic_auth_users": {"me": LOGIN_HASH}}))
    words = [
        program,
        f"--web.listen-address={host}",
        "--web.config.file=web.yml",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
    ]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: has_both_nodes(f"http://{LOGIN}@{host}"))
            yield f"http://{LOGIN}@{host}"
        finally:
            process.kill()


def source(url):
    return MetricsSource(url, interval_us=100_000, verifies=True)


def has_both_nodes(url):
    with suppress(UnreachableError):
        return len(Prometheus(source(url)).usage(0).cpu) == len(BUSY)


@pytest.fixture
def redis_url(tmp_path):
    server = RedisServer(tmp_path)
    server.start()
    yield server.url
    server.kill()


def logged(redis_url):
    log = Log(redis_url)
    try:
        return [decode_change(entry).object for entry in log.entries("changes") if entry.type == b"Put"]
    finally:
        log.close()


def test_a_reading_reaches_the_log_and_keeps_pods_off_the_busy_node(address, redis_url):
    done = CliRunner().invoke(usage, ["--prometheus", address, "--redis", redis_url, "--once"])
    assert done.output == "logged the usage of 2 nodes (cluster default)\n"
    [reading] = logged(redis_url)
    assert (reading.cpu, reading.memory) == ({"hot": 90, "cool": 20}, {"hot": 45, "cool": 10})
    world = World(
        build.config("allocate", "usage"),
        *(build.node(name, cpu=1) for name in BUSY),
        reading,
        build.job("j", 2, cpu=1),
    )
    world.now_us = reading.measured_us
    assert binds(world.schedule()) == {"j-w-0": "cool"}


def test_a_leader_polls_the_prometheus_that_its_file_names_from_the_moment_it_is_named(
    address, redis_url, start_daemon, tmp_path
):
    (file := tmp_path / "scheduler.json").write_text(json.dumps(build.helm()))
    daemon = start_daemon("--redis", redis_url, "--config", file).wait_to_say("leading")
    file.write_text(
        json.dumps(
            build.config("allocate", "usage")
            | {"metrics": {"type": "prometheus", "address": address, "interval": "1s"}}
        )
    )
    eventually(lambda: len(logged(redis_url)) >= 2)
    assert "secret" not in daemon.log_path.read_text() + str(list(Log(redis_url).entries("changes")))


def test_another_label_can_name_the_node(address):
    assert set(Prometheus(source(address), "node").usage(0).cpu) == {"HOT", "COOL"}


def test_failures_name_their_cause_and_never_the_password(address, exporter):
    wrong = {
        address.replace("secret", "wrong-secret"): "status 401",
        f"http://{LOGIN}@{exporter}": "does not answer as Prometheus does",
        f"http://{LOGIN}@127.0.0.1:{free_port()}": "cannot reach",
    }
    for url, complaint in wrong.items():
        with pytest.raises(UnreachableError, match=complaint) as caught:
            Prometheus(source(url)).usage(0)
        assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "label"),
    [("127.0.0.1:9090", "a"), ("file:///x", "a"), ("http://127.0.0.1:port", "a"), ("http://127.0.0.1", "a) or up")],
)
def test_an_address_or_label_that_is_none_is_refused(url, label):
    with pytest.raises(InputError):
        Prometheus(source(url), label)

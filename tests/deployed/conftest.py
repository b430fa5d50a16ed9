import pytest

from tests.support.command import ROOT, RedisServer

PROGRAMS = {"redis7": "redis-server", "redis8": "redis-server", "valkey": "valkey-server"}


@pytest.fixture(params=PROGRAMS)
def start_server(request, tmp_path):
    """Each test runs on every supported server. `make test-faults` installs them."""
    program, servers = ROOT / ".tools" / request.param / "bin" / PROGRAMS[request.param], []

    def start(*settings):
        servers.append(RedisServer(tmp_path / f"server-{len(servers)}", *settings, program=program))
        return servers[-1].start()

    yield start
    for started in servers:
        started.kill()

import pytest

from tests.kube.live.proxy import Proxy
from tests.support.command import RedisServer


@pytest.fixture(autouse=True)
def _no_other_cluster(monkeypatch, tmp_path):
    """Even a command that is given no kubeconfig must not find the developer's cluster."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def proxy(plane):
    proxy = Proxy(plane)
    yield proxy
    proxy.close()

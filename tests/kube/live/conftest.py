import pytest

from tephra_events.model.checkpoint import START_ID
from tests.kube.live.cluster import CRDS, Cluster, compile_sources, install_crds
from tests.kube.live.plane import ControlPlane
from tests.kube.live.proxy import Proxy
from tests.support.command import RedisServer, tephra


@pytest.fixture(autouse=True)
def _no_other_cluster(monkeypatch, tmp_path):
    """Even a command that is given no kubeconfig must not find the developer's cluster."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    compile_sources()
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def crds(request):
    flavour = getattr(request, "param", "ours")
    if flavour == "volcano" and not CRDS[flavour]:
        pytest.skip("Volcano's CRDs are not in ../shared/data/volcano-crds")
    return flavour


def pytest_collection_modifyitems(items):
    """Changing the CRDs takes seconds, so the tests that share them run together."""
    items.sort(key=lambda item: hasattr(item, "callspec") and item.callspec.params.get("crds") == "volcano")


@pytest.fixture
def cluster(plane, redis_server, crds, tmp_path):
    """Whatever the test did, no process may have crashed, and the log must verify."""
    install_crds(plane, crds)
    cluster = Cluster(plane, redis_server.url, tmp_path)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()
        print(f"--- {process.args[1]}\n{process.said}")
    cluster.sweep()
    for process in cluster.processes:
        assert "Traceback" not in process.said
        assert plane.bridge_token not in process.said
    if cluster.log.last_id("decisions") != START_ID:
        tephra("replay", "verify", "--strict", *cluster.where)
    cluster.log.close()


@pytest.fixture
def proxy(plane):
    proxy = Proxy(plane)
    yield proxy
    proxy.close()

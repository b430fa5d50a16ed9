import pytest

from tests.kube.live.cluster import CRDS, Cluster, compile_sources, install_crds
from tests.kube.live.plane import ControlPlane


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    compile_sources()
    with ControlPlane(tmp_path_factory.mktemp("plane")) as plane:
        yield plane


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
    install_crds(plane, crds)
    cluster = Cluster(plane, redis_server.url, tmp_path)
    yield cluster
    cluster.stop()
    cluster.sweep()
    cluster.check()

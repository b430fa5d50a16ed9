"""Each test runs beside the stand-ins, and beside Volcano's own programs if they are at hand."""

import pytest

from tests.kube.volcano.programs import RealVolcano, why_absent
from tests.kube.volcano.stand_ins import StandInVolcano
from tests.kube.volcano.workloads import VolcanoCluster, plane_for

VOLCANOS = {"stand-in": StandInVolcano, "real": RealVolcano}


@pytest.fixture(params=VOLCANOS)
def programs(request):
    if request.param == "real" and why_absent():
        pytest.skip(why_absent())
    return request.param


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with plane_for(StandInVolcano, tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture
def plane(request, programs, tmp_path_factory):
    """The real webhooks let nobody delete the queue `default`, so there each test has a fresh install."""
    if programs == "stand-in":
        yield request.getfixturevalue("shared_plane")
        return
    with plane_for(RealVolcano, tmp_path_factory.mktemp("plane")) as plane:
        yield plane


@pytest.fixture
def volcano(plane, programs):
    volcano = VOLCANOS[programs](plane)
    try:
        volcano.start()
        yield volcano
    finally:
        volcano.stop()


@pytest.fixture
def cluster(plane, programs, volcano, redis_server, tmp_path):
    cluster = VolcanoCluster(plane, redis_server.url, tmp_path)
    yield cluster
    cluster.stop()
    if programs == "stand-in":
        volcano.stop_controllers()
        cluster.sweep()
    cluster.check()

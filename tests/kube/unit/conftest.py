import pytest

from tephra_daemon.kube.watch.informer_cache import InformerCache


@pytest.fixture
def sent():
    return []


@pytest.fixture
def cache(sent):
    return InformerCache(sent.append)

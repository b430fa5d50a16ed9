import subprocess
import sys

import pytest

from tests.consumers.support import Scribe
from tests.integration.conftest import cluster, server, start_daemon  # noqa: F401


@pytest.fixture
def scribe(server):  # noqa: F811
    scribe = Scribe(server)
    yield scribe
    scribe.log.close()


@pytest.fixture
def spawn():
    """Starts Python programs, which end with the test."""
    started = []

    def start(*words, **settings):
        started.append(subprocess.Popen([sys.executable, *map(str, words)], text=True, **settings))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()

import subprocess
import sys

import pytest

from tests.events.consuming.support import Scribe


@pytest.fixture
def scribe(server):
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

"""Python plugins that count as installed, without a package."""

from types import SimpleNamespace

from tephra_events import SchedulingPlugin
from tephra_events.plugins import installed
from tests.support import build


def install(monkeypatch, version="1.0", **plugins):
    def entry_point(plugin):
        return SimpleNamespace(load=lambda: plugin, value=plugin.__name__, dist=SimpleNamespace(version=version))

    found = {name: [entry_point(plugin)] for name, plugin in plugins.items()}
    monkeypatch.setattr(installed, "_entry_points", lambda: found)


def preferring(name):
    """A plugin that sends pods to the node of that name, and keeps them off `closed`."""

    class Prefers(SchedulingPlugin):
        def node_fits(self, pod, node):
            return node.name != "closed"

        def node_score(self, pod, node):
            return 1000 * (node.name == name)

    return Prefers


class Fails(SchedulingPlugin):
    def refuse_admission(self, job):
        raise KeyError(job.pods)


def config_with(**entry):
    return build.config("enqueue, allocate", "gang", [{"name": "own", **entry}], "predicates")

"""Python plugins that count as installed, without a package."""

from types import SimpleNamespace

from tephra_events.plugins import installed


def install(monkeypatch, version="1.0", **plugins):
    def entry_point(plugin):
        return SimpleNamespace(load=lambda: plugin, value=plugin.__name__, dist=SimpleNamespace(version=version))

    found = {name: [entry_point(plugin)] for name, plugin in plugins.items()}
    monkeypatch.setattr(installed, "_entry_points", lambda: found)

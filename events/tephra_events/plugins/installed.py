"""The plugins that installed packages offer through entry points. Only one that is asked for is imported."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tephra_events.plugins.api import ENTRY_POINT_GROUP, SchedulingPlugin

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


class InstalledPlugin(NamedTuple):
    """A plugin's class, and the version of its package."""

    plugin: type[SchedulingPlugin]
    version: str


@cache
def _entry_points() -> dict[str, list["EntryPoint"]]:
    from importlib.metadata import entry_points  # it is slow to import, and most configurations never get here

    found: dict[str, list[EntryPoint]] = {}
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(entry_point.name, []).append(entry_point)
    return found


def installed_names() -> list[str]:
    return sorted(_entry_points())


def load(name: str) -> InstalledPlugin:
    """Raises ValueError, with the cause."""
    if name not in _entry_points():
        raise ValueError("it is not installed")
    entry_point, *others = _entry_points()[name]
    if others:
        raise ValueError("more than one installed package offers it; uninstall all but one")
    try:
        plugin = entry_point.load()
    except Exception as error:
        raise ValueError(f"importing {entry_point.value} raised {error!r}") from error
    if not (isinstance(plugin, type) and issubclass(plugin, SchedulingPlugin)):
        raise ValueError(f"{entry_point.value} is not a subclass of tephra_events.SchedulingPlugin")
    return InstalledPlugin(plugin, entry_point.dist.version if entry_point.dist else "0")

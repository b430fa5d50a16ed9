"""The configuration reference, as Markdown, from the tables that the parser reads."""

from collections.abc import Iterable, Iterator

from tephra_daemon.scheduler.config.catalog import ACTIONS, METRICS, REFUSED_PLUGINS, SEARCH_TUNING
from tephra_daemon.scheduler.framework.arguments import Argument, Support
from tephra_daemon.scheduler.framework.flags import FLAGS
from tephra_daemon.scheduler.plugins import PLUGINS, plugin_class

_INTRODUCTION = """# Configuration reference

This page lists every action, plugin, flag and argument of Volcano v1.15.1's scheduler configuration, and those that
Tephra adds. Any other name is refused, unless it is an installed Python plugin. [Configuration](configuration.md)
explains the file, the three kinds of support and Tephra's own settings. `tephra config reference` prints this page."""


def reference() -> str:
    return "\n\n".join(_sections()) + "\n"


def _sections() -> Iterator[str]:
    yield from (_INTRODUCTION, "## Actions")
    yield markdown_table(
        ("Action", "What it does"), ((f"`{name}`", action.summary) for name, action in ACTIONS.items())
    )
    arguments = [(f"`{name}`", argument) for name, action in ACTIONS.items() for argument in action.arguments]
    yield "The arguments of an action go under `configurations`, in an entry with the action's `name`."
    yield _arguments("Action", [*arguments, *(("any", argument) for argument in SEARCH_TUNING)])
    yield "## Plugins"
    yield (
        "A flag turns one of a plugin's functions on or off. A flag that is not listed for a plugin has no "
        "effect on it."
    )
    rows = [(f"`{name}`", Support.HONOURED, plugin.summary, _flags(name)) for name, plugin in PLUGINS.items()]
    rows += [(f"`{name}`", Support.REFUSED, why[0].upper() + why[1:], "") for name, why in REFUSED_PLUGINS.items()]
    yield markdown_table(("Plugin", "Support", "Description", "Flags"), rows)
    yield (
        "All flags are true by default, except `enableHierarchy` and `EnabledClusterOrder`. These flags are "
        "accepted, but have no effect on any plugin:"
    )
    yield markdown_table(
        ("Flag", "Why it has no effect"), ((f"`{name}`", flag.note) for name, flag in FLAGS.items() if flag.note)
    )
    yield "## Plugin arguments"
    yield _arguments("Plugin", ((f"`{name}`", a) for name, plugin in PLUGINS.items() for a in plugin.arguments))
    yield "## The metrics section"
    yield "Tephra reads this section only if `usage` or `rescheduling` is configured, and never writes it to the log."
    yield _arguments("Section", (("`metrics`", argument) for argument in METRICS))


def _flags(name: str) -> str:
    plugin = plugin_class(name, hierarchy=True)
    return ", ".join(f"`{flag}`" for flag, terms in FLAGS.items() if terms.applies_to(plugin))


def _arguments(owner: str, arguments: Iterable[tuple[str, Argument]]) -> str:
    rows = ((name, f"`{a.name}`", a.support, a.default, a.meaning) for name, a in arguments)
    return markdown_table((owner, "Argument", "Support", "Default", "Description"), rows)


def markdown_table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])

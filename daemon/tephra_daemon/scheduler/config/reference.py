"""The configuration reference, as Markdown, from the tables that the parser reads."""

from collections.abc import Iterable, Iterator

from tephra_daemon.scheduler.config.catalog import ACTIONS, METRICS, REFUSED_PLUGINS, SEARCH_TUNING
from tephra_daemon.scheduler.framework.arguments import Argument, Support
from tephra_daemon.scheduler.framework.flags import FLAGS
from tephra_daemon.scheduler.plugins import PLUGINS, plugin_class

_INTRODUCTION = """# Configuration reference

`tephra config reference` prints this page. It lists what Volcano v1.15.1's configuration can say, and whether Tephra
honours it, accepts it without needing it, or refuses it. Anything else is refused as unknown.
[Configuration](configuration.md) explains how the parts work together, and lists Tephra's own settings."""


def reference() -> str:
    return "\n\n".join(_sections()) + "\n"


def _sections() -> Iterator[str]:
    yield from (_INTRODUCTION, "## Actions")
    yield _table(("Action", "What it does"), ((f"`{name}`", action.summary) for name, action in ACTIONS.items()))
    arguments = [(f"`{name}`", argument) for name, action in ACTIONS.items() for argument in action.arguments]
    yield "Their arguments go under `configurations`."
    yield _arguments("Action", [*arguments, *(("any", argument) for argument in SEARCH_TUNING)])
    yield "## Plugins"
    yield "A flag that is not listed for a plugin is accepted, and has no effect on it."
    rows = [(f"`{name}`", Support.HONOURED, plugin.summary, _flags(name)) for name, plugin in PLUGINS.items()]
    rows += [(f"`{name}`", Support.REFUSED, why[0].upper() + why[1:], "") for name, why in REFUSED_PLUGINS.items()]
    yield _table(("Plugin", "Support", "What it does, or why not", "Flags"), rows)
    yield "Flags are true by default, except `enableHierarchy` and `EnabledClusterOrder`. No plugin needs these:"
    yield _table(("Flag", "Why"), ((f"`{name}`", flag.note) for name, flag in FLAGS.items() if flag.note))
    yield "## Plugin arguments"
    yield _arguments("Plugin", ((f"`{name}`", a) for name, plugin in PLUGINS.items() for a in plugin.arguments))
    yield "## The metrics section"
    yield "It is read only if `usage` or `rescheduling` is configured, and is never logged."
    yield _arguments("Section", (("`metrics`", argument) for argument in METRICS))


def _flags(name: str) -> str:
    plugin = plugin_class(name, hierarchy=True)
    return ", ".join(f"`{flag}`" for flag, terms in FLAGS.items() if terms.applies_to(plugin))


def _arguments(owner: str, arguments: Iterable[tuple[str, Argument]]) -> str:
    rows = ((name, f"`{a.name}`", a.support, a.default, a.meaning) for name, a in arguments)
    return _table((owner, "Argument", "Support", "Default", "What it does, or why not"), rows)


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])

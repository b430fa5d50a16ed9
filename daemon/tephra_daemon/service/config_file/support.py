"""Whether a value of a configuration that Tephra accepts has any effect."""

from typing import Any

from tephra_daemon.scheduler.config.catalog import ACTIONS, METRICS, SEARCH_TUNING
from tephra_daemon.scheduler.framework.arguments import Argument, Support, find
from tephra_daemon.scheduler.framework.flags import FLAGS
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.settings import Config, Entry
from tephra_daemon.scheduler.plugins import plugin_class
from tephra_daemon.scheduler.plugins.python_plugin import PythonPlugin
from tephra_daemon.service.config_file.lines import KeyPath
from tephra_events.plugins.hooks import overridden_hooks


def support_of(document: Any, config: Config, steps: KeyPath) -> tuple[Support, str]:
    """Whether the value at `steps` has an effect, and a note on why not. `config` is the parsed `document`."""
    return _inactive(document, config, steps) or _support(document, config, steps)


def _inactive(document: Any, config: Config, steps: KeyPath) -> tuple[Support, str] | None:
    """The verdict on a value that has no effect only because the file lacks what the value depends on."""
    match steps:
        case ("tiers", int(tier), "plugins", int(index), *rest):
            entry = config.tiers[tier][index]
            if entry.plugin.name == "rescheduling" and "shuffle" not in config.actions:
                return Support.UNNEEDED, "It does nothing without the shuffle action"
            if rest == ["arguments", "ancestorReclaimLevel"] and not entry.flags["enableHierarchy"]:
                return Support.UNNEEDED, "It does nothing without enableHierarchy"
        case ("configurations", int(index), "arguments", str(argument)):
            name = document["configurations"][index]["name"]
            has_sla = any(entry.plugin.name == "sla" for tier in config.tiers for entry in tier)
            runs = name in config.actions or (name == "reserve" and has_sla)
            if find(ACTIONS[name].arguments, argument) and not runs:
                return Support.UNNEEDED, f"{name} is not among the actions"
    return None


def _support(document: Any, config: Config, steps: KeyPath) -> tuple[Support, str]:
    match steps:
        case ("tiers", int(tier), "plugins", int(index), "arguments", *inner):
            return _of_argument(config.tiers[tier][index].plugin.arguments, inner)
        case ("tiers", int(tier), "plugins", int(index), str(flag)) if flag in FLAGS:
            plugin = _class_under(flag, config.tiers[tier][index])
            if not FLAGS[flag].applies_to(plugin):
                return Support.UNNEEDED, FLAGS[flag].note or f"It has no effect on the plugin {plugin.name}"
        case ("tiers", int(tier), "plugins", int(index), "name" | "version" as key):
            return _of_name_or_version(config.tiers[tier][index].plugin, key)
        case ("configurations", int(index), *rest):
            names = [entry["name"] for entry in document["configurations"]]
            if names[index] in names[:index]:
                return Support.UNNEEDED, "Only the first entry for an action counts, as in Volcano"
            if rest[0] == "arguments":
                return _of_argument((*ACTIONS[names[index]].arguments, *SEARCH_TUNING), rest[1:])
        case ("metrics", *inner):
            return _of_argument(METRICS, inner) if config.metrics else (Support.UNNEEDED, "No plugin reads usage")
    return Support.HONOURED, ""


def _class_under(flag: str, entry: Entry) -> type[Plugin]:
    if isinstance(entry.plugin, PythonPlugin):
        return type(entry.plugin)
    return plugin_class(entry.plugin.name, hierarchy=flag == "enableHierarchy" or entry.flags["enableHierarchy"])


def _of_name_or_version(plugin: Plugin, key: str) -> tuple[Support, str]:
    if not isinstance(plugin, PythonPlugin):
        return Support.HONOURED, ""
    if key == "version":
        return Support.UNNEEDED, f"The installed version runs, which is {plugin.version}"
    hooks = ", ".join(overridden_hooks(plugin.plugin_class)) or "no hook"
    return Support.HONOURED, f"A Python plugin, version {plugin.version}, with {hooks}"


def _of_argument(arguments: tuple[Argument, ...], steps: list[str | int]) -> tuple[Support, str]:
    names = [step for step in steps if isinstance(step, str)]
    for length in range(len(names), 0, -1):
        if (argument := find(arguments, " > ".join(names[:length]))) and argument.support is not Support.HONOURED:
            return argument.support, argument.meaning
    return Support.HONOURED, ""

"""Volcano's scheduler configuration, with a `tephra` section beside it. Anything unknown is refused by name."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from tephra_daemon.scheduler.config.catalog import ACTIONS, METRICS, REFUSED_PLUGINS, SEARCH_TUNING
from tephra_daemon.scheduler.config.tephra_section import parse_settings
from tephra_daemon.scheduler.framework.arguments import Argument, Support, find, refuse_unlisted
from tephra_daemon.scheduler.framework.flags import FLAGS
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.settings import Config, EarmarkLimits, Entry, MetricsSource
from tephra_daemon.scheduler.plugins import PLUGINS, plugin_class
from tephra_daemon.scheduler.plugins.gang import WholeGangs
from tephra_daemon.scheduler.plugins.min_run_time import MinRunTime
from tephra_daemon.scheduler.plugins.pdb import Pdb
from tephra_daemon.scheduler.plugins.priority import Priority
from tephra_daemon.scheduler.plugins.python_plugin import PythonPlugin, adapter_class
from tephra_events.fields import Fields, describe, suggestion
from tephra_events.plugins.api import SchedulingPlugin
from tephra_events.plugins.installed import InstalledPlugin, installed_names, load

HELM_DEFAULT: Mapping[str, Any] = {
    "actions": "enqueue, allocate, backfill",
    "tiers": [
        {"plugins": [{"name": "priority"}, {"name": "gang", "enablePreemptable": False}, {"name": "conformance"}]},
        {
            "plugins": [
                {"name": "overcommit"},
                {"name": "drf", "enablePreemptable": False},
                *({"name": name} for name in ("predicates", "proportion", "nodeorder", "binpack")),
            ]
        },
    ],
}

_DEEPEST_ARGUMENT = 4


def parse_config(document: object) -> Config:
    """Raises InputError, naming the field."""
    fields = Fields(document)
    fields.refuse_unknown(("actions", "tiers", "configurations", "metrics", "tephra"), "key")
    actions = tuple(_known(fields, "actions", name.strip(), ACTIONS, "action") for name in _action_names(fields))
    arguments = _action_arguments(fields)
    earmark_limits = _earmark_limits(arguments["reserve"])
    built_in = {name: plugins for name, plugins in _gang_action_plugins(arguments).items() if name in actions}
    tiers, logged_tiers = _tiers(fields)
    settings, logged_settings = parse_settings(fields.map("tephra"))
    entries = [entry for tier in tiers for entry in tier]
    sharing = next(filter(None, (entry.plugin.sharing for entry in entries)), None)
    numa_aware = any(entry.plugin.aligns_cpus and entry.flags["enablePredicate"] for entry in entries)
    fair_share = next(filter(None, (entry.plugin.fair_share for entry in entries)), None)
    missing = {entry.plugin.name: entry.fault for entry in entries if entry.fault}
    defragment = {
        one.name: arguments["defragment"].duration(one.name, one.default, may_be_zero=True)
        for one in ACTIONS["defragment"].arguments
    }
    settings = replace(
        settings,
        sharing=sharing,
        numa_aware=numa_aware,
        fair_share=fair_share,
        move_interval_us=defragment["moveInterval"],
        pause=settings.pause or bool(missing),  # to schedule without one of the rules would be a guess
    )
    logged = {"actions": ", ".join(actions), "tiers": logged_tiers, "tephra": logged_settings}
    honoured = {name: _honoured(given, ACTIONS[name].arguments) for name, given in arguments.items()}
    if any(honoured.values()):
        logged["configurations"] = [{"name": name, "arguments": given} for name, given in honoured.items() if given]
    reads_usage = any(entry.plugin.reads_usage for tier in tiers for entry in tier)
    metrics = metrics_source(fields.map("metrics")) if reads_usage and fields.has("metrics") else None
    budgets = next((e.plugin for tier in tiers for e in tier if isinstance(e.plugin, Pdb)), Pdb(Fields(None)))
    return Config(
        actions,
        tiers,
        settings,
        logged,
        earmark_limits,
        built_in,
        budgets,
        MinRunTime(Fields(None)),
        defragment["after"],
        missing,
        metrics,
    )


def _gang_action_plugins(arguments: Mapping[str, Fields]) -> dict[str, list[Plugin]]:
    return {
        "gangpreempt": [WholeGangs(arguments["gangpreempt"]), Priority(Fields(None))],
        "gangreclaim": [WholeGangs(arguments["gangreclaim"])],
    }


def _action_arguments(fields: Fields) -> dict[str, Fields]:
    """As in Volcano, the first entry that names an action counts."""
    arguments: dict[str, Fields] = {}
    for entry in fields.maps("configurations"):
        entry.refuse_unknown(("name", "arguments"), "key")
        name = _known(entry, "name", entry.required_text("name"), ACTIONS, "action")
        refuse_unlisted(entry.map("arguments"), (*ACTIONS[name].arguments, *SEARCH_TUNING), f"argument of {name}")
        arguments.setdefault(name, entry.map("arguments"))
    return {name: arguments.get(name, Fields(None)) for name in ACTIONS}


def _earmark_limits(given: Fields) -> EarmarkLimits:
    default = {argument.name: argument.default for argument in ACTIONS["reserve"].arguments}
    return EarmarkLimits(
        after_us=given.duration("after", default["after"], may_be_zero=True),
        hold_us=given.duration("hold", default["hold"]),
        most_jobs=given.integer("maxJobs", int(default["maxJobs"]), least=0, most=100),
        most_percent=given.integer("maxPercent", int(default["maxPercent"]), least=0, most=100),
        margin_us=given.duration("margin", default["margin"], may_be_zero=True),
    )


def _action_names(fields: Fields) -> list[str]:
    if isinstance(fields.raw.get("actions"), list):
        fields.fail("actions", 'expected one text such as "enqueue, allocate", got a list')
    return fields.required_text("actions").split(",")


def _known(fields: Fields, key: str, name: str, known: Collection[str], what: str) -> str:
    if name in REFUSED_PLUGINS:
        fields.fail(key, f"Tephra does not support Volcano's {name!r}: {REFUSED_PLUGINS[name]}")
    if name not in known:
        fields.fail(key, f"unknown {what} {describe(name)}{suggestion(name, [*known, *REFUSED_PLUGINS])}")
    return name


def metrics_source(given: Fields) -> MetricsSource:
    refuse_unlisted(given, METRICS, "key")
    if (kind := given.text("type", "prometheus")) != "prometheus":
        given.fail("type", f"usage is read only from 'prometheus', not from {describe(kind)}")
    verifies = not given.flag("tls.insecureSkipVerify")
    return MetricsSource(given.required_text("address"), given.duration("interval", "30s"), verifies)


def _tiers(fields: Fields) -> tuple[list[list[Entry]], list[dict[str, Any]]]:
    tiers: list[list[Entry]] = []
    logged = []
    for tier in fields.maps("tiers"):
        tier.refuse_unknown(("plugins",), "key")
        tiers.append([])
        for given in tier.maps("plugins"):
            entry = _entry(given)
            if any(other.plugin.name == entry.plugin.name for entries in tiers for other in entries):
                given.fail("name", f"the plugin {entry.plugin.name!r} is listed twice")
            tiers[-1].append(entry)
        logged.append({"plugins": [_logged(*pair) for pair in zip(tier.maps("plugins"), tiers[-1], strict=True)]})
    return tiers, logged


def _entry(given: Fields) -> Entry:
    name = given.required_text("name")
    if name in REFUSED_PLUGINS or not (name in PLUGINS or given.has("version")):
        _known(given, "name", name, [*PLUGINS, *installed_names()], "plugin")
    given.refuse_unknown(("name", "arguments", *FLAGS, *["version"] * (name not in PLUGINS)), f"flag of {name}")
    flags = {flag: given.flag(flag, terms.default) for flag, terms in FLAGS.items()}
    if name not in PLUGINS:
        return _python_entry(given, name, flags)
    plugin = plugin_class(name, hierarchy=flags["enableHierarchy"])
    refuse_unlisted(given.map("arguments"), plugin.arguments, f"argument of {name}")
    return Entry(plugin(given.map("arguments")), flags)


def _python_entry(given: Fields, name: str, flags: Mapping[str, bool]) -> Entry:
    """Only a logged entry has a `version`. The log must be read whole even where its plugin cannot be loaded."""
    arguments = Fields(_honoured(given.map("arguments"), PythonPlugin.arguments))
    try:
        return Entry(adapter_class(name, load(name))(arguments), flags)
    except ValueError as error:
        if not given.has("version"):
            given.fail("name", f"the plugin {name!r} cannot be used: {error}")
        absent = InstalledPlugin(SchedulingPlugin, given.text("version"))
        return Entry(adapter_class(name, absent)(arguments), flags, str(error))


def _logged(given: Fields, entry: Entry) -> dict[str, Any]:
    logged: dict[str, Any] = {"name": entry.plugin.name}
    logged |= {"version": given.text("version") or entry.plugin.version} if entry.plugin.version else {}
    logged |= {flag: value for flag, value in entry.flags.items() if value != FLAGS[flag].default}
    if arguments := _honoured(given.map("arguments"), entry.plugin.arguments):
        logged["arguments"] = arguments
    return logged


def _honoured(given: Fields, arguments: tuple[Argument, ...]) -> dict[str, Any]:
    names = (name for name in given.names() if (found := find(arguments, name)) and found.support is Support.HONOURED)
    return {name: _loggable(given, name, given.raw[name]) for name in names}


def _loggable(given: Fields, name: str, value: object, depth: int = 0) -> Any:
    if isinstance(value, dict) and depth < _DEEPEST_ARGUMENT:
        return {str(key): _loggable(given, name, inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list) and depth < _DEEPEST_ARGUMENT:
        return [_loggable(given, name, inner, depth + 1) for inner in value]
    if not isinstance(value, str | int | float | None) or (isinstance(value, int) and abs(value) >= 2**63):
        given.fail(name, f"expected a number, text, true or false, got {describe(value)}")
    return value

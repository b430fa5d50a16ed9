"""Volcano's scheduler configuration, with a `tephra` section beside it. Anything unknown is refused by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tephra_daemon.cache.settings import Settings
from tephra_daemon.scheduler.plugin import Plugin
from tephra_daemon.scheduler.plugins import PLUGINS
from tephra_events.fields import Fields, describe, suggestion
from tephra_events.times import MINUTE_US, parse_duration

ACTIONS = ("enqueue", "allocate", "backfill", "preempt", "reclaim")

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

_FLAGS = dict.fromkeys(
    (
        *("enableJobOrder", "enableJobReady", "enableJobPipelined", "enableJobEnqueued", "enableJobStarving"),
        *("enableTaskOrder", "enableQueueOrder", "enablePreemptable", "enableReclaimable", "enablePreemptive"),
        *("enablePredicate", "enableBestNode", "enableNodeOrder", "enableTargetJob", "enableReservedNodes"),
        *("enabledVictim", "enabledOverused", "enabledAllocatable", "enabledHyperNodeOrder"),
        *("enabledHyperNodeGradient", "enabledSubJobReady", "enabledSubJobPipelined", "enabledSubJobOrder"),
    ),
    True,
) | {"enableHierarchy": False, "EnabledClusterOrder": False}

# These tune searches that Tephra does another way. They are accepted so that an existing file loads.
_UNNEEDED_ARGUMENTS = (
    *("predicateErrorCacheEnable", "enableTopologyAwarePreemption", "topologyAwarePreemptWorkerNum"),
    *("minCandidateNodesPercentage", "minCandidateNodesAbsolute", "maxCandidateNodesAbsolute"),
)
_UNSUPPORTED = (
    *("shuffle", "gangpreempt", "gangreclaim", "sla", "pdb", "cdp", "resourcequota", "nodegroup", "tdm", "usage"),
    *("resource-strategy-fit", "task-topology", "rescheduling", "network-topology-aware", "deviceshare"),
    *("numa-aware", "extender"),
)
_DURATIONS = {"reservationTimeout": "10m", "shortGangTimeout": "10m", "backoffFirst": "1s", "backoffLongest": "5m"}
_LONGEST_DURATION_US = 365 * 24 * 60 * MINUTE_US


class Entry(NamedTuple):
    plugin: Plugin
    flags: Mapping[str, bool]


@dataclass(frozen=True)
class Config:
    actions: tuple[str, ...]
    tiers: list[list[Entry]]
    settings: Settings
    document: dict[str, Any]
    """What is logged: only what affects decisions, with every setting spelt out. `metrics` may hold a password."""


def parse_config(document: object) -> Config:
    """Raises InputError, naming the field."""
    fields = Fields(document)
    fields.refuse_unknown(("actions", "tiers", "configurations", "metrics", "tephra"), "key")
    actions = tuple(_known(fields, "actions", name.strip(), ACTIONS, "action") for name in _action_names(fields))
    for action in fields.maps("configurations"):
        action.refuse_unknown(("name", "arguments"), "key")
        _known(action, "name", action.required_text("name"), ACTIONS, "action")
        action.map("arguments").refuse_unknown(_UNNEEDED_ARGUMENTS, "argument")
    tiers, logged_tiers = _tiers(fields)
    settings, logged_settings = _settings(fields.map("tephra"))
    logged = {"actions": ", ".join(actions), "tiers": logged_tiers, "tephra": logged_settings}
    return Config(actions, tiers, settings, logged)


def _action_names(fields: Fields) -> list[str]:
    if isinstance(fields.raw.get("actions"), list):
        fields.fail("actions", 'expected one text such as "enqueue, allocate", got a list')
    return fields.required_text("actions").split(",")


def _known(fields: Fields, key: str, name: str, known: tuple[str, ...], what: str) -> str:
    if name in _UNSUPPORTED:
        fields.fail(key, f"Tephra does not support Volcano's {name!r}; its {what}s are {', '.join(known)}")
    if name not in known:
        fields.fail(key, f"unknown {what} {describe(name)}{suggestion(name, known)}")
    return name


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
    name = _known(given, "name", given.required_text("name"), tuple(PLUGINS), "plugin")
    given.refuse_unknown(("name", "arguments", *_FLAGS), f"flag of {name}")
    flags = {flag: given.flag(flag, default) for flag, default in _FLAGS.items()}
    if flags["enableHierarchy"] and name in ("drf", "capacity"):
        given.fail("enableHierarchy", "Tephra does not support queue trees")
    return Entry(PLUGINS[name](given.map("arguments")), flags)


def _logged(given: Fields, entry: Entry) -> dict[str, Any]:
    logged: dict[str, Any] = {"name": entry.plugin.name}
    logged |= {flag: value for flag, value in entry.flags.items() if value != _FLAGS[flag]}
    arguments = given.map("arguments")
    for name in arguments.names():
        value = arguments.raw[name]
        if not isinstance(value, str | int | float) or (isinstance(value, int) and abs(value) >= 2**63):
            arguments.fail(name, f"expected a number, text, true or false, got {describe(value)}")
        logged.setdefault("arguments", {})[name] = value
    return logged


def _settings(given: Fields) -> tuple[Settings, dict[str, Any]]:
    defaults = Settings()
    logged: dict[str, Any] = {
        "schedulerNames": list(given.texts("schedulerNames") or defaults.scheduler_names),
        "defaultQueue": given.text("defaultQueue", defaults.default_queue),
        "searchBudget": given.integer("searchBudget", defaults.search_budget, least=1, most=10**7),
        "pause": given.flag("pause"),
        "maxEvictionsPerMinute": given.integer("maxEvictionsPerMinute", least=0),
        **{key: given.text(key, default) for key, default in _DURATIONS.items()},
    }
    given.refuse_unknown(logged, "setting")
    durations = {key: _duration(given, key, logged[key]) for key in _DURATIONS}
    settings = Settings(
        scheduler_names=tuple(logged["schedulerNames"]),
        default_queue=logged["defaultQueue"],
        reservation_timeout_us=durations["reservationTimeout"],
        short_gang_timeout_us=durations["shortGangTimeout"],
        backoff_first_us=durations["backoffFirst"],
        backoff_longest_us=durations["backoffLongest"],
        search_budget=logged["searchBudget"],
        pause=logged["pause"],
        max_evictions_per_minute=logged["maxEvictionsPerMinute"],
    )
    return settings, logged


def _duration(given: Fields, key: str, text: str) -> int:
    try:
        duration_us = parse_duration(text)
    except ValueError as error:
        given.fail(key, str(error))
    if not 0 < duration_us <= _LONGEST_DURATION_US:
        given.fail(key, f"must be more than zero and at most a year, got {text!r}")
    return duration_us

"""The names in a configuration. An argument that might hold one, and has no rule here, stops the export."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from tephra_daemon.scheduler.config.catalog import ACTIONS
from tephra_daemon.scheduler.config.parser import parse_config
from tephra_daemon.scheduler.framework.arguments import WILDCARD, Argument, find
from tephra_daemon.scheduler.plugins.python_plugin import PythonPlugin
from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_replay.anonymize.names import NameMap

_NO_NAME = re.compile(r"(?i:true|false)|[-+0-9.e]*|([0-9.]+(ms|s|m|h|d))+|[0-9]+:[0-9]+ *- *[0-9]+:[0-9]+")
_RESOURCE_KEY = "fairshare.resourceKey"
_THRESHOLD_KEYS = ("thresholds", "targetThresholds")

WILDCARDS = {
    f"hypernode.binpack.resources.{WILDCARD}": "resource",
    f"binpack.resources.{WILDCARD}": "resource",
    f"tdm.revocable-zone.{WILDCARD}": "label_value",
    f"{_RESOURCE_KEY}.{WILDCARD}": "queue",
}
"""The category of name that ends an argument's key."""


def anonymous_config(document: Mapping[str, Any], names: NameMap) -> dict[str, Any]:
    """One that the engine refuses becomes another that it refuses. Its own words, such as flags, stay."""
    try:
        config = parse_config(dict(document))
    except InputError:
        return {}
    for plugin in (e.plugin for tier in config.tiers for e in tier if isinstance(e.plugin, PythonPlugin)):
        raise InputError(
            f"--anonymize cannot hide the names that the Python plugin {plugin.name} has in its code and arguments; "
            "export a time in which it was not configured, or export without --anonymize"
        )
    logged, own = config.document, {e.plugin.name: e.plugin.arguments for tier in config.tiers for e in tier}
    own |= {name: action.arguments for name, action in ACTIONS.items()}

    def entry(given: dict[str, Any]) -> dict[str, Any]:
        pairs = given.get("arguments", {}).items()
        renamed = {_key(key, own[given["name"]], names): _value(key, value, names) for key, value in pairs}
        return given | {"arguments": renamed} if renamed else given

    sections: dict[str, Callable[[Any], Any]] = {
        "actions": str,
        "tiers": lambda tiers: [{"plugins": list(map(entry, tier["plugins"]))} for tier in tiers],
        "configurations": lambda entries: list(map(entry, entries)),
        "tephra": lambda settings: {key: _value(key, value, names) for key, value in settings.items()},
    }
    if unknown := sorted(logged.keys() - sections.keys()):
        raise _unknown(unknown[0])
    return {key: sections[key](section) for key, section in logged.items()}


def _key(key: str, arguments: tuple[Argument, ...], names: NameMap) -> str:
    argument = find(arguments, key)
    if argument and not argument.name.endswith(WILDCARD):
        return key
    if argument is None or argument.name not in WILDCARDS:
        raise _unknown(key)
    prefix = argument.name.removesuffix(WILDCARD)
    return f"{prefix}{getattr(names, WILDCARDS[argument.name])(key.removeprefix(prefix))}"


def _value(key: str, value: Any, names: NameMap) -> Any:
    if key.startswith(_RESOURCE_KEY):
        return value and names.resource(_text(value))
    return _VALUES[key](value, names) if key in _VALUES else _plain(key, value)


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, int | float | None) or (isinstance(value, str) and _NO_NAME.fullmatch(value.strip())):
        return value
    raise _unknown(key)


def _numbers(key: str, given: Mapping[str, Any] | None, *words: str) -> dict[str, Any]:
    """Only these keys of a map."""
    return {word: _plain(key, value) for word, value in (given or {}).items() if word in words}


def _resource_list(text: object, names: NameMap) -> str:
    return ", ".join(names.resource(name.strip()) for name in str(text or "").split(","))


def _queue_list(text: object, names: NameMap) -> str:
    return ", ".join(map(names.queue, Fields({"queues": text}).comma_list("queues")))


def _node_label(text: str, names: NameMap) -> str:
    key, _, value = (part.strip() for part in text.partition(":"))
    return f"{names.label_key(key)}:{names.value_under(key, value)}"


def _strategies_by_resource(given: Mapping[str, Any], names: NameMap) -> dict[str, Any]:
    """A name that ends in `*` is spelt out as the resources that it matches, the longest such name last."""
    given = {name: terms for name, terms in given.items() if terms is not None}
    starred = sorted((name for name in given if name.endswith("*")), key=len)
    spelt = {name: given[star] for star in starred for name in names.resources() if name.startswith(star[:-1])}
    return {names.resource(name): terms for name, terms in (spelt | given).items()}


def _scarce_resources(given: Mapping[str, Any], names: NameMap) -> dict[str, Any]:
    """`sra` and `proportional`."""
    renamed = _numbers("sra", given, "enable", "weight") | {"resources": _resource_list(given.get("resources"), names)}
    if weights := given.get("resourceWeight"):
        renamed["resourceWeight"] = {names.resource(name): _plain("sra", value) for name, value in weights.items()}
    if ratios := given.get("resourceProportion"):
        parts = ((key.rpartition("."), _plain("proportional", value)) for key, value in ratios.items())
        renamed["resourceProportion"] = {f"{names.resource(name)}.{kept}": value for (name, _, kept), value in parts}
    return renamed


def _rescheduling_strategies(strategies: list[Mapping[str, Any]], _: NameMap) -> list[dict[str, Any]]:
    """Without the parameters that have no effect."""
    return [
        {
            "name": strategy["name"],
            "params": {b: _numbers(b, (strategy.get("params") or {}).get(b), "cpu", "memory") for b in _THRESHOLD_KEYS},
        }
        for strategy in strategies
    ]


def _exclusive_rules(rules: list[Any] | None, names: NameMap) -> list[dict[str, str]]:
    return [names.labels({key: rule.text(key) for key in rule.names()}) for rule in map(Fields, rules or ())]


def _text(value: object) -> str:
    """As a plugin reads it, which takes a number for a name too."""
    return Fields({"name": value}).text("name")


_VALUES: dict[str, Callable[[Any, NameMap], Any]] = {
    "schedulerNames": lambda listed, names: list(map(names.scheduler, listed)),
    "defaultQueue": lambda name, names: names.queue(name),
    "nodeSelector": lambda listed, names: [_node_label(text, names) for text in listed],
    "binpack.resources": _resource_list,
    "hypernode.binpack.resources": _resource_list,
    "resources": _strategies_by_resource,
    "sra": _scarce_resources,
    "proportional": _scarce_resources,
    "strategies": _rescheduling_strategies,
    "thresholds": lambda given, _: _numbers("thresholds", given, "cpu", "mem"),
    "fairshare.targetQueues": _queue_list,
    "victimCost": lambda choice, _: choice,
    "tdm.time-zone": lambda zone, _: zone,
    "deviceshare.SchedulePolicy": lambda choice, _: choice,
    "deviceshare.KnownGeometriesCMName": lambda name, names: name and names.config_map(_text(name)),
    "deviceshare.KnownGeometriesCMNamespace": lambda name, names: name and names.namespace(_text(name)),
    "deviceshare.GPUExclusiveRules": _exclusive_rules,
}


def _unknown(key: str) -> InputError:
    return InputError(f"--anonymize does not know how to hide {key} in the configuration")

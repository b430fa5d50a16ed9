"""The names in a configuration. An argument that might hold one, and has no rule here, stops the export."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from tephra_daemon.scheduler.config import parse_config
from tephra_events.errors import InputError
from tephra_replay.anonymize.names import Names

_NO_NAME = re.compile(r"(?i:true|false)|[-+0-9.e]*|([0-9.]+(ms|s|m|h|d))+")
_KEYS_WITH_A_NAME = {"binpack.resources.": "resource"}
_LISTS_OF_NAMES = {"binpack.resources": "resource", "schedulerNames": "scheduler", "defaultQueue": "queue"}


def anonymous_config(document: Mapping[str, Any], names: Names) -> dict[str, Any]:
    """One that the engine refuses becomes another that it refuses."""
    try:
        logged = parse_config(dict(document)).document
    except InputError:
        return {}
    for key in logged.keys() - {"actions", "tiers", "tephra"}:
        raise _unknown(key)
    tiers = [{"plugins": [_plugin(plugin, names) for plugin in tier["plugins"]]} for tier in logged["tiers"]]
    return logged | {"tiers": tiers, "tephra": _arguments(logged["tephra"], names)}


def _plugin(plugin: dict[str, Any], names: Names) -> dict[str, Any]:
    """Its name and its flags are words that the engine knows."""
    return plugin | {"arguments": _arguments(plugin["arguments"], names)} if "arguments" in plugin else plugin


def _arguments(arguments: Mapping[str, Any], names: Names) -> dict[str, Any]:
    return {_key(key, names): _value(key, value, names) for key, value in arguments.items()}


def _key(key: str, names: Names) -> str:
    for prefix, sort in _KEYS_WITH_A_NAME.items():
        if key.startswith(prefix):
            return prefix + str(getattr(names, sort)(key.removeprefix(prefix)))
    return key


def _value(key: str, value: Any, names: Names) -> Any:
    if key in _LISTS_OF_NAMES:
        rename: Callable[[str], str] = getattr(names, _LISTS_OF_NAMES[key])
        if isinstance(value, list):
            return [rename(name) for name in value]
        return ", ".join(rename(name.strip()) for name in str(value).split(","))
    if isinstance(value, int | float) or (isinstance(value, str) and _NO_NAME.fullmatch(value)):
        return value
    raise _unknown(key)


def _unknown(key: str) -> InputError:
    return InputError(f"--anonymize does not know how to hide {key} in the configuration")

"""The versions of Python plugins, as `SessionClosed.plugins` and a logged configuration have them."""

from collections.abc import Iterable, Mapping
from typing import Any

MISSING = "missing"
"""The version that is logged for a plugin that could not be loaded, which pauses scheduling."""


def versions_in(plugins: Iterable[str]) -> dict[str, str]:
    """The version of each Python plugin, by name. The built-in plugins have no version, and are left out."""
    return {name: version for name, _, version in (plugin.partition("==") for plugin in plugins) if version}


def logged_versions(config: Mapping[str, Any] | None) -> dict[str, str]:
    entries = (entry for tier in (config or {}).get("tiers", ()) for entry in tier["plugins"])
    return {entry["name"]: entry["version"] for entry in entries if "version" in entry}


def with_versions(config: Mapping[str, Any], versions: Mapping[str, str]) -> dict[str, Any]:
    """A logged configuration in which these plugins have these versions."""

    def edited(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {"version": versions[entry["name"]]} if entry["name"] in versions else entry

    return {**config, "tiers": [{"plugins": list(map(edited, tier["plugins"]))} for tier in config["tiers"]]}


def what_to_install(name: str, version: str) -> str:
    return f"install {f'version {version} of ' if version else ''}the package that offers the plugin {name}"

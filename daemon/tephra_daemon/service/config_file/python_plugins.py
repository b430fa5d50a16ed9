"""The check that a configuration file's Python plugins can be loaded here. A logged configuration need not pass it."""

from dataclasses import replace
from typing import Any

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_daemon.scheduler.framework.settings import Config
from tephra_events.fields import Fields
from tephra_events.plugins.versions import versions_in, what_to_install, with_versions


def parse_runnable(document: object) -> Config:
    """Parse a configuration whose plugins must be installed. Raises InputError, naming the field.

    A file that came from a log has a `version` for each Python plugin. The installed version replaces it.
    """
    config = parse_config(document)
    for given in (given for tier in Fields(document).maps("tiers") for given in tier.maps("plugins")):
        if cause := config.missing_plugins.get(name := given.text("name")):
            given.fail("name", cannot_load(name, given.text("version"), cause))
    return replace(config, document=with_installed_versions(config))


def with_installed_versions(config: Config) -> dict[str, Any]:
    """The configuration's document with the installed versions. A plugin that cannot be loaded keeps its logged one."""
    return with_versions(config.document, versions_in(config.plugin_names))


def cannot_load(name: str, version: str, cause: str) -> str:
    return f"the plugin {name!r} cannot be used: {cause}; {what_to_install(name, version)}"

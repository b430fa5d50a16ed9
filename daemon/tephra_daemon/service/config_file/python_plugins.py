"""What a file's configuration must hold to that a logged one need not: its Python plugins can be loaded here."""

from dataclasses import replace
from typing import Any

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_daemon.scheduler.framework.settings import Config
from tephra_events.fields import Fields
from tephra_events.plugins.versions import versions_in, what_to_install, with_versions


def parse_runnable(document: object) -> Config:
    """Raises InputError, naming the field. A `version`, which a file has if it came from a log, gives way to ours."""
    config = parse_config(document)
    for given in (given for tier in Fields(document).maps("tiers") for given in tier.maps("plugins")):
        if cause := config.missing_plugins.get(name := given.text("name")):
            given.fail("name", cannot_load(name, given.text("version"), cause))
    return replace(config, document=with_installed_versions(config))


def with_installed_versions(config: Config) -> dict[str, Any]:
    """Its document. A plugin that cannot be loaded keeps the version that was logged."""
    return with_versions(config.document, versions_in(config.plugin_names))


def cannot_load(name: str, version: str, cause: str) -> str:
    return f"the plugin {name!r} cannot be used: {cause}; {what_to_install(name, version)}"

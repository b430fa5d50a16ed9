"""The check of the scheduler's configuration, from a file or from Volcano's ConfigMap in the cluster."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from tephra_daemon.doctor.findings import CONFIGURATION, Finding, Level
from tephra_daemon.kube.client.api import Api, ApiError
from tephra_daemon.kube.client.rate_limiter import RequestPriority
from tephra_daemon.kube.client.resources import CONFIG_MAP
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_daemon.scheduler.framework.arguments import Support
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.service.config_file.check import check_config
from tephra_events.errors import InputError
from tephra_events.text import counted

VOLCANO_CONFIG_MAP = "volcano-system/volcano-scheduler-configmap"
_FALLBACK = "the other checks assume the default configuration"
_GIVE_ONE = "Give --config FILE, or --config-map NAMESPACE/NAME"


class Configured(NamedTuple):
    """The findings on a configuration, and the one that the other checks go by."""

    findings: list[Finding]
    config: Config


def check_content(content: bytes, place: str) -> Configured:
    """Check a file's content. Refused values are left out, so that the other checks can still use the rest."""
    try:
        verdicts, config = check_config(content, place)
    except InputError as error:
        return not_read(Level.ERROR, str(error), "Fix the configuration, or give the right file with --config")
    findings = [
        CONFIGURATION.found(
            Level.ERROR,
            f"{place}{f', line {verdict.line}' if verdict.line else ''}: {verdict.subject}: {verdict.note}",
            "Fix or remove that setting, or Tephra will not load the configuration",
        )
        for verdict in verdicts
        if verdict.support is Support.REFUSED
    ]
    if config and config.settings.pause:
        advice = "Set tephra.pause to false when Tephra is to take over"
        findings.append(CONFIGURATION.found(Level.WARNING, f"{place} pauses all scheduling", advice))
    idle = sum(verdict.support is Support.UNNEEDED for verdict in verdicts)
    remark = f"; `tephra config check` lists {counted(idle, 'setting')} with no effect" if idle else ""
    findings = findings or [CONFIGURATION.ok(f"Tephra can run {place}{remark}")]
    return Configured(findings, config or parse_config(HELM_DEFAULT))


async def check_config_map(api: Api, key: str | None) -> Configured:
    """Check the ConfigMap with this `key`, or else Volcano's, which a cluster need not have."""
    place = f"the ConfigMap {key or VOLCANO_CONFIG_MAP}"
    try:
        manifest = await api.get(CONFIG_MAP.path(key or VOLCANO_CONFIG_MAP), RequestPriority.WATCH)
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return not_read(Level.ERROR if key else Level.WARNING, f"{place} does not exist")
        return not_read(Level.UNREACHABLE, f"{place} cannot be read: {error}", "Give --config FILE")
    return check_content(msgspec.json.encode(manifest), place)


def not_read(level: Level, cause: str, advice: str = _GIVE_ONE) -> Configured:
    return Configured([CONFIGURATION.found(level, f"{cause}; {_FALLBACK}", advice)], parse_config(HELM_DEFAULT))

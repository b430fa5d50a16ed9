"""A parsed configuration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tephra_daemon.cache.settings import Settings
from tephra_daemon.scheduler.framework.interface import AdmissionPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.hooks import implements


class Entry(NamedTuple):
    """A configured plugin, with the value of every flag."""

    plugin: Plugin
    flags: Mapping[str, bool]
    fault: str = ""
    """Why a Python plugin cannot be loaded."""


class EarmarkLimits(NamedTuple):
    """The arguments of `reserve`. They bound what sla earmarks too."""

    after_us: int
    hold_us: int
    most_jobs: int
    most_percent: int
    margin_us: int


class MetricsSource(NamedTuple):
    """The Prometheus from which node usage is read."""

    address: str
    interval_us: int
    verifies: bool


@dataclass(frozen=True)
class Config:
    """A scheduler configuration that has been checked, with its plugins built."""

    actions: tuple[str, ...]
    tiers: list[list[Entry]]
    settings: Settings
    document: dict[str, Any]
    """What is logged: only what affects decisions, with every setting spelt out. `metrics` may hold a password."""
    earmark_limits: EarmarkLimits
    gang_action_plugins: Mapping[str, Sequence[Plugin]]
    """The plugins that each configured gang action brings with it."""
    disruption_budgets: Plugin
    """The plugin that keeps evictions within PodDisruptionBudgets: the configured one, or else one with no vote."""
    min_run_time: Plugin
    """The plugin that enforces the queues' minimum run times. It is not configured, and has no vote."""
    defragment_after_us: int
    missing_plugins: Mapping[str, str]
    """The Python plugins that a logged configuration names and that cannot be loaded here, each with the cause."""
    metrics: MetricsSource | None
    """Where usage is to be read, if a plugin needs it and the file says so."""

    @property
    def plugin_names(self) -> tuple[str, ...]:
        """As SessionClosed has them."""
        plugins = (entry.plugin for tier in self.tiers for entry in tier)
        return tuple(f"{plugin.name}=={plugin.version}" if plugin.version else plugin.name for plugin in plugins)

    @property
    def has_queue_tree(self) -> bool:
        """Whether some plugin holds queues to their `spec.parent`."""
        return any(implements(type(e.plugin), AdmissionPlugin.queue_fault) for tier in self.tiers for e in tier)

"""Which of the five hooks a plugin has."""

from tephra_events.plugins.api import SchedulingPlugin

HOOKS = ("job_order", "refuse_admission", "node_fits", "node_score", "protects")


def overridden_hooks(plugin: type[SchedulingPlugin]) -> list[str]:
    return [hook for hook in HOOKS if getattr(plugin, hook) is not getattr(SchedulingPlugin, hook)]

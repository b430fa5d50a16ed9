"""Tephra's own settings: the `tephra` section of the configuration."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from tephra_events.folding.objects import DEFAULT_QUEUE, SCHEDULER_NAMES
from tephra_events.model.objects import Node
from tephra_events.model.times import MINUTE_US, SECOND_US


@dataclass(frozen=True)
class SharingSettings:
    """What the deviceshare plugin's arguments say about how nodes and pods are read."""

    mode: Literal["vgpu", "gpu-memory", "gpu-number"]
    config_map: str
    exclusive_rules: tuple[tuple[tuple[str, str], ...], ...] = ()
    locks_nodes: bool = False
    """Whether the bridge sets the device plugin's lock."""


@dataclass(frozen=True)
class Settings:
    """The settings that apply whichever actions and plugins are configured."""

    scheduler_names: tuple[str, ...] = SCHEDULER_NAMES
    default_queue: str = DEFAULT_QUEUE
    node_selector: tuple[tuple[str, str], ...] = ()
    """Labels with their values. With any given, only the nodes that have one of them are used."""
    reservation_timeout_us: int = 10 * MINUTE_US
    short_gang_timeout_us: int = 10 * MINUTE_US
    backoff_first_us: int = SECOND_US
    backoff_longest_us: int = 5 * MINUTE_US
    search_budget: int = 10_000
    session_search_budget: int = 4000
    pause: bool = False
    max_evictions_per_minute: int = 0
    """Zero means no limit."""
    lend_shares: bool = True
    """Whether proportion lets a queue use capacity beyond its deserved."""
    protect_last_retry: bool = True
    victim_cost: Literal["work", "pods"] = "work"
    restart_cost_us: int = 5 * MINUTE_US
    restart_timeout_us: int = 2 * MINUTE_US
    admission_timeout_us: int = 10 * MINUTE_US
    sharing: SharingSettings | None = None
    numa_aware: bool = False


def is_selected(node: Node, node_selector: Collection[tuple[str, str]]) -> bool:
    return not node_selector or any(node.labels.get(key) == value for key, value in node_selector)

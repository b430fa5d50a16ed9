"""The base class of all plugins."""

from collections.abc import Iterable
from typing import ClassVar

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.settings import SharingSettings
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import (
    AdmissionPlugin,
    HyperNodeScorePlugin,
    OrderPlugin,
    QuotaPlugin,
    ShufflePlugin,
    VictimPlugin,
)
from tephra_daemon.scheduler.hooks import hooks_of, implements
from tephra_daemon.scheduler.placement.interface import FilterPlugin, PlacementPlugin, ScorePlugin
from tephra_events.fields import Fields

PROTOCOLS: tuple[type, ...] = (
    *(OrderPlugin, AdmissionPlugin, QuotaPlugin, VictimPlugin, ShufflePlugin),
    *(PlacementPlugin, FilterPlugin, ScorePlugin, HyperNodeScorePlugin),
)


class Plugin:
    """A scheduling policy that the configuration names. One instance lasts until the configuration changes."""

    name: ClassVar[str]
    summary: ClassVar[str] = ""
    arguments: ClassVar[tuple[Argument, ...]] = ()
    keeps_gangs: ClassVar[bool] = False
    """Whether it enforces a job's minimum: in binds with `enableJobReady`, and in evictions where it votes."""
    reserves_whole_gangs: ClassVar[bool] = False
    """Whether, with `enableJobPipelined`, a job's minimum is reserved together or not at all."""
    orders_by_priority: ClassVar[bool] = False
    """Whether its job order is by priority, which unlike a share does not change from one placement to the next."""
    prefers_low_tiers: ClassVar[bool] = False
    """Whether, with `enabledHyperNodeGradient`, a job goes to the lowest network tier that holds it."""
    hierarchical: ClassVar[bool] = False
    """Whether it is the form of its plugin that `enableHierarchy` selects."""
    reads_usage: ClassVar[bool] = False
    """Whether it needs the nodes' measured usage."""
    aligns_cpus: ClassVar[bool] = False
    """Whether, with `enablePredicate`, pods must fit the nodes' Numatopologies."""
    sharing: SharingSettings | None = None
    """How GPUs are shared, if it has them shared."""

    cluster: Cluster
    now_us: int
    demand: Demand

    def __init_subclass__(cls) -> None:
        """Refuse a class whose hooks would be passed over, or would fail only in some session."""
        super().__init_subclass__()
        for protocol in PROTOCOLS:
            if protocol not in cls.__mro__ and implements(cls, *hooks_of(protocol)):
                raise TypeError(f"{cls.__name__} has a hook of {protocol.__name__}, so it must subclass that")
        needs_state = implements(cls, FilterPlugin.task_rules, ScorePlugin.task_scoring)
        if needs_state and not implements(cls, PlacementPlugin.task_state):
            raise TypeError(f"{cls.__name__} has task_rules or task_scoring, which are never called without task_state")

    def __init__(self, arguments: Fields) -> None:
        """The arguments' names have been checked. Raises InputError for a wrong value."""

    def begin(self, cluster: Cluster, now_us: int) -> None:
        """Called as a session starts. Only the filter and score hooks are called before `open`."""
        self.cluster, self.now_us = cluster, now_us

    def open(self, demand: Demand) -> None:
        """Called once the session knows which jobs can never fit."""
        self.demand = demand

    def timers(self, cluster: Cluster, after_us: int) -> Iterable[int]:
        """The times at which its answers change with no change in the cluster. It is called between sessions."""
        return ()

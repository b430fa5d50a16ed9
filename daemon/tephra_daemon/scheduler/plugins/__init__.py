"""The plugins, by their names in the configuration. Those that Volcano has take its arguments too."""

from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.plugins.cdp import Cdp
from tephra_daemon.scheduler.plugins.conformance import Conformance
from tephra_daemon.scheduler.plugins.gang import Gang
from tephra_daemon.scheduler.plugins.nodes.binpack import Binpack
from tephra_daemon.scheduler.plugins.nodes.deviceshare import DeviceShare
from tephra_daemon.scheduler.plugins.nodes.fragmentation import Fragmentation
from tephra_daemon.scheduler.plugins.nodes.network import NetworkTopologyAware
from tephra_daemon.scheduler.plugins.nodes.nodegroup import NodeGroup, NodeGroupTree
from tephra_daemon.scheduler.plugins.nodes.nodeorder import NodeOrder
from tephra_daemon.scheduler.plugins.nodes.numa_aware import NumaAware
from tephra_daemon.scheduler.plugins.nodes.predicates import Predicates
from tephra_daemon.scheduler.plugins.nodes.rescheduling import Rescheduling
from tephra_daemon.scheduler.plugins.nodes.strategy_fit import StrategyFit
from tephra_daemon.scheduler.plugins.nodes.task_topology import TaskTopology
from tephra_daemon.scheduler.plugins.nodes.usage import Usage
from tephra_daemon.scheduler.plugins.pdb import Pdb
from tephra_daemon.scheduler.plugins.priority import Priority
from tephra_daemon.scheduler.plugins.queues.capacity import Capacity
from tephra_daemon.scheduler.plugins.queues.capacity_tree import CapacityTree
from tephra_daemon.scheduler.plugins.queues.drf import Drf
from tephra_daemon.scheduler.plugins.queues.drf_tree import DrfTree
from tephra_daemon.scheduler.plugins.queues.overcommit import Overcommit
from tephra_daemon.scheduler.plugins.queues.proportion import Proportion
from tephra_daemon.scheduler.plugins.queues.resourcequota import ResourceQuotas
from tephra_daemon.scheduler.plugins.sla import Sla
from tephra_daemon.scheduler.plugins.tdm import Tdm

PLUGINS: dict[str, type[Plugin]] = {
    plugin.name: plugin
    for plugin in (
        *(Priority, Gang, Conformance, Overcommit, Drf, Predicates, Proportion, Capacity, NodeOrder, Binpack),
        *(Sla, Pdb, Cdp, ResourceQuotas, NodeGroup, StrategyFit, TaskTopology, Tdm, Usage, Rescheduling),
        *(NetworkTopologyAware, DeviceShare, Fragmentation, NumaAware),
    )
}
_TREES: dict[str, type[Plugin]] = {plugin.name: plugin for plugin in (CapacityTree, DrfTree, NodeGroupTree)}


def plugin_class(name: str, *, hierarchy: bool) -> type[Plugin]:
    return _TREES[name] if hierarchy and name in _TREES else PLUGINS[name]

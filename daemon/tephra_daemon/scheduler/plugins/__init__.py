"""The plugins, by their names in the configuration."""

from tephra_daemon.scheduler.plugin import Plugin
from tephra_daemon.scheduler.plugins.binpack import Binpack
from tephra_daemon.scheduler.plugins.capacity import Capacity
from tephra_daemon.scheduler.plugins.conformance import Conformance
from tephra_daemon.scheduler.plugins.drf import Drf
from tephra_daemon.scheduler.plugins.gang import Gang
from tephra_daemon.scheduler.plugins.nodeorder import NodeOrder
from tephra_daemon.scheduler.plugins.overcommit import Overcommit
from tephra_daemon.scheduler.plugins.predicates import Predicates
from tephra_daemon.scheduler.plugins.priority import Priority
from tephra_daemon.scheduler.plugins.proportion import Proportion

PLUGINS: dict[str, type[Plugin]] = {
    plugin.name: plugin
    for plugin in (Priority, Gang, Conformance, Overcommit, Drf, Predicates, Proportion, Capacity, NodeOrder, Binpack)
}

"""State that belongs to one feature of the scheduler, and is kept beside the cluster and not in it.

A *feature* here is a subclass of `Feature`, with one instance for each cluster: `ShortGangs.of(cluster)`. It folds
what concerns it, says when it next needs a session, and writes and reads its own fields of a checkpoint.
"""

from tephra_daemon.cache.features.admissions import Admissions
from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.features.moves import Moves
from tephra_daemon.cache.features.past_use import PastUses
from tephra_daemon.cache.features.provisioning import ProvisioningFailures
from tephra_daemon.cache.features.restarts import Restarts
from tephra_daemon.cache.features.searches import Searches
from tephra_daemon.cache.features.short_gangs import ShortGangs
from tephra_daemon.cache.features.starvation import Starvation

CHECKPOINTED: tuple[type[Feature], ...] = (
    Admissions,
    Backoffs,
    Moves,
    PastUses,
    ProvisioningFailures,
    Restarts,
    EvictionHistory,
    Searches,
    ShortGangs,
    Starvation,
)
"""The features whose state follows from past events. The others follow from the objects, or last one session."""

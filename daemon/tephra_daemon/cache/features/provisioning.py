"""The nodes for which a claim's provisioner has given up, which it says by removing the claim's selected node."""

from collections.abc import Iterable
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_events.model.checkpoint import Checkpoint, ProvisioningFailure
from tephra_events.model.objects import PersistentVolumeClaim
from tephra_events.model.times import MINUTE_US

RETRY_AFTER_US = MINUTE_US


class ProvisioningFailures(Feature):
    """The keeper of the catalog's `failures`. A claim's nodes are tried again together, some time after the last."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._catalog = cluster.volumes.catalog

    def note_update(self, old: PersistentVolumeClaim, new: PersistentVolumeClaim, time_us: int) -> None:
        """Call it before the new claim is folded."""
        if old.selected_node and not (new.selected_node or new.volume):
            earlier = self._catalog.failures.get(new.key)
            nodes = tuple(sorted({old.selected_node, *(earlier.nodes if earlier else ())}))
            self._catalog.failures[new.key] = ProvisioningFailure(nodes=nodes, until_us=time_us + RETRY_AFTER_US)

    def expire(self, now_us: int) -> list[str]:
        """Returns the claims that may use every node again."""
        due = [key for key, failure in self._idle().items() if failure.until_us <= now_us]
        for key in due:
            del self._catalog.failures[key]
        return due

    def timers(self) -> Iterable[int]:
        return (failure.until_us for failure in self._idle().values())

    def capture(self) -> dict[str, Any]:
        return {"provisioning_failures": dict(sorted(self._catalog.failures.items()))}

    def prepare(self, checkpoint: Checkpoint) -> None:
        self._catalog.failures.update(checkpoint.provisioning_failures)

    def _idle(self) -> dict[str, ProvisioningFailure]:
        """While another node is being tried nothing is forgotten, or a slow provisioner would get no third."""
        claims = self._catalog.claims
        return {
            key: f for key, f in self._catalog.failures.items() if not (key in claims and claims[key].selected_node)
        }

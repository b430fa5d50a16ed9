"""The bridge's Prometheus metrics. Their names are public."""

from functools import partial
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)
_gauge = partial(Gauge, namespace="tephra_bridge", registry=REGISTRY)
_counter = partial(Counter, namespace="tephra_bridge", registry=REGISTRY)

LEADER = _gauge("leader", "This is 1 while this bridge is the leader.")
ACTS = _gauge("acts", "This is 1 if this bridge was started with --act.")
OTHER_SCHEDULER = _gauge(
    "other_scheduler", "This is 1 while this bridge refuses to act because another scheduler is active."
)
READY = _gauge(
    "ready",
    "This is 1 while this bridge is a standby, or is the leader, has all its watches and does not refuse to act.",
)
DAEMON_UP = _gauge("daemon_up", "This is 1 while this bridge is the leader and its cluster has a leading daemon.")
IN_FLIGHT = _gauge("decisions_in_flight", "The number of binds and evictions that are being carried out.")
HANDSHAKES_WAITING = _gauge(
    "handshakes_waiting", "The number of binds that are waiting for a GPU device plugin to serve an earlier pod."
)
HANDSHAKE_TIMEOUTS = _counter(
    "handshake_timeouts", "The number of pods that a GPU device plugin did not serve within --handshake-timeout."
)
REQUESTS = _counter("requests", "The number of responses from the API server.", ("method", "code"))
EFFECTS = _counter("effects", "The number of binds and evictions that were carried out or refused.", ("type", "result"))
CLAIM_WRITES = _counter(
    "claim_writes", "The number of writes to ResourceClaims that the API server accepted.", ("type",)
)
DRIFT = _counter(
    "drift", "The number of objects that a periodic reconciliation found out of date, and corrected.", ("where",)
)

# A rate misses the first count of a series that did not exist at 0.
for _labels in product(("Bind", "Evict"), ("done", "refused")):
    EFFECTS.labels(*_labels)
for _where in ("watch", "log"):
    DRIFT.labels(_where)


def render() -> bytes:
    return generate_latest(REGISTRY)

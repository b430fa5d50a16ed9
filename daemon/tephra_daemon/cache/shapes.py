"""A shape is what pods with the same request and constraints have in common."""

from collections.abc import Callable, Hashable
from copy import copy
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cache.cards import CardRequest
from tephra_daemon.cache.dra.requests import ClaimObstacle, ClaimsRequest
from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.cache.journal import Journal
from tephra_daemon.cache.matching import index_ports, ports_clash
from tephra_daemon.cache.numa import CpuRequest
from tephra_daemon.cache.podsets import PodSet, PodSetIndex, set_of_selector, set_of_terms
from tephra_daemon.cache.resources import MAX_QUANTITY, Pairs, Resources
from tephra_daemon.cache.sharing import Sharing
from tephra_daemon.cache.storage import NO_STORAGE, Storage, StorageCatalog
from tephra_events.model.constraints import UNCONSTRAINED, Constraints
from tephra_events.model.objects import Pod
from tephra_events.model.quantity import CPU, MEMORY, PODS

SCORING_NAMES = {CPU: "\ud800cpu", MEMORY: "\ud800memory"}
"""Nodes total the requests as scorers count them under these names, beside the real ones.

UTF-8 cannot hold a lone surrogate, so no logged resource has such a name.
"""


_SHAPING = attrgetter("requests", "scoring_requests", "images", "constraints", "namespace")
_TOTALS = attrgetter("request", "on_node", "demand")


class PodAffinityTerm(NamedTuple):
    """A pod's preferred affinity or anti-affinity to other pods or, with no weight, its required anti-affinity."""

    pods: PodSet
    topology_key: str
    weight: int | None


class NodeSelection(Struct, frozen=True, cache_hash=True):
    """The constraints that say which nodes a pod may use at all."""

    rules: Constraints


_ANY_NODE = NodeSelection(UNCONSTRAINED)


def _selection_of(rules: Constraints) -> NodeSelection:
    if rules is UNCONSTRAINED:
        return _ANY_NODE
    return NodeSelection(
        Constraints(node_selector=rules.node_selector, node_affinity=rules.node_affinity, tolerations=rules.tolerations)
    )


class DeviceRequests(NamedTuple):
    """The parts of a node that a pod asks for, of each kind."""

    cards: CardRequest | None = None
    claims: ClaimsRequest | None = None
    cpus: CpuRequest | None = None
    obstacle: ClaimObstacle | None = None


_NO_DEVICES = DeviceRequests()


class Shape:
    """The requests and constraints that some pods share. Placement is worked out once for each shape."""

    def __init__(self, key: Hashable, pod: Pod, storage: Storage, devices: DeviceRequests = _NO_DEVICES) -> None:
        self.key, self.storage = key, storage
        self.cards, self.claims, self.cpus, self.claim_obstacle = devices
        self.devices = devices if self.cards or self.claims or self.cpus else None
        self.classes = self.claims.resources if self.claims else ()
        self.is_local = self.claims is None or self.claims.is_local
        """Whether its fit on a node depends only on that node's pods, rules about other pods aside."""
        self.asked = self
        """The shape of its pods while they have no devices."""
        self._variants: dict[Hashable, Shape] = {}
        charged = (*(self.cards.charged if self.cards else ()), *(self.claims.charged if self.claims else ()))
        requests = {**pod.requests, **dict(charged)}
        # One above the limit fits no node, and keeps sums of requests far from overflow.
        amounts = {name: min(amount, MAX_QUANTITY + 1) for name, amount in requests.items() if amount}
        self.request: Pairs = tuple(sorted((amounts | {PODS: 1}).items()))
        self.amounts = Resources(self.request)
        self.on_node = self.request
        """The part of its request that its node's totals count."""
        self.demand = _plus(self.request, self.claims.beyond_least) if self.claims else self.request
        """What its queue is taken to ask for."""
        self.best_effort = len(self.request) == 1 and not self.claims
        self.scoring = {
            name: min(pod.scoring_requests.get(name, self.amounts[name]), MAX_QUANTITY) for name in SCORING_NAMES
        }
        self.footprint: Pairs = (*self.request, *((SCORING_NAMES[name], n) for name, n in self.scoring.items()))
        self.images = pod.images
        self.constraints = rules = pod.constraints
        self.selection, self.ports = _selection_of(rules), index_ports(rules.host_ports)
        self.affinity_set = set_of_terms(rules.affinity, pod.namespace)
        self.spread_sets = tuple(set_of_selector(spread.selector, pod.namespace) for spread in rules.spread)
        self.affinity_terms = tuple(
            PodAffinityTerm(set_of_terms([term], pod.namespace), term.topology_key, term.weight if preferred else None)
            for terms, preferred in ((rules.anti_affinity, False), (rules.preferred_pods, True))
            for term in terms
        )

    def charged(self, charges: Pairs, on_node: Pairs, *, is_placed: bool) -> "Shape":
        """With these amounts in place of its own: what devices charge depends on which they are, and who shares them.

        `on_node` has those that are less in the node's totals.
        """
        key = charges, on_node, is_placed
        if key not in self._variants:
            variant = copy(self)
            variant.request = _replaced(self.request, charges)
            variant.amounts, variant.on_node = Resources(variant.request), _replaced(variant.request, on_node)
            variant.demand = _plus(variant.request, self.claims.beyond_least if self.claims and not is_placed else ())
            variant.footprint = (*variant.on_node, *self.footprint[len(self.request) :])
            self._variants[key] = self if _TOTALS(variant) == _TOTALS(self) else variant
        return self._variants[key]

    @property
    def pod_sets(self) -> list[PodSet]:
        return [pods for pods in (self.affinity_set, *self.spread_sets, *(s.pods for s in self.affinity_terms)) if pods]


def _replaced(amounts: Pairs, others: Pairs) -> Pairs:
    return tuple(sorted(pair for pair in (dict(amounts) | dict(others)).items() if pair[1]))


def _plus(amounts: Pairs, more: Pairs) -> Pairs:
    total = Resources(amounts)
    total.add(more)
    return tuple(total.present().items())


class Shapes:
    """The shapes of all known pods, indexed by what they say about other pods."""

    def __init__(
        self, catalog: StorageCatalog, claims_of: Callable[[Pod], ClaimsRequest | ClaimObstacle | None]
    ) -> None:
        self._catalog, self._claims_of = catalog, claims_of
        self.sharing: Sharing | None = None
        self.numa_aware = False
        self._last: tuple[object, Shape] | None = None
        self._by_key: dict[Hashable, Shape] = {}
        self.pod_sets = PodSetIndex()
        self.changed_pod_sets = Journal[PodSet]()
        """Those that have joined or left `pod_sets`."""
        self.by_affinity_term: dict[PodSet, dict[Shape, None]] = {}
        self._by_port: dict[int, dict[Shape, None]] = {}

    def of(self, pod: Pod) -> Shape:
        asks = self.sharing or pod.resource_claims or self.numa_aware
        devices = self._devices_of(pod) if asks else _NO_DEVICES
        if self._last and (_SHAPING(pod), devices) == self._last[0] and not pod.claims:
            return self._last[1]  # a job's pods tend to come one after another
        rules = None if pod.constraints is UNCONSTRAINED or pod.constraints == UNCONSTRAINED else pod.constraints
        storage = self._catalog.storage_of(pod) if pod.claims else NO_STORAGE
        key = (
            storage,
            devices,
            frozenset(pod.requests.items()),
            frozenset(pod.scoring_requests.items()),
            pod.images,
            rules and (rules, pod.namespace),
        )
        shape = self._by_key.get(key)
        if shape is None:
            shape = self._by_key[key] = Shape(key, pod, storage, devices)
            self._index(shape)
        self._last = None if pod.claims else ((_SHAPING(pod), devices), shape)
        return shape

    def _devices_of(self, pod: Pod) -> DeviceRequests:
        cards = self.sharing.request(pod) if self.sharing else None
        is_pinned = self.numa_aware and (pod.pinned_cpus or pod.numa_policy)
        cpus = CpuRequest(pod.pinned_cpus, pod.numa_policy) if is_pinned else None
        claims = self._claims_of(pod) if pod.resource_claims else None
        if isinstance(claims, ClaimObstacle):
            return DeviceRequests(cards, None, cpus, claims)
        return DeviceRequests(cards, claims, cpus)

    def clashing_with(self, shape: Shape) -> list[Shape]:
        """The shapes whose pods cannot share a node with one of this, for their host ports."""
        near = {other: None for port, _ in shape.ports for other in self._by_port[port]}
        return [other for other in near if ports_clash(shape.ports, other.ports)]

    def drop(self, shape: Shape) -> None:
        if self._last and self._last[1] is shape:
            self._last = None
        del self._by_key[shape.key]
        for pods in shape.pod_sets:
            if not self.pod_sets.count(pods, -1):
                self.changed_pod_sets.add(pods)
        for term in shape.affinity_terms:
            discard_from(self.by_affinity_term, term.pods, shape)
        for port in shape.constraints.host_ports:
            discard_from(self._by_port, port.port, shape)

    def _index(self, shape: Shape) -> None:
        for pods in shape.pod_sets:
            if self.pod_sets.count(pods, 1) == 1:
                self.changed_pod_sets.add(pods)
        for term in shape.affinity_terms:
            self.by_affinity_term.setdefault(term.pods, {})[shape] = None
        for port in shape.constraints.host_ports:
            self._by_port.setdefault(port.port, {})[shape] = None

"""Resource lists, and a pod's request as Kubernetes works it out."""

from collections.abc import Mapping
from typing import NamedTuple

from tephra_events.fields import INT32_MAX, Fields, suggestion
from tephra_events.model.objects import counted_resource
from tephra_events.model.quantity import CPU, MEMORY, parse_milli, to_units

Milli = dict[str, int]

# What the least- and most-requested scorers count for a container that gives no request.
SCORING_DEFAULTS: Milli = {CPU: 100, MEMORY: 200 * 2**20 * 1000}
_QUOTA_PREFIXES = ("count/", "requests.", "limits.")
_STANDARD = (CPU, MEMORY, "ephemeral-storage")


class PodRequest(NamedTuple):
    requests: dict[str, int]
    scoring_requests: dict[str, int]


def amounts(fields: Fields) -> dict[str, int]:
    """A resource list, without the names that only a ResourceQuota counts."""
    names = (name for name in fields.names() if not name.startswith(_QUOTA_PREFIXES))
    return {name: to_units(name, fields.parsed(name, parse_milli)) for name in names}


def quota_amounts(fields: Fields, *, only_prefixed: bool = False) -> dict[str, int]:
    """A resource list in which `requests.cpu` and `limits.cpu` are in millicores too."""
    names = (name for name in fields.names() if name.startswith(_QUOTA_PREFIXES) or not only_prefixed)
    return {name: to_units(counted_resource(name), fields.parsed(name, parse_milli)) for name in names}


def is_sidecar(container: Fields) -> bool:
    return container.text("restartPolicy") == "Always"


def pod_request(spec: Fields, status: Fields) -> PodRequest:
    """The pod's request. Sums are exact in thousandths, and rounded up once."""
    resizes = _Resizes(status)
    main = [resizes.apply(container) for container in spec.maps("containers")]
    init = [
        (resizes.apply(container), True) if is_sidecar(container) else (_declared(container), False)
        for container in spec.maps("initContainers")
    ]
    real = _peak(main, init)
    scoring = _peak([SCORING_DEFAULTS | c for c in main], [(SCORING_DEFAULTS | c, side) for c, side in init])
    pod_level = resizes.apply_to_pod(_pod_level(spec.map("resources"), real))
    overhead = _listed(spec.map("overhead"))
    requests = _in_units(_sum(real | pod_level, overhead))
    scored = _in_units(_sum(scoring | pod_level, overhead))
    differing = {name: scored.get(name, 0) for name in (CPU, MEMORY) if scored.get(name) != requests.get(name)}
    return PodRequest(requests, differing)


def pod_limits(spec: Fields) -> dict[str, int]:
    """What a ResourceQuota counts as `limits.cpu` and the like."""
    main, init = spec.maps("containers"), spec.maps("initContainers")
    peak = _peak(list(map(_limits, main)), [(_limits(container), is_sidecar(container)) for container in init])
    return _in_units({name: amount for name, amount in (peak | _limits(spec)).items() if name in _STANDARD})


def is_guaranteed(spec: Fields, status: Fields) -> bool:
    """Whether the pod's QoS class is Guaranteed, or would be once the API server has seen it."""
    if qos_class := status.text("qosClass"):
        return qos_class == "Guaranteed"
    main, init, own = spec.maps("containers"), spec.maps("initContainers"), spec.map("resources")
    if own.map("limits") or own.map("requests"):
        peak = _peak(list(map(_declared, main)), [(_declared(container), is_sidecar(container)) for container in init])
        return _is_at_limits(peak | _pod_level(own, peak), _limits(spec))
    return bool(main) and all(_is_at_limits(_declared(container), _limits(container)) for container in main + init)


def _is_at_limits(requests: Milli, limits: Milli) -> bool:
    return all(0 < limits.get(name, 0) == requests.get(name) for name in (CPU, MEMORY))


def whole_cpus(spec: Fields) -> tuple[int, ...]:
    """The CPUs of each container that requests a whole number of them."""
    requested = (_declared(container).get(CPU, 0) for container in spec.maps("containers"))
    return tuple(min(milli // 1000, INT32_MAX) for milli in requested if milli and not milli % 1000)


def _limits(holder: Fields) -> Milli:
    return _listed(holder.map("resources").map("limits"))


def _peak(main: list[Milli], init: list[tuple[Milli, bool]]) -> Milli:
    """The most that runs at once: an init container with the sidecars before it, or all long-running containers."""
    sidecars: Milli = {}
    peak: Milli = {}
    for request, sidecar in init:
        if sidecar:
            sidecars = _sum(sidecars, request)
        else:
            peak = _largest(peak, _sum(sidecars, request))
    return _largest(peak, _sum(sidecars, *main))


def _declared(container: Fields) -> Milli:
    resources = container.map("resources")
    resources.refuse_unknown(("requests", "limits", "claims"), "field")
    return _listed(resources.map("limits")) | _listed(resources.map("requests"))


def _pod_level(resources: Fields, containers: Milli) -> Milli:
    """A pod-level limit fills a request that neither the pod nor a container gives."""
    limits = {name: limit for name, limit in _listed(resources.map("limits")).items() if name not in containers}
    given = limits | _listed(resources.map("requests"))
    return {name: amount for name, amount in given.items() if name in (CPU, MEMORY) or name.startswith("hugepages-")}


class _Resizes:
    """The in-place resizes of a pod. What is resized counts as the largest of what it asks for and what it has."""

    def __init__(self, status: Fields) -> None:
        reported = status.maps("containerStatuses") + status.maps("initContainerStatuses")
        self._reported = {entry.text("name"): entry for entry in reported if entry.has("resources")}
        self._status = status
        self._infeasible = status.text("resize") == "Infeasible" or any(
            (condition.text("type"), condition.text("reason")) == ("PodResizePending", "Infeasible")
            for condition in status.maps("conditions")
        )

    def apply(self, container: Fields) -> Milli:
        entry = self._reported.get(container.text("name"))
        return _declared(container) if entry is None else self._resized(_declared(container), entry)

    def apply_to_pod(self, declared: Milli) -> Milli:
        """The pod-level requests, with any resize applied."""
        if not (declared and self._status.has("resources")):
            return declared
        resized = self._resized(declared, self._status)
        return {name: resized.get(name, amount) for name, amount in declared.items()}

    def _resized(self, declared: Milli, status: Fields) -> Milli:
        allocated = _largest(
            _listed(status.map("resources").map("requests")), _listed(status.map("allocatedResources"))
        )
        return allocated if self._infeasible else _largest(allocated, declared)


def _listed(fields: Fields) -> Milli:
    listed = {}
    for name in fields.names():
        if name not in _STANDARD and "/" not in name and not name.startswith("hugepages-"):
            near = "" if "gpu" in name.lower() else suggestion(name.lower(), _STANDARD)  # gpu is no slip for cpu
            fields.fail(name, f"unknown resource{near or '; write it like nvidia.com/gpu'}")
        listed[name] = fields.parsed(name, parse_milli)
        if "/" in name and "kubernetes.io/" not in name and listed[name] % 1000:
            fields.fail(name, f"{fields.text(name)!r} is not a whole number, which an extended resource must be")
    return listed


def _sum(*lists: Milli) -> Milli:
    total: Milli = {}
    for listed in lists:
        for name, amount in listed.items():
            total[name] = total.get(name, 0) + amount
    return total


def _largest(first: Milli, second: Milli) -> Milli:
    return first | {name: max(amount, first.get(name, 0)) for name, amount in second.items()}


def _in_units(listed: Mapping[str, int]) -> dict[str, int]:
    return {name: to_units(name, amount) for name, amount in listed.items() if amount}

"""The rules of DRA by brute force. It evaluates no CEL: it knows what each of the tests' expressions means."""

from collections import Counter
from itertools import combinations, product
from typing import NamedTuple

from tests.laws import checker
from tests.support import build, dra
from tests.support.model import job_of

LARGE = f"device.capacity['{dra.DRIVER}'].memory.compareTo(quantity('20Gi')) >= 0"
MEANINGS = {
    dra.GPU_CLASS.selectors[0]: lambda _: True,
    dra.is_model("T4"): lambda device: device.attributes["model"] == "T4",
    dra.is_model("A100"): lambda device: device.attributes["model"] == "A100",
    LARGE: lambda device: device.capacity["memory"] >= 20 * 2**30 * 1000,
}


class Result(NamedTuple):
    device: str
    request: str
    admin_access: bool


class Held(NamedTuple):
    """Pods with their nodes, and the results of each allocated claim."""

    pods: list
    claims: dict


def identity(pod, entry):
    return f"ns/{entry.claim}" if entry.claim else (pod.key, entry.name)


def results(devices, entry=None):
    own = (one for one in devices if entry is None or one.claim == entry.name)
    return frozenset(Result(one.device, one.request, one.admin_access) for one in own)


def _held(model, placed, logged):
    claims = {claim.key: results(claim.allocation.devices) for claim in logged}
    for pod, _ in placed:
        decision = model.binds.get(pod.key) or model.reservations.get(pod.key)
        for entry in pod.resource_claims:
            claims.setdefault(identity(pod, entry), results(decision.devices if decision else pod.devices, entry))
    return Held(placed, claims)


def _logged(model):
    return [claim for claim in model.objects.get("ResourceClaim", {}).values() if claim.allocation]


def now(model):
    return _held(model, model.now(), _logged(model))


def later(model, gone=()):
    """Kubernetes clears an allocation with its last pod, and never one that has none."""
    stranded = [claim for claim in _logged(model) if not claim.reserved_for]
    return _held(model, checker.without(model.later(), gone), stranded)


def with_pod(held, pod, node, by_entry):
    claims = {identity(pod, entry): own for entry, own in zip(pod.resource_claims, by_entry, strict=True)}
    return Held([*held.pods, (pod, node)], held.claims | claims)


def _reaches(access, node):
    if access.node or access.selector is None:
        return access.node in ("", node.name)
    return node.labels.get(build.ZONE) in access.selector[0].labels[0].values


def _pools(model, node):
    """Each as whether it is whole, its devices by id, and its counters."""
    by_pool = {}
    for one in model.objects.get("ResourceSlice", {}).values():
        by_pool.setdefault(one.pool, []).append(one)
    for slices in by_pool.values():
        slices = [one for one in slices if one.generation == max(other.generation for other in slices)]
        if any(_reaches(one.access, node) for one in slices):
            devices = {f"{one.driver}/{one.pool}/{device.name}": device for one in slices for device in one.devices}
            counters = {name: amounts["units"] for one in slices for name, amounts in one.counter_sets.items()}
            yield len(slices) == slices[0].slice_count, devices, counters


def _ways(model, pools, request):
    for option in request.options:
        expressions = (*model.objects["DeviceClass"][option.device_class].selectors, *option.selectors)
        selected = [
            name
            for whole, devices, _ in pools
            for name, device in devices.items()
            if whole and all(MEANINGS[expression](device) for expression in expressions)
        ]
        if option.count or (selected and all(whole for whole, *_ in pools)):
            name = f"{request.name}/{option.name}" if option.name else request.name
            for taken in combinations(selected, option.count or len(selected)):
                yield [Result(device, name, option.admin_access) for device in taken]


def _allocations(model, pools, spec):
    known = {name: device for _, devices, _ in pools for name, device in devices.items()}
    for parts in product(*(_ways(model, pools, request) for request in spec.requests)):
        chosen = [known[result.device] for part in parts for result in part]
        distinct = len({result.device for part in parts for result in part}) == len(chosen)
        values = [{d.attributes.get(c.attribute.partition("/")[2]) for d in chosen} for c in spec.constraints]
        if distinct and not any(d.taints for d in chosen) and all(len(v) == 1 and None not in v for v in values):
            yield frozenset(result for part in parts for result in part)


def _can_coexist(pools, claims, own):
    """Only the devices and counters of `own` are judged: a driver may have shrunk what others hold."""
    uses = Counter(result.device for one in claims for result in one if not result.admin_access)
    wanted = {result.device for one in own for result in one if not result.admin_access}
    for _, devices, counters in pools:
        drawn = sum(
            (Counter({s: n["units"] for s, n in devices[d].consumes.items()}) for d in uses if d in devices), Counter()
        )
        if any(drawn[name] > counters[name] for one in wanted & devices.keys() for name in devices[one].consumes):
            return False
    return all(uses[device] == 1 for device in wanted)


def choices(model, pod, node_name, held):
    """Each gives the results of the pod's claims, entry by entry."""
    node, each, new = model.nodes[node_name], [], []
    pools = list(_pools(model, node))
    for entry in pod.resource_claims:
        claim = model.objects.get("ResourceClaim", {}).get(key := identity(pod, entry))
        if entry.claim and claim is None:
            return
        if claim and claim.allocation:
            [term] = claim.allocation.node_selector or [None]
            is_near = not term or (node_name in term.names[0].values if term.names else _in_zone(term, node))
            each.append([results(claim.allocation.devices)] * is_near)
        elif key in held.claims:
            is_near = all(any(result.device in devices for _, devices, _ in pools) for result in held.claims[key])
            each.append([held.claims[key]] * is_near)
        else:
            spec = (claim or model.objects["ResourceClaimTemplate"][f"ns/{entry.template}"]).spec
            each.append(_allocations(model, pools, spec))
        new.append(key not in held.claims)
    for by_entry in product(*each):
        own = [one for one, is_new in zip(by_entry, new, strict=True) if is_new]
        if _can_coexist(pools, [*held.claims.values(), *own], own):
            yield by_entry


def _in_zone(term, node):
    return node.labels.get(build.ZONE) in term.labels[0].values


def is_legal(model, pod, node, devices, held):
    given = tuple(results(devices, entry) for entry in pod.resource_claims)
    return checker.has_room(pod, model.nodes[node], held.pods) and given in choices(model, pod, node, held)


def can_place(model, pods, held):
    """On any nodes and devices."""
    if not pods:
        return True
    nodes = (name for name, node in model.nodes.items() if checker.has_room(pods[0], node, held.pods))
    return any(
        can_place(model, pods[1:], with_pod(held, pods[0], node, by_entry))
        for node in nodes
        for by_entry in choices(model, pods[0], node, held)
    )


def charged(model, queue, placed):
    """The devices of the class `gpu` that a queue's pods have. A shared claim counts once."""
    own = [(pod, node) for pod, node in placed if model.queue_of(job_of(pod)) == queue]
    specs = model.objects.get("ResourceClaim", {}), model.objects.get("ResourceClaimTemplate", {})
    entries = {identity(pod, entry): entry for pod, _ in own for entry in pod.resource_claims}
    count = 0
    for key, allocation in _held(model, own, ()).claims.items():
        spec = (specs[0].get(key) or specs[1][f"ns/{entries[key].template}"]).spec
        of_class = {
            f"{r.name}/{o.name}".rstrip("/") for r in spec.requests for o in r.options if o.device_class == "gpu"
        }
        count += sum(result.request in of_class and not result.admin_access for result in allocation)
    return count

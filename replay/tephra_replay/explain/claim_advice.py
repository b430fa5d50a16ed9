"""Advice for ResourceClaims that no node could ever meet. The scheduler's own test is run on each part alone."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import comb

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.claim_fit import ClaimFit
from tephra_daemon.cache.devices.claim_survey import constraint_text, devices_by_test
from tephra_daemon.cache.dra.allocator import Problem
from tephra_daemon.cache.dra.masks import members
from tephra_daemon.cache.dra.pools import Pool
from tephra_daemon.cache.dra.requests import AskedClaim, ClaimsRequest, Option
from tephra_daemon.cache.model import Free, NodeState
from tephra_replay.devices.claims import extended_resources
from tephra_replay.formatting import some

OUT_OF_STEPS = "its search may have run out of steps"
_SURE_STEPS = 20_000
"""The allocator takes at least so many before it gives up on a node."""
_BY_TEST = {
    "with a taint": "Every device for {} has a taint that it does not tolerate: add a toleration, or fix the device.",
    "skipped for": "Every device for {} uses a field that Tephra does not support: ask for other devices.",
    "not selected": "No device passes the selectors of {}: check them against `tephra get resourceslices -o yaml`.",
    "in a pool": "Every device for {} is in a pool that cannot be used: check the DRA driver.",
    "not of the class": "No device on an eligible node has the class of {}: check the DeviceClass and its driver.",
}
"""By the start of a test's name. The test that the scheduler runs last comes first."""


def advice_on_claims(claims: Sequence[AskedClaim], nodes: Sequence[NodeState]) -> str:
    """`claims` are yet to be allocated. Empty if some node could take them."""
    if not nodes or _ever_met(claims, nodes):
        return ""
    if not any(node.dra.devices for node in nodes):
        return "No ResourceSlice lists devices for an eligible node: check the DRA driver."
    for claim in claims:
        for options in claim.requests:
            if not _ever_met([AskedClaim(claim.name, (options,), ())], nodes):
                return _unmet_request(claim, options, nodes)
    texts = (_unmet_constraint(claim, nodes) for claim in claims)
    if text := next(filter(None, texts), ""):
        return text
    together = "all its requests together"
    return _if_unsure(claims, nodes, together) or f"No node's devices would meet {together}: ask for fewer."


def advice_on_extended_resources(cluster: Cluster, requests: Mapping[str, int]) -> str:
    """For a resource that a DeviceClass names, and that no node offers."""
    for resource, name in extended_resources(cluster).items():
        if requests.get(resource):
            cause = f"Only the DeviceClass {name} offers {resource}, and DRAExtendedResource is not supported"
            return f"{cause}: ask with a ResourceClaim."
    return ""


def _ever_met(claims: Sequence[AskedClaim], nodes: Sequence[NodeState]) -> bool:
    fit = ClaimFit(ClaimsRequest(tuple(replace(claim, key="") for claim in claims)))
    return any(fit.slots_on(node, Free.WHEN_EMPTY) for node in nodes)


def _if_unsure(claims: Sequence[AskedClaim], nodes: Sequence[NodeState], unmet: str) -> str:
    """The allocator does not say whether it gave up. Empty if the search is too small for that on every node."""
    if all(_most_steps(problem) <= _SURE_STEPS for problem in {node.dra.problem(tuple(claims)) for node in nodes}):
        return ""
    return f"Tephra found no devices that meet {unmet}, but {OUT_OF_STEPS}: ask for fewer, or select more narrowly."


def _most_steps(problem: Problem) -> int:
    """An upper bound: every set of devices for a request is tried with every set for those before it."""
    steps, ways = 0, 1
    for request in problem.requests:
        sets = [(comb(one.eligible.bit_count(), one.devices), one.devices) for one in request.choices if one.devices]
        steps += ways * sum(count * size for count, size in sets)
        ways *= sum(count for count, _ in sets)
    return steps


def _overdrawn(option: Option, node: NodeState) -> list[str]:
    """The shared counters that have too little for all the devices that it selects, as `set/counter`."""
    inventory, drawn = node.dra, Counter[tuple[Pool, str, str]]()
    selected = inventory.selected(option.class_selectors + option.selectors).matching & inventory.usable
    for index in () if option.admin_access else members(selected):
        for set_name, amounts in inventory.devices[index].spec.consumes.items():
            drawn.update({(inventory.pool_of[index], set_name, name): amount for name, amount in amounts.items()})
    overdrawn = (key for key, amount in drawn.items() if amount > key[0].counters.get(key[1:], 0))
    return sorted({f"{set_name}/{name}" for _, set_name, name in overdrawn})


def _overlap(request: str, options: Sequence[Option], nodes: Sequence[NodeState]) -> str:
    for node in nodes:
        if counters := next(filter(None, (_overdrawn(option, node) for option in options)), None):
            names = f"the shared counter{'s' * (len(counters) > 1)} {some(counters, 2)}"
            return f"On {node.name}, all the devices of {request} together would exceed {names}: set a count."
    return ""


def _unmet_request(claim: AskedClaim, options: Sequence[Option], nodes: Sequence[NodeState]) -> str:
    """Advice on the test that stopped the devices which passed the most tests."""
    request = f"the request {claim.name}/{options[0].name.partition('/')[0]}"
    tests = [test for option in options for test in devices_by_test(claim, option, nodes)]
    if all(test.startswith(tuple(_BY_TEST)) for test in tests):
        texts = (text for start, text in _BY_TEST.items() if any(test.startswith(start) for test in tests))
        return next(texts, "").format(request)
    if unsure := _if_unsure([AskedClaim(claim.name, (tuple(options),), ())], nodes, request):
        return unsure
    if counts := [option.count for option in options if option.count]:
        return f"No eligible node has the {min(counts)} devices that {request} asks for: ask for fewer."
    if overlap := _overlap(request, options, nodes):
        return overlap
    return f"No eligible node can give {request} every device that it selects: set a count."


def _unmet_constraint(claim: AskedClaim, nodes: Sequence[NodeState]) -> str:
    if _ever_met([replace(claim, constraints=())], nodes):
        for constraint in claim.constraints:
            if not _ever_met([replace(claim, constraints=(constraint,))], nodes):
                unmet = f"{constraint_text(constraint)} of the claim {claim.name}"
                unsure = _if_unsure([replace(claim, constraints=(constraint,))], nodes, unmet)
                return unsure or f"No node's devices meet {unmet}: check the attribute's name, or ask for fewer."
    return ""

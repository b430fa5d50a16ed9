"""Words for claims that no node's devices could ever meet. The scheduler's own test is asked of each part alone."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.claim_fit import ClaimFit
from tephra_daemon.cache.devices.claim_survey import devices_by_test
from tephra_daemon.cache.dra.requests import AskedClaim, ClaimsRequest, Option
from tephra_daemon.cache.model import Free, NodeState
from tephra_events.model.dra import DeviceConstraint
from tephra_replay.claim_views import extended_resources

_BY_TEST = {
    "with a taint": "Every device for {} has a taint that it does not tolerate: add a toleration, or mend the device.",
    "skipped for": "Every device for {} uses a field that Tephra does not support: ask for other devices.",
    "not selected": "No device passes the selectors of {}: check them against `tephra get resourceslices -o yaml`.",
    "in a pool": "Every device for {} is in a pool that cannot be used: check the DRA driver.",
    "not of the class": "No device open to it is of the class of {}: check the DeviceClass and its driver.",
}
"""By how a test's name begins, from the last that is made to the first."""


def claim_slip(claims: Sequence[AskedClaim], nodes: Sequence[NodeState]) -> str:
    """`claims` are yet to be allocated. Empty if some node could take them."""
    if not nodes or _ever_met(claims, nodes):
        return ""
    if not any(node.dra.devices for node in nodes):
        return "No ResourceSlice gives devices to a node open to it: check the DRA driver."
    for claim in claims:
        for options in claim.requests:
            if not _ever_met([AskedClaim(claim.name, (options,), ())], nodes):
                return _unmet_request(claim, options, nodes)
    slips = (_unmet_constraint(claim, nodes) for claim in claims)
    return next(filter(None, slips), "No node's devices would meet all its requests together: ask for fewer.")


def extended_resource_slip(cluster: Cluster, requests: Mapping[str, int]) -> str:
    """For a resource that a DeviceClass names, and that no node offers."""
    for resource, name in extended_resources(cluster).items():
        if requests.get(resource):
            cause = f"Only the DeviceClass {name} offers {resource}, and DRAExtendedResource is not supported"
            return f"{cause}: ask with a ResourceClaim."
    return ""


def constraint_text(constraint: DeviceConstraint) -> str:
    return f"{'distinctAttribute' if constraint.distinct else 'matchAttribute'} {constraint.attribute}"


def _ever_met(claims: Sequence[AskedClaim], nodes: Sequence[NodeState]) -> bool:
    fit = ClaimFit(ClaimsRequest(tuple(replace(claim, key="") for claim in claims)))
    return any(fit.slots_on(node, Free.WHEN_EMPTY) for node in nodes)


def _unmet_request(claim: AskedClaim, options: Sequence[Option], nodes: Sequence[NodeState]) -> str:
    """What the devices that got furthest failed on."""
    request = f"the request {claim.name}/{options[0].name.partition('/')[0]}"
    tests = [test for option in options for test in devices_by_test(claim, option, nodes)]
    if all(test.startswith(tuple(_BY_TEST)) for test in tests):
        texts = (text for start, text in _BY_TEST.items() if any(test.startswith(start) for test in tests))
        return next(texts, "").format(request)
    if counts := [option.count for option in options if option.count]:
        return f"No node open to it could give {request} its {min(counts)} devices: ask for fewer."
    return f"No node open to it can give {request} every device that it selects: ask for a count."


def _unmet_constraint(claim: AskedClaim, nodes: Sequence[NodeState]) -> str:
    if _ever_met([replace(claim, constraints=())], nodes):
        for constraint in claim.constraints:
            if not _ever_met([replace(claim, constraints=(constraint,))], nodes):
                unmet = f"{constraint_text(constraint)} of the claim {claim.name}"
                return f"No node's devices meet {unmet}: check that name, or ask for fewer."
    return ""

"""The objects of dynamic resource allocation as manifests."""

from msgspec.structs import asdict

from tephra_events.manifests.dra.requests import CAPACITY_REQUESTS
from tephra_events.manifests.dra.slices import TOO_LARGE
from tephra_events.manifests.writers.values import Manifest, metadata, node_selector, omit_empty
from tephra_events.model import dra
from tephra_events.model.objects import DeviceClass, Pod, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from tephra_events.model.quantity import exact_bytes

_TYPES = {str: "string", int: "int", bool: "bool"}
_LEAST_IN_BYTES = 2**20


def device_class_manifest(found: DeviceClass) -> Manifest:
    return {"spec": omit_empty(selectors=_selectors(found.selectors), extendedResourceName=found.extended_resource)}


def slice_manifest(found: ResourceSlice) -> Manifest:
    spec = omit_empty(
        driver=found.driver,
        pool={"name": found.pool, "generation": found.generation, "resourceSliceCount": found.slice_count},
        **(_access(found.access) if found.access else {"perDeviceNodeSelection": True}),
        sharedCounters=[{"name": name, "counters": _values(counters)} for name, counters in found.counter_sets.items()],
        devices=list(map(_device, found.devices)),
    )
    return {"spec": spec}


def _access(access: dra.NodeAccess) -> Manifest:
    if access.node:
        return {"nodeName": access.node}
    return {"allNodes": True} if access.selector is None else {"nodeSelector": node_selector(access.selector)}


def _device(device: dra.SliceDevice) -> Manifest:
    attributes = {name: {_TYPES[type(value)]: value} for name, value in device.attributes.items()}
    written = omit_empty(
        name=device.name,
        attributes=attributes | {name: {"version": version} for name, version in device.versions.items()},
        capacity=_values(device.capacity),
        consumesCounters=[{"counterSet": name, "counters": _values(drawn)} for name, drawn in device.consumes.items()],
        **(_access(device.access) if device.access else {}),
        taints=[omit_empty(**asdict(taint)) for taint in device.taints],
    )
    return _unsupported(device.unsupported) | written


def _unsupported(reason: str) -> Manifest:
    """The log has only the field's name, which is enough for it to be unsupported again."""
    return {reason.partition(" (")[0]: True} if reason not in ("", TOO_LARGE) else {}


def _values(amounts: dra.Thousandths) -> Manifest:
    return {name: {"value": _quantity(amount)} for name, amount in amounts.items()}


def _quantity(thousandths: int) -> str:
    whole, rest = divmod(thousandths, 1000)
    return f"{thousandths}m" if rest else exact_bytes(whole) if whole >= _LEAST_IN_BYTES else str(whole)


def template_manifest(template: ResourceClaimTemplate) -> Manifest:
    return {"spec": {"spec": _claim_spec(template.spec)}}


def resource_claim_manifest(claim: ResourceClaim) -> Manifest:
    owners = [{"uid": claim.owner_uid, "controller": True}] if claim.owner_uid else []
    pods = [{"resource": "pods", "uid": uid} for uid in claim.reserved_for]
    others = [{"resource": "others"}] * min(claim.other_consumers, dra.MOST_CONSUMERS)
    return omit_empty(
        metadata=metadata(claim, ownerReferences=owners, terminating=claim.terminating),
        spec=_claim_spec(claim.spec),
        status=omit_empty(allocation=claim.allocation and _allocation(claim.allocation), reservedFor=pods + others),
    )


def _claim_spec(spec: dra.ClaimSpec) -> Manifest:
    asks_capacity = spec.unsupported == CAPACITY_REQUESTS and bool(spec.requests)
    more = {"capacity": {"requests": {"unknown": "1"}}} if asks_capacity else {}
    devices = omit_empty(
        requests=[_request(request, more) for request in spec.requests],
        constraints=list(map(_constraint, spec.constraints)),
    )
    return {"devices": _unsupported("" if asks_capacity else spec.unsupported) | devices}


def _request(request: dra.DeviceRequest, more: Manifest) -> Manifest:
    options = [_option(option) | more for option in request.options]
    form = {"firstAvailable": options} if request.options[0].name else {"exactly": options[0]}
    return {"name": request.name, **form}


def _option(option: dra.RequestOption) -> Manifest:
    return omit_empty(
        name=option.name,
        deviceClassName=option.device_class,
        selectors=_selectors(option.selectors),
        allocationMode="ExactCount" if option.count else "All",
        count=option.count,
        adminAccess=option.admin_access or None,
        tolerations=[omit_empty(**asdict(toleration)) for toleration in option.tolerations],
    )


def _selectors(expressions: dra.Expressions) -> list[Manifest]:
    return [{"cel": {"expression": expression}} for expression in expressions]


def _constraint(constraint: dra.DeviceConstraint) -> Manifest:
    test = "distinctAttribute" if constraint.distinct else "matchAttribute"
    return omit_empty(requests=list(constraint.requests), **{test: constraint.attribute})


def _allocation(allocation: dra.ClaimAllocation) -> Manifest:
    results = list(map(_result, allocation.devices))
    return omit_empty(devices={"results": results}, nodeSelector=node_selector(allocation.node_selector))


def _result(result: dra.AllocatedDevice) -> Manifest:
    driver, _, rest = result.device.partition("/")
    pool, _, name = rest.rpartition("/")
    admin_access = result.admin_access or None
    return omit_empty(request=result.request, driver=driver, pool=pool, device=name, adminAccess=admin_access)


def pod_claims(pod: Pod) -> list[Manifest]:
    """A log from before claims were read says only that a pod has some. It goes on waiting, for a missing one."""
    if "spec.resourceClaims" in pod.unsupported and not pod.resource_claims:
        return [{"name": "claim", "resourceClaimName": "unknown"}]
    return [
        {"name": entry.name}
        | ({"resourceClaimTemplateName": entry.template} if entry.template else {"resourceClaimName": entry.claim})
        for entry in pod.resource_claims
    ]


def pod_claim_statuses(pod: Pod) -> list[Manifest]:
    recorded = (entry for entry in pod.resource_claims if entry.template and entry.claim)
    return [{"name": entry.name, "resourceClaimName": entry.claim} for entry in recorded]

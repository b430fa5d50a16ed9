"""The manifests of DeviceClasses, ResourceClaims and their templates."""

from tephra_events.fields import Fields
from tephra_events.manifests.dra.checks import label, long_name, spec_of
from tephra_events.manifests.dra.requests import expressions, to_claim_spec, unsupported_selector
from tephra_events.manifests.metadata import controller_of, identity, namespaced_identity
from tephra_events.manifests.selectors import node_term
from tephra_events.manifests.typos import reject_typos
from tephra_events.model.dra import AllocatedDevice, ClaimAllocation, device_id
from tephra_events.model.objects import DeviceClass, ResourceClaim, ResourceClaimTemplate


def to_device_class(item: Fields) -> DeviceClass:
    spec = spec_of(item)
    reject_typos(spec, ("selectors", "extendedResourceName"))
    if reason := unsupported_selector(spec):  # without it, the class would have more devices than it should
        spec.fail("selectors", f"cannot be evaluated: {reason}")
    return DeviceClass(
        **identity(item.map("metadata")),
        selectors=expressions(spec),
        extended_resource=spec.text("extendedResourceName"),
    )


def to_claim_template(item: Fields) -> ResourceClaimTemplate:
    spec = spec_of(item)
    if "devices" in spec.raw:
        spec.fail("devices", "unknown field; a template has it under spec.spec")
    return ResourceClaimTemplate(**namespaced_identity(item.map("metadata")), spec=to_claim_spec(spec.map("spec")))


def to_resource_claim(item: Fields) -> ResourceClaim:
    metadata, spec, status = item.map("metadata"), spec_of(item), item.map("status")
    if "spec" in spec.raw:
        spec.fail("spec", "unknown field; only a ResourceClaimTemplate has spec.spec")
    consumers = status.maps("reservedFor")
    pods = tuple(given.text("uid") for given in consumers if _is_pod(given))
    return ResourceClaim(
        **namespaced_identity(metadata),
        spec=to_claim_spec(spec),
        allocation=_allocation(status.map("allocation")) if status.has("allocation") else None,
        reserved_for=pods,
        other_consumers=len(consumers) - len(pods),
        owner_uid=controller_of(metadata).text("uid"),
        terminating=metadata.has("deletionTimestamp"),
    )


def _is_pod(consumer: Fields) -> bool:
    return consumer.text("resource") == "pods" and not consumer.text("apiGroup")


def _allocation(given: Fields) -> ClaimAllocation:
    terms = given.map("nodeSelector").maps("nodeSelectorTerms")
    return ClaimAllocation(
        devices=tuple(map(_result, given.map("devices").maps("results"))),
        node_selector=tuple(map(node_term, terms)) if given.has("nodeSelector") else None,
    )


def _result(given: Fields) -> AllocatedDevice:
    return AllocatedDevice(
        device=device_id(label(given, "driver"), long_name(given, "pool"), label(given, "device")),
        request=given.text("request"),
        admin_access=given.flag("adminAccess"),
    )

"""Dynamic resource allocation: the devices that drivers publish, and what claims ask for and are given.

No type has a field for a driver's opaque configuration, which may hold secrets. The limits are those of Kubernetes.
"""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from tephra_events.model.constraints import NodeTerm, Positive, Taint, Toleration
from tephra_events.model.record import MAX_INTEGER, Count, Name, Record

CLASS_PREFIX = "deviceclass/"
"""With a DeviceClass's name, it is the resource under which nodes and queues count that class's devices."""
MOST_DEVICES_IN_SLICE = 128
MOST_DEVICES_IN_CLAIM = 32
MOST_CONSUMERS = 256
"""How many pods can share a claim."""

Thousandths = Mapping[str, Count]
"""Quantities by name, in thousandths."""
Expressions = Annotated[tuple[Annotated[str, Meta(max_length=10 * 1024)], ...], Meta(max_length=32)]
"""CEL expressions, all of which must be true of a device."""
AttributeValue = str | bool | Annotated[int, Meta(ge=-MAX_INTEGER - 1, le=MAX_INTEGER)]


def device_id(driver: str, pool: str, name: str) -> str:
    """The `driver/pool/name` of a device. Only the pool's name can contain a slash."""
    return f"{driver}/{pool}/{name}"


class NodeAccess(Record, frozen=True, kw_only=True):
    """The nodes that can use a device: one named node, those that a selector matches, or all if neither is set."""

    node: str = ""
    selector: tuple[NodeTerm, ...] | None = None


class SliceDevice(Record, frozen=True, kw_only=True):
    """One device of a ResourceSlice. An attribute or capacity whose name has no domain is in the driver's domain."""

    name: Name
    attributes: Annotated[Mapping[str, AttributeValue], Meta(max_length=32)] = {}
    versions: Annotated[Mapping[str, str], Meta(max_length=32)] = {}
    """Its attributes that are semantic versions."""
    capacity: Annotated[Thousandths, Meta(max_length=32)] = {}
    consumes: Mapping[str, Thousandths] = {}
    """What it draws while it is allocated, from each of its pool's counter sets."""
    access: NodeAccess | None = None
    """The nodes that can use the device, if its slice does not say."""
    taints: tuple[Taint, ...] = ()
    unsupported: str = ""
    """A field that Tephra does not support. If it is set, nothing is allocated."""


class RequestOption(Record, frozen=True, kw_only=True):
    """A request's `exactly`, which has no name, or one sub-request of its `firstAvailable`."""

    name: str = ""
    device_class: Name
    selectors: Expressions = ()
    count: Positive | None = 1
    """None stands for the allocation mode `All`."""
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()


class DeviceRequest(Record, frozen=True, kw_only=True):
    """One request of a ResourceClaim. The first of its options that can be satisfied is used."""

    name: Name
    options: Annotated[tuple[RequestOption, ...], Meta(min_length=1, max_length=8)]


def request_name(request: DeviceRequest, option: RequestOption) -> str:
    """The name by which constraints and allocations refer to the option."""
    return f"{request.name}/{option.name}" if option.name else request.name


class DeviceConstraint(Record, frozen=True, kw_only=True):
    """Requires devices to have the same value of an attribute, or different values if `distinct` is set.

    It applies to the devices of `requests`, or of all requests if that is empty.
    """

    attribute: Name
    requests: tuple[str, ...] = ()
    distinct: bool = False


class ClaimSpec(Record, frozen=True, kw_only=True):
    """What a ResourceClaim asks for."""

    requests: Annotated[tuple[DeviceRequest, ...], Meta(max_length=32)] = ()
    constraints: Annotated[tuple[DeviceConstraint, ...], Meta(max_length=32)] = ()
    unsupported: str = ""
    """A field that Tephra does not support. If it is set, nothing is allocated."""


class AllocatedDevice(Record, frozen=True, kw_only=True):
    """One result of an allocation."""

    device: Name
    """As `driver/pool/name`."""
    request: str = ""
    admin_access: bool = False


class ClaimAllocation(Record, frozen=True, kw_only=True):
    """A ResourceClaim's `status.allocation`."""

    devices: tuple[AllocatedDevice, ...] = ()
    node_selector: tuple[NodeTerm, ...] | None = None


class PodClaim(Record, frozen=True, kw_only=True):
    """An entry of a pod's `spec.resourceClaims`. It is left out if the pod's status says that it needs no claim."""

    name: Name
    claim: str = ""
    """The name of the ResourceClaim. With a `template`, it is empty until the pod's status records it."""
    template: str = ""
    implied: bool = False
    """No controller will create the claim, as for a pod in a file, so the template is used in its place."""

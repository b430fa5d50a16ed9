"""A pod's `spec.resourceClaims`."""

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.dra.checks import by_name, long_name, one_of
from tephra_events.model.dra import PodClaim
from tephra_events.model.objects import Pod

_SOURCES = ("resourceClaimName", "resourceClaimTemplateName")


def declared_claims(spec: Fields) -> tuple[PodClaim, ...]:
    return tuple(_declared(name, entry) for name, entry in by_name(spec.maps("resourceClaims")).items())


def _declared(name: str, entry: Fields) -> PodClaim:
    if "source" in entry.raw:
        entry.fail("source", "was removed in Kubernetes 1.31; put its field beside name")
    key = one_of(entry, _SOURCES)
    source = long_name(entry, key)
    return PodClaim(name=name, claim=source) if key == "resourceClaimName" else PodClaim(name=name, template=source)


def recorded_claims(declared: tuple[PodClaim, ...], status: Fields) -> tuple[PodClaim, ...]:
    """The entries, with the claims that were created from templates. A record with no claim means none is needed."""
    made = {record.text("name"): record.text("resourceClaimName") for record in status.maps("resourceClaimStatuses")}
    if not made:
        return declared
    needed = (entry for entry in declared if not entry.template or made.get(entry.name) != "")
    return tuple(replace(entry, claim=made.get(entry.name, "")) if entry.template else entry for entry in needed)


def with_implied_claims(pod: Pod) -> Pod:
    """A pod from a file, whose templates are used as claims, since no controller will create any."""
    if not pod.resource_claims:
        return pod
    return replace(pod, resource_claims=tuple(replace(entry, implied=not entry.claim) for entry in pod.resource_claims))

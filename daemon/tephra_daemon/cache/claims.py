"""Pods' ResourceClaims: what each pod asks for, which devices it holds, and what those charge."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from tephra_daemon.cache.dra.catalog import DeviceCatalog
from tephra_daemon.cache.dra.requests import AskedClaim, ClaimObstacle, ClaimsRequest, as_pairs, least_of
from tephra_daemon.cache.indexes import discard_from, set_member
from tephra_daemon.cache.model import ClaimState, ClaimUse, SharedAllocation, Task
from tephra_events.model.devices import Device, Devices
from tephra_events.model.dra import (
    MOST_DEVICES_IN_CLAIM,
    AllocatedDevice,
    ClaimSpec,
    PodClaim,
    request_name,
)
from tephra_events.model.objects import Pod, ResourceClaim
from tephra_events.model.reasons import Reason

_MOST_DEVICES_IN_POD = 256
_MOST_REMEMBERED = 4096


def entries_of(pod: Pod) -> Iterator[tuple[PodClaim, str]]:
    """Each with its claim's key, if it has one. Of two that name one claim, only the first."""
    seen = set()
    for entry in pod.resource_claims:
        if entry.claim not in seen:
            yield entry, entry.claim and f"{pod.namespace}/{entry.claim}"
        if entry.claim:
            seen.add(entry.claim)


class Claims:
    """The catalog, the claims, and the tasks that use them."""

    def __init__(self, catalog: DeviceCatalog | None = None) -> None:
        self.catalog, self.use = catalog or DeviceCatalog(), ClaimUse()
        self.by_key = self.use.claims
        self.tasks: dict[Task, None] = {}
        """Those that have any."""
        self.shared: dict[ClaimState, None] = {}
        self.template_users: dict[str, dict[Task, None]] = {}
        self.changed: dict[ClaimState, None] = {}
        """Those whose object or users have changed, for the fold to bring up to date."""
        self._requests: dict[tuple[object, ...], ClaimsRequest] = {}

    def state(self, key: str) -> ClaimState:
        return self.by_key.get(key) or self.by_key.setdefault(key, ClaimState(key))

    def link(self, task: Task) -> None:
        self.tasks[task] = None
        for entry, key in entries_of(task.pod) if task.pod.phase not in ("Succeeded", "Failed") else ():
            if key:
                self.state(key).users[task] = entry.name
                self.changed[self.by_key[key]] = None
            else:
                self.template_users.setdefault(f"{task.pod.namespace}/{entry.template}", {})[task] = None

    def unlink(self, task: Task) -> None:
        del self.tasks[task]
        for entry, key in entries_of(task.pod):
            if (claim := self.by_key.get(key)) and task in claim.users:
                del claim.users[task]
                claim.bearers.pop(task, None)
                self.changed[claim] = None
            discard_from(self.template_users, f"{task.pod.namespace}/{entry.template}", task)

    def set_shared(self, claim: ClaimState, is_shared: bool) -> None:
        claim.is_shared, claim.bearers, claim.held = is_shared, {}, SharedAllocation()
        set_member(self.shared, claim, is_shared)

    def shared_by(self, task: Task) -> list[ClaimState]:
        claims = (self.by_key.get(key) for _, key in entries_of(task.pod)) if self.shared else ()
        return [claim for claim in claims if claim and claim.is_shared]

    def hold(self, holder: Task | ClaimState, devices: Devices | tuple[AllocatedDevice, ...], *, holds: bool) -> None:
        for device in devices:
            if device.admin_access or (isinstance(device, Device) and device.kind != "dra"):
                continue
            if holds:
                self.use.holders.setdefault(device.device, {})[holder] = None
            else:
                discard_from(self.use.holders, device.device, holder)

    def request(self, pod: Pod) -> ClaimsRequest | ClaimObstacle | None:
        asked = []
        for entry, key in entries_of(pod):
            found = self._asked(pod, entry, self.by_key.get(key))
            if isinstance(found, AskedClaim):
                asked.append(found)
            elif not pod.node:
                return found
        options = (request for claim in asked for request in claim.requests)
        if sum(max(o.count or MOST_DEVICES_IN_CLAIM for o in request) for request in options) > _MOST_DEVICES_IN_POD:
            return ClaimObstacle(Reason.UNSUPPORTED, f"claims for more than {_MOST_DEVICES_IN_POD} devices")
        return self._together(tuple(asked)) if asked else None

    def _together(self, asked: tuple[AskedClaim, ...]) -> ClaimsRequest:
        profiles = {o.device_class: self.catalog.profile(o.device_class) for claim in asked for o in claim.options}
        key = asked, *profiles.values()
        if key not in self._requests:
            if len(self._requests) > _MOST_REMEMBERED:
                self._requests.clear()
            wanted = ((claim, claim.wanted(lambda name: profiles[name].largest)) for claim in asked if not claim.key)
            beyond = as_pairs(most - Counter(dict(least_of(claim))) for claim, most in wanted)
            self._requests[key] = ClaimsRequest(asked, all(one.is_plain for one in profiles.values()), beyond)
        return self._requests[key]

    def _asked(self, pod: Pod, entry: PodClaim, state: ClaimState | None) -> AskedClaim | ClaimObstacle:
        claim = state.spec if state else None
        spec = self._spec_of(pod, entry, claim)
        if isinstance(spec, str):
            return ClaimObstacle(Reason.CLAIM_UNREADY, spec)
        asked, fault = self.catalog.asked(entry.name, spec)
        allocation = claim.allocation if claim else None
        if not (allocation or pod.node) and spec.unsupported:
            return ClaimObstacle(Reason.UNSUPPORTED, f"{spec.unsupported} in the claim {entry.name}")
        if not (allocation or pod.node) and fault:
            return ClaimObstacle(Reason.CLAIM_UNREADY, f"{_title(pod, entry)} {fault}")
        if state and not pod.node and (allocation or state.is_shared):
            return replace(asked, key=state.key, allocation=allocation)
        return asked

    def _spec_of(self, pod: Pod, entry: PodClaim, claim: ResourceClaim | None) -> ClaimSpec | str:
        """Or why it has none that the pod may use."""
        if not entry.claim:
            template = self.catalog.templates.get(f"{pod.namespace}/{entry.template}")
            if template is None:
                return f"{_title(pod, entry)} does not exist"
            return template.spec if entry.implied else f"no claim has been made yet from {_title(pod, entry)}"
        if claim is None:
            return f"{_title(pod, entry)} does not exist"
        if claim.terminating and not pod.node:
            return f"{_title(pod, entry)} is being deleted"
        if entry.template and claim.owner_uid != pod.uid and not pod.node:
            return f"{_title(pod, entry)} was not made for this pod, which does not own it"
        return claim.spec

    def devices_of(self, pod: Pod, given: Devices) -> Devices:
        """Those of a pod that is on a node. Where a claim has a logged allocation, that counts and not the Bind."""
        found = [device for device in given if device.kind not in ("dra", "numa")]
        for entry, key in entries_of(pod):
            claim = self.by_key[key].spec if key in self.by_key else None
            if claim and claim.allocation:
                classes = {request_name(r, o): o.device_class for r in claim.spec.requests for o in r.options}
                found += (as_device(entry.name, one, classes.get(one.request, "")) for one in claim.allocation.devices)
            else:
                found += (device for device in given if device.claim == entry.name)
        return (*found, *(device for device in given if device.kind == "numa"))


def as_device(entry: str, result: AllocatedDevice, device_class: str) -> Device:
    return Device(
        device=result.device,
        kind="dra",
        claim=entry,
        request=result.request,
        device_class=device_class,
        admin_access=result.admin_access,
    )


def _title(pod: Pod, entry: PodClaim) -> str:
    kind = "ResourceClaim" if entry.claim else "ResourceClaimTemplate"
    return f"the {kind} {pod.namespace}/{entry.claim or entry.template}"

"""Which pod is billed for the devices of each ResourceClaim."""

from collections import Counter

from tephra_events.allocations.state import TrackedPod
from tephra_events.folding.objects import age_order
from tephra_events.model.devices import of_kind
from tephra_events.model.dra import CLASS_PREFIX, PodClaim, request_name
from tephra_events.model.objects import Pod, ResourceClaim


class Claims:
    """The claims of the pods that hold their requests. Of the pods that share one, the oldest is billed for it."""

    def __init__(self) -> None:
        self._claims: dict[str, ResourceClaim] = {}
        self._holders: dict[str, dict[TrackedPod, PodClaim]] = {}
        self._keys: dict[TrackedPod, list[str]] = {}
        self._stale_claims: dict[str, None] = {}

    def set_claim(self, key: str, claim: ResourceClaim | None) -> None:
        if claim:
            self._claims[key] = claim
        else:
            del self._claims[key]
        self._stale_claims[key] = None

    def track(self, tracked: TrackedPod) -> None:
        """Bring the claims that the pod holds into line with its state."""
        self.leave(tracked)
        pod = tracked.pod
        if pod.resource_claims and tracked.node and tracked.job:
            entries = {_key(pod, entry): entry for entry in reversed(pod.resource_claims)}  # of two, the first counts
            self._keys[tracked] = list(entries)
            for key, entry in entries.items():
                self._holders.setdefault(key, {})[tracked], self._stale_claims[key] = entry, None

    def leave(self, tracked: TrackedPod) -> None:
        tracked.claimed = {}
        for key in self._keys.pop(tracked, ()):
            del self._holders[key][tracked]
            self._stale_claims[key] = None
            if not self._holders[key]:
                del self._holders[key]

    def refresh(self) -> list[TrackedPod]:
        """Work out what the holders of the claims that have changed are billed for, and return them."""
        pods = list({tracked: None for key in self._stale_claims for tracked in self._holders.get(key, ())})
        self._stale_claims = {}
        keys = {key for tracked in pods for key in self._keys[tracked]}
        payers = {key: min(self._holders[key], key=lambda holder: age_order(holder.pod)) for key in keys}
        for tracked in pods:
            paid = (key for key in self._keys[tracked] if payers[key] is tracked)
            tracked.claimed = Counter(CLASS_PREFIX + name for key in paid for name in self._classes(key, tracked))
        return pods

    def _classes(self, key: str, tracked: TrackedPod) -> list[str]:
        """That of each device. As in the engine, a logged allocation counts, and until there is one the Bind does."""
        entry, claim = self._holders[key][tracked], self._claims.get(key)
        if not (claim and claim.allocation):
            given = of_kind(tracked.devices, "dra")
            return [one.device_class for one in given if one.claim == entry.name and not one.admin_access]
        classes = {request_name(r, option): option.device_class for r in claim.spec.requests for option in r.options}
        results = claim.allocation.devices
        return [classes[one.request] for one in results if not one.admin_access and one.request in classes]


def _key(pod: Pod, entry: PodClaim) -> str:
    """A template that stands for a claim gives each pod its own."""
    return f"{pod.namespace}/{entry.claim}" if entry.claim else f"{pod.key}/{entry.name}"

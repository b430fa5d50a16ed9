"""Which pod is billed for the devices of each ResourceClaim."""

from collections import Counter

from tephra_events.allocations.state import TrackedPod
from tephra_events.folding.objects import age_order
from tephra_events.model.devices import of_kind
from tephra_events.model.dra import CLASS_PREFIX, PodClaim, request_name
from tephra_events.model.objects import Pod, ResourceClaim


class Claims:
    """The ResourceClaims of the pods that are on nodes. If pods share a claim, the oldest pod is billed for it."""

    def __init__(self) -> None:
        self._claims: dict[str, ResourceClaim] = {}
        self._users: dict[str, dict[TrackedPod, PodClaim]] = {}
        self._keys: dict[TrackedPod, list[str]] = {}
        self._stale_claims: dict[str, None] = {}

    def set_claim(self, key: str, claim: ResourceClaim | None) -> None:
        if claim:
            self._claims[key] = claim
        else:
            del self._claims[key]
        self._stale_claims[key] = None

    def track(self, tracked: TrackedPod) -> None:
        """Update which claims the pod uses."""
        self.leave(tracked)
        pod = tracked.pod
        if pod.resource_claims and tracked.node and tracked.job:
            entries = {_key(pod, entry): entry for entry in reversed(pod.resource_claims)}  # of two, the first counts
            self._keys[tracked] = list(entries)
            for key, entry in entries.items():
                self._users.setdefault(key, {})[tracked], self._stale_claims[key] = entry, None

    def leave(self, tracked: TrackedPod) -> None:
        tracked.claimed = {}
        for key in self._keys.pop(tracked, ()):
            del self._users[key][tracked]
            self._stale_claims[key] = None
            if not self._users[key]:
                del self._users[key]

    def refresh(self) -> list[TrackedPod]:
        """Recompute what the users of the changed claims are billed for, and return those pods."""
        pods = list({tracked: None for key in self._stale_claims for tracked in self._users.get(key, ())})
        self._stale_claims = {}
        keys = {key for tracked in pods for key in self._keys[tracked]}
        payers = {key: min(self._users[key], key=lambda user: age_order(user.pod)) for key in keys}
        for tracked in pods:
            paid = (key for key in self._keys[tracked] if payers[key] is tracked)
            tracked.claimed = Counter(CLASS_PREFIX + name for key in paid for name in self._classes(key, tracked))
        return pods

    def _classes(self, key: str, tracked: TrackedPod) -> list[str]:
        """The class of each of the claim's devices. As in the engine, the Bind counts until an allocation is logged."""
        entry, claim = self._users[key][tracked], self._claims.get(key)
        if not (claim and claim.allocation):
            given = of_kind(tracked.devices, "dra")
            return [one.device_class for one in given if one.claim == entry.name and not one.admin_access]
        classes = {request_name(r, option): option.device_class for r in claim.spec.requests for option in r.options}
        results = claim.allocation.devices
        return [classes[one.request] for one in results if not one.admin_access and one.request in classes]


def _key(pod: Pod, entry: PodClaim) -> str:
    """The key of the entry's claim. Each pod has its own claim if a template is used in the claim's place."""
    return f"{pod.namespace}/{entry.claim}" if entry.claim else f"{pod.key}/{entry.name}"

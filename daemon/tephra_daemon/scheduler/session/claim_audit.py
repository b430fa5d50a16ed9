"""Law 1 for a placed task's DRA devices, without the allocator, so that it can catch a fault in that."""

from tephra_daemon.cache.claims import entries_of
from tephra_daemon.cache.model import ALLOCATED, BOUND, ClaimState, NodeState, Task


def misallocation(task: Task, node: NodeState) -> str | None:
    use, keys = node.claim_use, {entry.name: key for entry, key in entries_of(task.pod)}
    for claim in task.shape.claims.claims if task.shape.claims else ():
        own = [device for device in task.devices if device.claim == claim.name]
        if claim.allocation is None and len({device.request for device in own}) != len(claim.requests):
            return f"to have devices for its claim {claim.name}"
        state = use.claims.get(keys[claim.name])
        for device in own if claim.allocation is None else ():
            others = [h for h in use.holders.get(device.device, ()) if h is not task and not _shares(h, state)]
            if not device.admin_access and any(task.status is BOUND or _stays(holder) for holder in others):
                return f"to have the device {device.device} to itself"
    return None


def _shares(holder: Task | ClaimState, claim: ClaimState | None) -> bool:
    return claim is not None and (holder is claim or holder in claim.users)


def _stays(holder: Task | ClaimState) -> bool:
    return holder.is_kept if isinstance(holder, ClaimState) else bool(ALLOCATED[holder.status])

"""What a task's devices charge its queue and its node, where that is not what its pod asked for."""

from collections.abc import Iterator

from tephra_daemon.cache.claims import entries_of
from tephra_daemon.cache.dra.requests import least_of
from tephra_daemon.cache.model import ALLOCATED, BOUND, PENDING, ClaimState, ClaimUse, NodeState, SharedAllocation, Task
from tephra_daemon.cache.resources import MAX_QUANTITY, Resources
from tephra_daemon.cache.shapes import Shape
from tephra_events.model.devices import Device, Devices, cards_among
from tephra_events.model.dra import CLASS_PREFIX, MOST_CONSUMERS, AllocatedDevice


def charged_shape(task: Task, node: NodeState | None, devices: Devices, use: ClaimUse) -> Shape:
    """Its shape, with these devices on that node."""
    asked, charges, on_node = task.shape.asked, dict[str, int](), dict[str, int]()
    if node and asked.cards and asked.cards.kind == "vgpu" and (cards := cards_among(devices)):
        memory = sum(node.cards.charge(card) if node.cards else card.memory for card in cards)
        charges[asked.cards.resources[0]] = min(memory, MAX_QUANTITY)
    if task.pod.resource_claims:
        to_queue, to_node = _of_claims(task, node, devices, use)
        for name in (*asked.classes, *to_queue):
            charges[name], on_node[name] = to_queue[name], to_node[name] if node else to_queue[name]
    return asked.charged(tuple(charges.items()), tuple(on_node.items()), is_placed=node is not None)


def _of_claims(task: Task, node: NodeState | None, devices: Devices, use: ClaimUse) -> tuple[Resources, Resources]:
    """A node is never charged more than it has, so that its totals rule out no pod that its devices could take."""
    to_queue, to_node = Resources(), Resources()
    for entry, key in entries_of(task.pod):
        claim = use.claims.get(key)
        is_shared = claim is not None and claim.is_shared
        if claim and is_shared and task not in claim.bearers:
            continue
        own = [device for device in devices if device.claim == entry.name]
        for asked in task.shape.claims.claims if task.shape.claims and not own else ():
            to_queue.add(least_of(asked), asked.name == entry.name)
        for device in own:
            if device.device_class and not device.admin_access:
                to_queue[CLASS_PREFIX + device.device_class] += 1
                to_node[CLASS_PREFIX + device.device_class] += not is_shared and _is_counted(node, device)
    return to_queue, to_node


def _is_counted(node: NodeState | None, device: Device) -> bool:
    """Whether the node's allocatable has it under that class. A driver may have withdrawn it since."""
    if node is None or (index := node.dra.index.get(device.device)) is None:
        return False
    return bool(node.dra.classes.get(CLASS_PREFIX + device.device_class, 0) >> index & 1)


def shared_charges(task: Task) -> Iterator[tuple[ClaimState, list[tuple[str, int]]]]:
    """The shared claims of a task on a node, each with what its bearer is charged."""
    for entry, key in entries_of(task.pod):
        if task.node and (claim := task.node.claim_use.claims.get(key)) and claim.is_shared:
            own = (one for one in task.devices if one.claim == entry.name and one.device_class and not one.admin_access)
            yield claim, [(CLASS_PREFIX + device.device_class, 1) for device in own]


def bearers_of(claim: ClaimState) -> dict[Task, None]:
    """A shared claim counts once in each queue: for the first user by name that has it, or else that waits for it."""
    first: dict[object, tuple[bool, bool, str, Task]] = {}
    for task in claim.users:
        queue = task.job.queue if task.job else None
        rank = not ALLOCATED[task.status], task.status is not PENDING, task.key, task
        if queue not in first or rank < first[queue]:
            first[queue] = rank
    return {task: None for *_, task in first.values()}


def held_by_users(claim: ClaimState) -> SharedAllocation:
    holders = [task for task in claim.users if task.node]
    if not holders:
        return SharedAllocation()
    first, staying = min(holders, key=lambda task: task.key), sum([ALLOCATED[task.status] for task in holders])
    devices = tuple(
        AllocatedDevice(device=one.device, request=one.request, admin_access=one.admin_access)
        for one in first.devices
        if one.claim == claim.users[first]
    )
    most = MOST_CONSUMERS - (claim.spec.other_consumers if claim.spec else 0)
    # A pod that is on a node may be known before its claim's allocation is.
    is_known = devices or not (claim.spec and claim.spec.spec.requests)
    is_bound = any(task.status is BOUND for task in holders)
    return SharedAllocation(devices if is_known else None, is_bound, staying > 0, len(holders) >= most, staying >= most)

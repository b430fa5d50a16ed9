"""DRA devices and their holders as plain figures, for printing and for JSON."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from tephra_daemon.cache.claims import Claims
from tephra_daemon.cache.devices.claim_uses import Holder, holders_of, stays
from tephra_daemon.cache.dra.inventory import DeviceInventory
from tephra_daemon.cache.dra.masks import members
from tephra_daemon.cache.dra.pools import Pool
from tephra_daemon.cache.model import RESERVED, ClaimState, ClaimUse, NodeState, Task
from tephra_events.model.dra import CLASS_PREFIX
from tephra_replay.devices.text import access_text


class DeviceView(Struct, frozen=True):
    """A DRA device, with the pods that have it or are pipelined to it, and the claims whose allocation lists it."""

    name: str
    """As `driver/pool/name`."""
    node: str
    """One node, or a description of the nodes that reach the device."""
    state: str
    classes: tuple[str, ...] = ()
    pods: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    fault: str = ""

    @property
    def held_by(self) -> tuple[str, ...]:
        return self.pods or tuple(f"claim {key}" for key in self.claims)


def devices_on(node: NodeState) -> tuple[DeviceView, ...]:
    """All the devices that the node reaches."""
    return tuple(_views(node.dra, node.claim_use)) if node.dra.devices else ()


def devices_in(pool: Pool, claims: Claims) -> list[DeviceView]:
    inventory = DeviceInventory([pool], lambda _: True)
    for name, spec in sorted(claims.catalog.classes.items()):
        inventory.classes[CLASS_PREFIX + name] = inventory.selected(spec.selectors).matching & inventory.usable
    return list(_views(inventory, claims.use))


def class_use(node: NodeState) -> tuple[dict[str, int], dict[str, int]]:
    """The devices of each class in use, and those of pipelined pods. A node's totals omit shared claims."""
    used = node.dra.those(lambda index: not all(map(_is_pipelined, holders_of(node, index))))
    reserved = node.dra.those(lambda index: any(map(_is_pipelined, holders_of(node, index))))
    return _by_class(node, used), _by_class(node, reserved)


def _by_class(node: NodeState, devices: int) -> dict[str, int]:
    return {name: (own & devices).bit_count() for name, own in node.dra.classes.items()}


def _views(inventory: DeviceInventory, use: ClaimUse) -> Iterator[DeviceView]:
    held, counters = inventory.those(lambda index: inventory.devices[index].id in use.holders), inventory.counters
    blocked = counters.overdrawing(held) & inventory.reached & ~held
    for index in members(inventory.reached):
        device, fault = inventory.devices[index], _fault(inventory, index)
        holders = use.holders.get(device.id, ())
        unheld = "Unusable" if fault else "Blocked" if blocked >> index & 1 else "Tainted" * bool(device.spec.taints)
        yield DeviceView(
            name=device.id,
            node=access_text(device.access),
            state=_held_state(holders) if holders else unheld or "Idle",
            classes=tuple(n.removeprefix(CLASS_PREFIX) for n, own in inventory.classes.items() if own >> index & 1),
            pods=tuple(sorted(one.key for one in holders if isinstance(one, Task))),
            claims=tuple(sorted(one.key for one in holders if isinstance(one, ClaimState))),
            fault=fault,
        )


def _fault(inventory: DeviceInventory, index: int) -> str:
    field = inventory.devices[index].spec.unsupported
    return inventory.pool_of[index].fault or (f"skipped for {field}" if field else "")


def _held_state(holders: Collection[Holder]) -> str:
    if any(stays(one) and not _is_pipelined(one) for one in holders):
        return "InUse"
    return "Reserved" if any(map(_is_pipelined, holders)) else "Releasing"


def _is_pipelined(holder: Holder) -> bool:
    return isinstance(holder, Task) and holder.status is RESERVED

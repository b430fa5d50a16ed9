"""Durations, amounts, objects and changes as short text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from tephra_events.encoding.codec import Entry, decode_change
from tephra_events.errors import LogError
from tephra_events.model.changes import Change, Configure, Delete, EntrySkipped, Put, Refused
from tephra_events.model.describe import devices_text, with_cards
from tephra_events.model.devices import VGPU_CORES, VGPU_NUMBER, VGPU_PERCENTAGE, Device
from tephra_events.model.dra import ClaimAllocation, ClaimSpec, NodeAccess
from tephra_events.model.numa import NumaNode
from tephra_events.model.objects import AnyObject, Node, Pod, PodGroup, ResourceSlice
from tephra_events.model.quantity import CPU, PODS, format_amounts, format_quantity
from tephra_events.model.times import format_time
from tephra_events.text import counted
from tephra_replay.devices.text import access_text, free_cpus_text, requests_text

_LONGEST_VALUE = 80
_IDENTITY = ("name", "namespace", "uid", "created_us")
_CARD_FIELDS = ("cards", "vgpu_cards", "gpushare_cards")
_BESIDE_CARD_MEMORY = (VGPU_CORES, VGPU_NUMBER, VGPU_PERCENTAGE)


def duration(span_us: int) -> str:
    seconds = max(span_us, 0) / 1e6
    if seconds < 10:
        return f"{seconds:.1f}".removesuffix(".0") + "s"
    minutes, whole = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (whole, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def session_at(session: int, time_us: int) -> str:
    return f"session {session}, at {format_time(time_us)}"


def clock(time_us: int, now_us: int) -> str:
    """The time of day in UTC, with the date if that is not the one of `now_us`."""
    day, time = format_time(time_us).removesuffix("Z").split("T")
    return time if format_time(now_us).startswith(day) else f"{day} {time}"


def main_resource(*amounts: Mapping[str, float]) -> str:
    """The resource to show if only one fits: a device, or else CPU, from the first of these that has any."""
    names = dict.fromkeys(name for one in amounts for name in sorted(one) if name != PODS)
    return min(names, key=lambda name: ("/" not in name, name != CPU, name in _BESIDE_CARD_MEMORY), default=CPU)


def amount_text(resource: str, amounts: Mapping[str, float]) -> str:
    return format_quantity(resource, int(amounts.get(resource, 0)))


def share_text(share: float | None, deserved: Mapping[str, float], borrowed: Mapping[str, int]) -> str:
    """No ratio describes a queue that uses a resource of which it deserves none."""
    if any(not deserved.get(name) for name in borrowed):
        return "borrowing"
    return "" if share is None else f"{share:.2f}"


def amounts_if_any(amounts: Mapping[str, int]) -> str:
    return format_amounts(amounts) if amounts else ""


def part_of_whole(resource: str, part: Mapping[str, int], whole: Mapping[str, int]) -> str:
    return "/".join(format_quantity(resource, amounts.get(resource, 0)) for amounts in (part, whole))


def value_text(value: object, key: str = "") -> str:
    """A number that stands under a `key` of a map is taken for an amount of that resource."""
    if value in (None, "", (), {}):
        return "none"
    if isinstance(value, Mapping) and all(type(amount) is int for amount in value.values()):
        return format_amounts(value)
    if isinstance(value, Mapping) and all(isinstance(amount, float) for amount in value.values()):
        return some([f"{name} {amount:g}" for name, amount in value.items()])
    if isinstance(value, tuple) and isinstance(value[0], Device):
        return devices_text(value)
    if isinstance(value, tuple) and isinstance(value[0], NumaNode):
        return f"free CPUs {free_cpus_text(value)}"
    if isinstance(value, ClaimAllocation):
        return some([one.device for one in value.devices]) or "no devices"
    if isinstance(value, ClaimSpec):
        return requests_text(value) or "no requests"
    if isinstance(value, NodeAccess):
        return access_text(value)
    if isinstance(value, float):
        return f"{value:.2f}"
    if type(value) is int:
        return format_quantity(key, value)
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def differences(old: msgspec.Struct, new: msgspec.Struct) -> Iterator[str]:
    """Field by field, and in a map key by key."""
    for field in new.__struct_fields__:
        before, after = getattr(old, field), getattr(new, field)
        if before == after:
            continue
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            for key in sorted({*before, *after}):
                if before.get(key) != after.get(key):
                    yield f"{field} {key}: {value_text(before.get(key), key)} -> {value_text(after.get(key), key)}"
        elif field in _CARD_FIELDS:
            yield from _device_differences("GPU", before, after)
        elif field == "devices" and not isinstance((before or after)[0], Device):  # of a slice, or of a node's view
            yield from _device_differences("device", before, after)
        elif field == "numa" and before and after:
            yield from differences(before, after)
        else:
            yield f"{field}: {value_text(before)} -> {value_text(after)}"


def _device_differences(noun: str, before: Sequence[Any], after: Sequence[Any]) -> Iterator[str]:
    old, new = ({card.name: card for card in cards} for cards in (before, after))
    if old == new:
        yield f"its {noun}s are in another order"
    for name in old | new:
        if name not in old or name not in new:
            yield f"{noun} {name}: {'added' if name in new else 'removed'}"
        else:
            changed = (text for text in differences(old[name], new[name]) if not text.startswith("pods:"))
            yield from (f"{noun} {name} {text}" for text in changed)


def summary(found: AnyObject) -> str:
    """What matters most about an object."""
    if isinstance(found, Pod):
        place = f", {found.phase} on {found.node}{with_cards(found.devices)}" if found.node else ""
        claims = some([entry.claim or f"from {entry.template}" for entry in found.resource_claims])
        place = f", claims {claims}{place}" if claims else place
        return f"requests {format_amounts(found.requests)}{place}{', terminating' * found.terminating}"
    if isinstance(found, Node):
        flaws = f"{', cordoned' * found.cordoned}{', not ready' * (not found.ready)}"
        return f"{format_amounts(found.allocatable)}{_cards_of(found)}{flaws}"
    if isinstance(found, PodGroup):
        rank = f", priority class {found.priority_class}" if found.priority_class else ""
        return f"minMember {found.min_member}, {f'queue {found.queue}' if found.queue else 'default queue'}{rank}"
    if isinstance(found, ResourceSlice):
        pool = f"{found.driver}/{found.pool} (generation {found.generation})"
        return f"{counted(len(found.devices), 'device')} of {pool}, on {access_text(found.access)}"
    given = msgspec.to_builtins(found)
    fields = (field for field in found.__struct_fields__ if field in given and field not in _IDENTITY)
    return "; ".join(f"{field} {value_text(getattr(found, field))}" for field in fields)


def _cards_of(node: Node) -> str:
    if node.cards_fault:
        return f", GPUs that cannot be read ({node.cards_fault})"
    cards = node.vgpu_cards or node.gpushare_cards
    unhealthy = sum(not card.healthy for card in cards)
    return f", {counted(len(cards), 'GPU')}{f' ({unhealthy} unhealthy)' * bool(unhealthy)}" if cards else ""


def entry_text(entry: Entry) -> str:
    try:
        return change_text(decode_change(entry))
    except LogError as error:
        return f"unreadable: {error}"


def change_text(change: Change) -> str:
    match change:
        case Put(object=given):
            return f"Put {given.kind} {given.key}: {summary(given)}".removesuffix(": ")
        case Delete():
            return f"Delete {change.kind} {change.key}"
        case Refused():
            return f"Refused decision {change.session}:{change.index}: {change.message or 'no message'}"
        case Configure():
            return f"Configure: actions {change.config.get('actions')}"
        case EntrySkipped():
            return f"Skipped entry {change.entry_id} of format version {change.version}"
    return f"{type(change).__name__} from {change.source}"

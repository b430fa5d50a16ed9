"""A ResourceSlice manifest to a ResourceSlice."""

import re
from collections.abc import Mapping

from tephra_events.fields import Fields, describe
from tephra_events.manifests.conversion_cache import ConversionCache
from tephra_events.manifests.dra.checks import (
    API_VERSION,
    at_most,
    by_name,
    first_of,
    label,
    long_name,
    one_of,
    spec_of,
    unsupported_field,
)
from tephra_events.manifests.metadata import identity
from tephra_events.manifests.selectors import node_term
from tephra_events.manifests.typos import reject_typos
from tephra_events.model.constraints import Effect, Taint
from tephra_events.model.dra import MOST_DEVICES_IN_SLICE, AttributeValue, NodeAccess, SliceDevice
from tephra_events.model.objects import ResourceSlice
from tephra_events.model.quantity import parse_milli
from tephra_events.model.record import MAX_INTEGER

TOO_LARGE = "a quantity above 8Pi"
_MOST_ATTRIBUTES = 32
_ACCESS = ("nodeName", "nodeSelector", "allNodes")
_PER_DEVICE = "perDeviceNodeSelection"
_SLICE = ("driver", "pool", "devices", "sharedCounters", "partitionTypeAttribute", _PER_DEVICE, *_ACCESS)
_DEVICE = ("name", "attributes", "capacity", "consumesCounters", "taints", *_ACCESS)
_TYPES = ("string", "int", "bool", "version")
_GATES = {
    "allowMultipleAllocations": "DRAConsumableCapacity",
    "requestPolicy": "DRAConsumableCapacity",
    **dict.fromkeys(("bindingConditions", "bindingFailureConditions", "bindsToNode"), "DRADeviceBindingConditions"),
    **dict.fromkeys(("nodeAllocatableResources", "nodeAllocatableResourceMappings"), "DRANodeAllocatableResources"),
    **dict.fromkeys(("strings", "ints", "bools", "versions"), "DRAListTypeAttributes"),
    "compatibilityGroups": "DRADeviceCompatibilityGroups",
    "skipNodeOperations": "DRAOptionalNodeOperations",
}
_EFFECTS: Mapping[str, Effect] = {"NoSchedule": "NoSchedule", "NoExecute": "NoExecute"}
_NUMBER = "(?:0|[1-9][0-9]{0,18})"
_IDENTIFIERS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_IDENTIFIERS})?(?:\+{_IDENTIFIERS})?")

_devices: ConversionCache[SliceDevice] = ConversionCache()


def to_resource_slice(item: Fields) -> ResourceSlice:
    spec = spec_of(item)
    pool, of_slice = spec.map("pool"), unsupported_field(spec, _SLICE, _GATES)
    reject_typos(pool, ("name", "generation", "resourceSliceCount"))
    driver, pool_name = label(spec, "driver"), long_name(pool, "name")
    per_device = one_of(spec, (*_ACCESS, _PER_DEVICE)) == _PER_DEVICE and spec.flag(_PER_DEVICE)
    devices = by_name(at_most(spec, "devices", MOST_DEVICES_IN_SLICE)).values()
    for counter_set in (shared := spec.maps("sharedCounters")):
        reject_typos(counter_set, ("counters",))
    return ResourceSlice(
        **identity(item.map("metadata")),
        driver=driver,
        pool=pool_name,
        generation=pool.integer("generation", least=0, most=MAX_INTEGER),
        slice_count=pool.integer("resourceSliceCount", 1, least=1, most=MAX_INTEGER),
        access=None if per_device else _access(spec),
        devices=tuple(_cached_device(device, per_device, of_slice) for device in devices),
        counter_sets=_counter_sets(shared, "name"),
    )


def _access(holder: Fields) -> NodeAccess:
    chosen = one_of(holder, _ACCESS)
    if chosen == "allNodes" and holder.flag(chosen):
        return NodeAccess()
    if chosen == "nodeName":
        return NodeAccess(node=long_name(holder, chosen))
    terms = holder.map("nodeSelector").maps("nodeSelectorTerms")
    if len(terms) != 1:
        holder.map("nodeSelector").fail("nodeSelectorTerms", f"must have exactly one term, got {len(terms)}")
    return NodeAccess(selector=(node_term(terms[0]),))


def _cached_device(device: Fields, per_device: bool, of_slice: str) -> SliceDevice:
    return _devices.get((device.raw, per_device, of_slice), lambda: _device(device, per_device, of_slice))


def _device(device: Fields, per_device: bool, of_slice: str) -> SliceDevice:
    if "basic" in device.raw:
        device.fail("basic", f"belongs to an older API version; convert the manifest to {API_VERSION}")
    attributes, capacity = _entries(device, "attributes"), _entries(device, "capacity")
    consumed = device.maps("consumesCounters")
    unsupported = first_of(
        unsupported_field(device, _DEVICE, _GATES),
        *(unsupported_field(attribute, _TYPES, _GATES) for attribute in attributes.values()),
        *(unsupported_field(amount, ("value",), _GATES) for amount in capacity.values()),
        *(unsupported_field(entry, ("counterSet", "counters"), _GATES) for entry in consumed),
        of_slice,
    )
    values = {name: _value(given) for name, given in attributes.items() if not given.raw.keys() - _TYPES}
    amounts, consumes = _thousandths(capacity), _counter_sets(consumed, "counterSet")
    is_clamped = any(MAX_INTEGER in listed.values() for listed in (amounts, *consumes.values()))
    return SliceDevice(
        name=device.text("name"),
        attributes={name: value for name, value in values.items() if not attributes[name].has("version")},
        versions={name: str(value) for name, value in values.items() if attributes[name].has("version")},
        capacity=amounts,
        consumes=consumes,
        access=_own_access(device, per_device),
        taints=tuple(_taint(taint) for taint in device.maps("taints") if taint.text("effect") in _EFFECTS),
        unsupported=unsupported or (TOO_LARGE if is_clamped else ""),
    )


def _own_access(device: Fields, per_device: bool) -> NodeAccess | None:
    if per_device:
        return _access(device)
    for key in _ACCESS:
        if device.raw.get(key):
            device.fail(key, f"needs {_PER_DEVICE} in the slice")
    return None


def _entries(parent: Fields, key: str) -> dict[str, Fields]:
    given = parent.map(key)
    if len(given.raw) > _MOST_ATTRIBUTES:
        parent.fail(key, f"must have at most {_MOST_ATTRIBUTES} entries, got {len(given.raw)}")
    return _maps_in(given, "{string: a100}" if key == "attributes" else "{value: 40Gi}")


def _maps_in(given: Fields, example: str) -> dict[str, Fields]:
    for name in (names := given.names()):
        if not isinstance(given.raw[name], dict):
            given.fail(name, f"expected a map such as {example}, got {describe(given.raw[name])}")
    return {name: given.map(name) for name in names}


def _value(attribute: Fields) -> AttributeValue:
    given = attribute.names()
    if len(given) != 1:
        attribute.fail(given[1] if given else "string", f"exactly one of {', '.join(_TYPES)} must be set")
    if given == ["int"]:
        return attribute.integer("int", least=-MAX_INTEGER - 1, most=MAX_INTEGER)
    if given == ["bool"]:
        return attribute.flag("bool")
    text = attribute.text(given[0])
    if given == ["version"] and not (len(text) <= 64 and _SEMVER.fullmatch(text)):
        attribute.fail("version", f"{describe(text)} is not a semantic version; write it like 8.0.0")
    return text


def _thousandths(entries: Mapping[str, Fields]) -> dict[str, int]:
    for entry in entries.values():
        entry.required_text("value")
    return {name: min(entry.parsed("value", parse_milli), MAX_INTEGER) for name, entry in entries.items()}


def _counter_sets(sets: list[Fields], key: str) -> dict[str, dict[str, int]]:
    named = by_name(sets, key)
    return {name: _thousandths(_maps_in(given.map("counters"), "{value: 1}")) for name, given in named.items()}


def _taint(taint: Fields) -> Taint:
    return Taint(key=taint.required_text("key"), value=taint.text("value"), effect=_EFFECTS[taint.text("effect")])

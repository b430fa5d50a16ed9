"""What a claim asks for: its requests, selectors and constraints."""

from collections.abc import Collection, Iterator
from typing import Literal

from tephra_events.fields import INT32_MAX, Fields, describe, suggestion
from tephra_events.manifests.dra.checks import (
    API_VERSION,
    at_most,
    by_name,
    first_of,
    long_name,
    one_of,
    unsupported_field,
)
from tephra_events.model.constraints import Effect, Toleration
from tephra_events.model.dra import ClaimSpec, DeviceConstraint, DeviceRequest, RequestOption, request_name
from tephra_events.model.record import MAX_INTEGER

CAPACITY_REQUESTS = "capacity.requests (DRAConsumableCapacity)"
_MOST_ITEMS = 32
_MOST_SUB_REQUESTS = 8
_LONGEST_EXPRESSION = 10 * 1024
_FORMS = ("exactly", "firstAvailable")
_OPTION = ("deviceClassName", "selectors", "allocationMode", "count", "tolerations", "capacity")
_MODES = ("ExactCount", "All")
_ATTRIBUTE_TESTS = ("matchAttribute", "distinctAttribute")
_EFFECTS: tuple[Effect | Literal[""], ...] = ("", "NoSchedule", "NoExecute")
_OPERATORS: tuple[Literal["Equal", "Exists"], ...] = ("Equal", "Exists")
_GATES = {"derivedAttributes": "DRADerivedAttributes"}


def to_claim_spec(spec: Fields) -> ClaimSpec:
    devices = spec.map("devices")
    listed = by_name(at_most(devices, "requests", _MOST_ITEMS))
    constraints = at_most(devices, "constraints", _MOST_ITEMS)
    for key in ("requests", "constraints"):
        if key in spec.raw:
            spec.fail(key, "unknown field; indent it under devices")
    unsupported = first_of(
        unsupported_field(spec, ("devices",), _GATES),
        unsupported_field(devices, ("requests", "constraints", "config"), _GATES),
        *(reason for request in listed.values() for reason in _unsupported_in(request)),
        *(unsupported_field(constraint, ("requests", *_ATTRIBUTE_TESTS), _GATES) for constraint in constraints),
    )
    options = {name: _options(request) for name, request in listed.items()}
    requests = tuple(DeviceRequest(name=name, options=given) for name, given in options.items() if given)
    names = {*listed, *(request_name(request, option) for request in requests for option in request.options)}
    readable = (given for given in constraints if not unsupported or any(map(given.has, _ATTRIBUTE_TESTS)))
    return ClaimSpec(
        requests=requests, constraints=tuple(_constraint(given, names) for given in readable), unsupported=unsupported
    )


def expressions(holder: Fields) -> tuple[str, ...]:
    """The CEL expressions of its selectors."""
    selectors = at_most(holder, "selectors", _MOST_ITEMS)
    return tuple(_expression(given.map("cel")) for given in selectors if given.has("cel") or not given.names())


def unsupported_selector(holder: Fields) -> str:
    for selector in holder.maps("selectors"):
        if "expression" in selector.raw:
            selector.fail("expression", "unknown field; indent it under cel")
        if reason := unsupported_field(selector, ("cel",), _GATES):
            return f"selectors.{reason}"
        if not selector.has("cel") and selector.names():
            return "selectors (only cel is known)"
    return ""


def _expression(cel: Fields) -> str:
    expression = cel.required_text("expression")
    if len(expression) > _LONGEST_EXPRESSION:
        cel.fail("expression", f"must have at most {_LONGEST_EXPRESSION} characters")
    return expression


def _alternatives(request: Fields) -> dict[str, Fields]:
    """The request's options, by the name of the sub-request. `exactly` has an empty name."""
    if "deviceClassName" in request.raw:
        request.fail("deviceClassName", f"unknown field; in {API_VERSION} it goes under exactly")
    if not any(map(request.has, _FORMS)) and unsupported_field(request, ("name", *_FORMS), _GATES):
        return {}  # a form of a later Kubernetes, whose allocation must still be read
    if one_of(request, _FORMS) == "exactly":
        return {"": request.map("exactly")}
    return by_name(at_most(request, "firstAvailable", _MOST_SUB_REQUESTS))


def _unsupported_in(request: Fields) -> Iterator[str]:
    for key in _OPTION[1:] if request.has("exactly") else ():
        if key in request.raw:
            request.fail(key, "unknown field; indent it under exactly")
    yield unsupported_field(request, ("name", *_FORMS), _GATES)
    for name, option in _alternatives(request).items():
        yield unsupported_field(option, (*_OPTION, "name" if name else "adminAccess"), _GATES)
        yield CAPACITY_REQUESTS if any(option.map("capacity").raw.values()) else ""
        yield unsupported_selector(option)
        if (mode := option.text("allocationMode", _MODES[0])) not in _MODES:
            if mode.lower() in map(str.lower, _MODES):
                option.choice("allocationMode", _MODES, "")
            yield f"allocationMode {describe(mode)} (only {' and '.join(_MODES)} are known)"
        operators = (toleration.text("operator", "Equal") for toleration in option.maps("tolerations"))
        yield from (f"a toleration's operator {describe(one)}" for one in operators if one not in _OPERATORS)


def _options(request: Fields) -> tuple[RequestOption, ...]:
    return tuple(
        RequestOption(
            name=name,
            device_class=long_name(option, "deviceClassName"),
            selectors=expressions(option),
            count=_count(option),
            admin_access=not name and option.flag("adminAccess"),
            tolerations=tuple(filter(None, map(_toleration, option.maps("tolerations")))),
        )
        for name, option in _alternatives(request).items()
    )


def _count(option: Fields) -> int | None:
    """As in Kubernetes, 0 stands for a count that is not given."""
    count = option.integer("count", least=0, most=MAX_INTEGER)
    if option.text("allocationMode") != "All":
        return min(count or 1, INT32_MAX)
    return option.fail("count", "must not be given with the allocationMode All") if count else None


def _toleration(given: Fields) -> Toleration | None:
    """None if the toleration is for an effect that keeps no claim off a device, or has an unsupported operator."""
    if given.text("effect") not in _EFFECTS or given.text("operator", "Equal") not in _OPERATORS:
        return None
    return Toleration(
        key=given.text("key"),
        operator=given.choice("operator", _OPERATORS, "Equal"),
        value=given.text("value"),
        effect=given.choice("effect", _EFFECTS, ""),
    )


def _constraint(given: Fields, known: Collection[str]) -> DeviceConstraint:
    test, requests = one_of(given, _ATTRIBUTE_TESTS), given.texts("requests")
    for name in requests:
        if name not in known:
            given.fail("requests", f"{describe(name)} is not a request of this claim{suggestion(name, known)}")
    if "/" not in (attribute := long_name(given, test)):
        given.fail(test, "must have a domain, as in gpu.nvidia.com/parentUUID")
    return DeviceConstraint(attribute=attribute, requests=requests, distinct=test == "distinctAttribute")

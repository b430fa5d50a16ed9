"""A claim's `status.allocation`, from a Bind's devices and the manifests of the claim and its classes."""

from collections.abc import Iterable, Mapping

from tephra_daemon.kube.client.api import Json
from tephra_events.model.constraints import Requirement
from tephra_events.model.devices import Device, Devices
from tephra_events.model.dra import NodeAccess


def to_allocation(
    claim: Json, devices: Devices, classes: Mapping[str, Json], access: Iterable[NodeAccess | None]
) -> Json:
    spec = claim["spec"].get("devices") or {}
    options = _options(spec)
    order = list(options)
    results = [_result(d, options[d.request]) for d in sorted(devices, key=lambda d: order.index(d.request))]
    chosen = {result["request"]: options[result["request"]]["deviceClassName"] for result in results}
    config = [*_class_config(chosen, classes), *_claim_config(spec, chosen)]
    selector = _node_selector([one for one in access if one])
    return {"devices": {"results": results, "config": config}} | ({"nodeSelector": selector} if selector else {})


def has_devices(allocation: Json, devices: Devices) -> bool:
    results = (allocation.get("devices") or {}).get("results") or ()
    given = {(f"{one['driver']}/{one['pool']}/{one['device']}", one["request"]) for one in results}
    return given == {(device.device, device.request) for device in devices}


def _options(spec: Json) -> dict[str, Json]:
    """Each request's `exactly` and each sub-request, by the name that results give it."""
    options: dict[str, Json] = {}
    for request in spec.get("requests") or ():
        options |= {f"{request['name']}/{sub['name']}": sub for sub in request.get("firstAvailable") or ()}
        if request.get("exactly"):
            options[request["name"]] = request["exactly"]
    return options


def _result(device: Device, option: Json) -> Json:
    driver, _, rest = device.device.partition("/")
    pool, _, name = rest.rpartition("/")
    copied = {key: option[key] for key in ("adminAccess", "tolerations") if option.get(key)}
    return {"request": device.request, "driver": driver, "pool": pool, "device": name} | copied


def _class_config(chosen: Mapping[str, str], classes: Mapping[str, Json]) -> list[Json]:
    """The classes' configuration. It comes first, so that a driver lets the claim's own override it."""
    return [
        entry | {"source": "FromClass", "requests": [request for request in chosen if chosen[request] == name]}
        for name in dict.fromkeys(chosen.values())
        for entry in classes[name]["spec"].get("config") or ()
    ]


def _claim_config(spec: Json, chosen: Iterable[str]) -> list[Json]:
    """The claim's configuration, without the entries that are only for sub-requests that were not chosen."""
    names = {name for request in chosen for name in (request, request.partition("/")[0])}
    applying = (one for one in spec.get("config") or () if not one.get("requests") or names & set(one["requests"]))
    return [entry | {"source": "FromClaim"} for entry in applying]


def _node_selector(access: list[NodeAccess]) -> Json | None:
    """The API server lets the selector of a slice or device have only one term, so they join into one."""
    if node := next((one.node for one in access if one.node), None):
        return {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]}
    terms = [term for one in access for term in one.selector or ()]
    joined = {
        "matchExpressions": _requirements(requirement for term in terms for requirement in term.labels),
        "matchFields": _requirements(requirement for term in terms for requirement in term.names),
    }
    return {"nodeSelectorTerms": [joined]} if any(joined.values()) else None


def _requirements(requirements: Iterable[Requirement]) -> list[Json]:
    return [{"key": one.key, "operator": one.operator, "values": one.values} for one in dict.fromkeys(requirements)]

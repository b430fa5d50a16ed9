"""Manifests of dynamic resource allocation, with defaults."""

from tests.kube.live.manifests import manifest, pod

DRIVER = "gpu.example.com"


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def opaque(parameters, **more):
    return {"opaque": {"driver": DRIVER, "parameters": parameters}, **more}


def device_class(name="gpu", *expressions, **spec):
    return manifest("DeviceClass", name, spec={"selectors": selectors(*expressions), **spec})


def resource_slice(pool, devices, *, name=None, generation=1, slices=1, driver=DRIVER, **spec):
    """Local to the node of the pool's name, unless `spec` says where. `devices` may be a count."""
    if isinstance(devices, int):
        devices = [{"name": f"gpu-{number}"} for number in range(devices)]
    if not spec.keys() & {"nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"}:
        spec["nodeName"] = pool
    described = {"name": pool, "generation": generation, "resourceSliceCount": slices}
    return manifest(
        "ResourceSlice", name or pool, spec={"driver": driver, "pool": described, "devices": devices, **spec}
    )


def exactly(name="gpu", of="gpu", **more):
    return {"name": name, "exactly": {"deviceClassName": of, **more}}


def claim(name, *requests, namespace=None, **devices):
    return manifest(
        "ResourceClaim", name, namespace=namespace, spec={"devices": {"requests": list(requests), **devices}}
    )


def template(name, *requests, **devices):
    return manifest("ResourceClaimTemplate", name, spec={"spec": claim(name, *requests, **devices)["spec"]})


def user(name, *claims, job=None, templates=(), **spec):
    """A pod with these claims, and with one from each of these templates."""
    sources = [*({"resourceClaimName": one} for one in claims), *({"resourceClaimTemplateName": t} for t in templates)]
    entries = [{"name": f"c{number}", **source} for number, source in enumerate(sources)]
    return pod(name, job, requests={"cpu": "1m"}, resourceClaims=entries, **spec)


def result(pool, device="gpu-0", request="gpu", driver=DRIVER, **more):
    return {"request": request, "driver": driver, "pool": pool, "device": device, **more}


def results(found):
    return found["status"].get("allocation", {}).get("devices", {}).get("results", [])


def on_node(name):
    return {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]}


def with_label(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]}

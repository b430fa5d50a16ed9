"""Builders for DRA objects and Numatopologies, and a world in which claims are written and cleared."""

from msgspec.structs import replace

from tephra_events.model.constraints import NodeTerm, Requirement
from tephra_events.model.dra import (
    AllocatedDevice,
    ClaimAllocation,
    ClaimSpec,
    DeviceConstraint,
    DeviceRequest,
    NodeAccess,
    PodClaim,
    RequestOption,
    SliceDevice,
)
from tephra_events.model.numa import NumaNode
from tephra_events.model.objects import DeviceClass, Numatopology, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from tests.support import build
from tests.support.world import World

DRIVER, GPUS = "gpu.example.com", "deviceclass/gpu"
GPU_CLASS = DeviceClass(name="gpu", selectors=(f"device.driver == '{DRIVER}'",))


def is_model(model):
    return f"device.attributes['{DRIVER}'].model == '{model}'"


def device(name, model="T4", *, memory=16, root=None, **rest):
    attributes = {"model": model, "uuid": name} | ({} if root is None else {"root": root})
    return SliceDevice(name=name, attributes=attributes, capacity={"memory": memory * 2**30 * 1000}, **rest)


def pool(name, *devices, driver=DRIVER, access=None, **rest):
    """One slice, of the node of that name. A device may be given as its model, and is then called g0, g1 and so on."""
    listed = tuple(device(f"g{i}", one) if isinstance(one, str) else one for i, one in enumerate(devices))
    terms = {"name": f"{name}-{driver}", "access": access or NodeAccess(node=name)} | rest
    return ResourceSlice(driver=driver, pool=name, devices=listed, **terms)


def node(name, *devices, cpu=16, **rest):
    return [build.node(name, cpu=cpu, **rest), pool(name, *devices)]


def in_zone(zone):
    return NodeAccess(selector=(NodeTerm(labels=build.selector(**{build.ZONE: zone})),))


def option(model="", count=1, device_class="gpu", **rest):
    return RequestOption(
        device_class=device_class, count=count, **{"selectors": (is_model(model),) * bool(model)} | rest
    )


def spec(*requests, match="", **rest):
    """A request is an option, or a list of them for firstAvailable. They are called r0, r1 and so on."""

    def options(given):
        return tuple(replace(one, name=f"o{i}") for i, one in enumerate(given)) if isinstance(given, list) else (given,)

    listed = tuple(DeviceRequest(name=f"r{i}", options=options(one)) for i, one in enumerate(requests or [option()]))
    constraints = (DeviceConstraint(attribute=f"{DRIVER}/{match}"),) * bool(match)
    return ClaimSpec(requests=listed, **{"constraints": constraints} | rest)


def template(name, *requests, **rest):
    return ResourceClaimTemplate(name=name, namespace="ns", spec=spec(*requests, **rest))


def claim(name, *requests, **rest):
    return ResourceClaim(name=name, namespace="ns", spec=spec(*requests, **rest))


def allocated(unallocated, node_name, *devices, reserved_for=()):
    results = tuple(AllocatedDevice(device=f"{DRIVER}/{node_name}/{name}", request="r0") for name in devices)
    allocation = ClaimAllocation(devices=results, node_selector=_only(node_name))
    return replace(unallocated, allocation=allocation, reserved_for=tuple(reserved_for))


def _only(node_name):
    return (NodeTerm(names=(Requirement(key="metadata.name", values=(node_name,)),)),)


def from_template(name):
    return {"resource_claims": (PodClaim(name="c", template=name, implied=True),)}


def naming(name):
    return {"resource_claims": (PodClaim(name="c", claim=name),)}


def job(name, size, *requests, match="", cpu=1, **rest):
    """Each pod has a claim of its own, from a template of the job's name."""
    return [template(name, *requests, match=match), *build.job(name, size, cpu=cpu, **from_template(name), **rest)]


def devices_of(decisions):
    """As pool/name, by the pod's name, for Binds and Reserves."""
    placed = (decision for decision in decisions if getattr(decision, "devices", ()))
    return {d.pod.partition("/")[2]: [one.device.partition("/")[2] for one in d.devices] for d in placed}


def numatopology(name, *free, cpus=8, policy="single-numa-node", static=True):
    numa_nodes = tuple(NumaNode(id=index, cpus=cpus, free=count) for index, count in enumerate(free))
    return Numatopology(name=name, static_cpu_manager=static, policy=policy, numa_nodes=numa_nodes)


def pinning(*containers, policy=""):
    return {"cpu": sum(containers), "pinned_cpus": containers, "numa_policy": policy}


def numa_aware(config, **arguments):
    *tiers, last = config["tiers"]
    return config | {"tiers": [*tiers, {"plugins": [*last["plugins"], {"name": "numa-aware", "arguments": arguments}]}]}


class ClaimWorld(World):
    """It also plays the bridge, which writes a claim before its pod is bound, and the controller that clears it."""

    @property
    def claims(self):
        return self.model.objects.setdefault("ResourceClaim", {})

    def put(self, *objects):
        """The UIDs are needed for `reservedFor`."""
        super().put(*(replace(one, uid=one.uid or one.key) if hasattr(one, "group") else one for one in objects))

    def start_bound_pods(self):
        self.write_claims()
        for key, bind in list(self.model.binds.items()):
            self.put(replace(self.model.pods[key], node=bind.node, phase="Running", devices=bind.devices + bind.numa))

    def write_claims(self):
        for key, bind in list(self.model.binds.items()):
            pod = self.model.pods[key]
            for entry in pod.resource_claims:
                if old := self.claims.get(f"ns/{entry.claim}"):
                    allocation = old.allocation or self._allocation(bind, entry)
                    consumers = tuple(dict.fromkeys((*old.reserved_for, pod.uid)))
                    self.put(replace(old, allocation=allocation, reserved_for=consumers))

    def _allocation(self, bind, entry):
        own = [one for one in bind.devices if one.claim == entry.name]
        results = (AllocatedDevice(device=d.device, request=d.request, admin_access=d.admin_access) for d in own)
        slices = [
            s for s in self.model.objects["ResourceSlice"].values() if any(f"/{s.pool}/" in d.device for d in own)
        ]
        is_local = not slices or any(one.access.node for one in slices)
        selector = _only(bind.node) if is_local else slices[0].access.selector
        return ClaimAllocation(devices=tuple(results), node_selector=selector)

    def clear_claims(self):
        live = {pod.uid for pod, _ in self.model.now()}
        for old in list(self.claims.values()):
            if (consumers := tuple(uid for uid in old.reserved_for if uid in live)) != old.reserved_for:
                self.put(replace(old, reserved_for=consumers, allocation=old.allocation if consumers else None))

    def next_round(self):
        """The controller lags by one session."""
        decisions = super().next_round()
        self.clear_claims()
        return decisions + self.schedule()

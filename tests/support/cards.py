"""Builders for nodes with shared GPUs and for the pods that ask for them."""

from collections import Counter

from msgspec.structs import replace

from tephra_events import Card, ConfigMap, Container, MigGeometry, MigModels
from tests.support import build

NUMBER, MEMORY, CORES, PERCENT = (f"volcano.sh/vgpu-{n}" for n in ("number", "memory", "cores", "memory-percentage"))
GEOMETRIES = {"small": (4, 4, 4, 4), "mixed": (8, 4, 4), "whole": (16,)}
DEVICE_CONFIG = ConfigMap(
    name="volcano-vgpu-device-config",
    namespace="kube-system",
    mig=(
        MigModels(models=("A100",), geometries=tuple(MigGeometry(group=g, instances=i) for g, i in GEOMETRIES.items())),
    ),
)


def node(name, *memories, cpu=16, shares=10, model="T4", mig=False, unhealthy=(), **rest):
    """Its cards are called n0-a, n0-b and so on."""
    terms = {"shares": shares, "type": f"NVIDIA-{model}", "mig": mig}
    cards = tuple(
        Card(name=f"{name}-{letter}", memory=memory, healthy=letter not in unhealthy, **terms)
        for letter, memory in zip("abcdefgh", memories, strict=False)
    )
    plain = build.node(name, cpu=cpu, vgpu_cards=cards, **rest)
    offered = {NUMBER: shares * len(cards), MEMORY: sum(memories), CORES: 100 * len(cards)}
    return replace(plain, allocatable={**plain.allocatable, **offered})


def limits(number=1, memory=0, percent=0, cores=0):
    return {name: n for name, n in {NUMBER: number, MEMORY: memory, PERCENT: percent, CORES: cores}.items() if n}


def asking(*containers, cpu=1, **one):
    """The fields of a pod with these containers' limits, or with one container."""
    containers = containers or (limits(**one),)
    requests = sum(map(Counter, containers), Counter(cpu=1000 * cpu))
    listed = tuple(Container(name=f"c{i}", position=i, limits=given) for i, given in enumerate(containers))
    return {"requests": dict(requests), "containers": listed}


def shared(config, *more, **arguments):
    """The configuration with deviceshare, and these plugins, in its last tier."""
    given = {f"deviceshare.{name}": value for name, value in (arguments or {"VGPUEnable": True}).items()}
    *tiers, last = config["tiers"]
    plugins = [*last["plugins"], {"name": "deviceshare", "arguments": given}, *({"name": name} for name in more)]
    return config | {"tiers": [*tiers, {"plugins": plugins}]}


def cards_of(decisions):
    """By the pod's name, for Binds and Reserves."""
    placed = (decision for decision in decisions if getattr(decision, "devices", ()))
    return {
        d.pod.partition("/")[2]: [one.device + one.instance.join("[]") * bool(one.instance) for one in d.devices]
        for d in placed
    }

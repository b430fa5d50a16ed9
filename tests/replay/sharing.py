"""Small clusters that share GPUs."""

from msgspec.structs import replace

from tephra_events import Card, ConfigMap, Constraints, MigGeometry, MigModels
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENTAGE
from tests.support import build
from tests.support.world import World

NAMES = {"cards": VGPU_NUMBER, "memory": VGPU_MEMORY, "cores": VGPU_CORES, "percent": VGPU_PERCENTAGE}
GEOMETRIES = MigGeometry(group="halves", instances=(8000, 8000)), MigGeometry(group="whole", instances=(16000,))
MIG = ConfigMap(
    name="volcano-vgpu-device-config",
    namespace="kube-system",
    mig=(MigModels(models=("A100",), geometries=GEOMETRIES),),
)


def config(mode="VGPUEnable", *others, **arguments):
    given = {f"deviceshare.{name}": value for name, value in ({mode: True} | arguments).items()}
    plugins = [{"name": "deviceshare", "arguments": given}, *({"name": name} for name in ("predicates", *others))]
    return build.config("enqueue, allocate, preempt", "priority", "gang", plugins)


def node(name, count=2, *, unhealthy=(), **each):
    """Its cards are NAME-a, NAME-b and so on, of 16000 each."""
    each = {"memory": 16000, "shares": 4, "type": "NVIDIA-Tesla T4"} | each
    cards = tuple(Card(name=f"{name}-{c}", healthy=c not in unhealthy, **each) for c in "abcdefgh"[:count])
    offered = {VGPU_NUMBER: each["shares"] * count, VGPU_MEMORY: each["memory"] * count, VGPU_CORES: 100 * count}
    plain = build.node(name, cpu=8, vgpu_cards=cards)
    return replace(plain, allocatable=plain.allocatable | offered)


def gpushare_node(name):
    plain = build.node(name, cpu=8, gpushare_cards=tuple(Card(name=index, memory=16000) for index in "01"))
    return replace(plain, allocatable=plain.allocatable | {GPU_NUMBER: 2, GPU_MEMORY: 32000})


def job(name, size=1, *, cpu=1, **given):
    """Keys of NAMES are requests, and those with `card_` in them constraints."""
    requests = {"cpu": 1000 * cpu, VGPU_NUMBER: 1} | {NAMES[key]: given.pop(key) for key in NAMES if key in given}
    rules = Constraints(**{key: given.pop(key) for key in list(given) if "card_" in key})
    return build.job(name, size, requests=requests, constraints=rules, **given)


def scheduled(*steps, under=None):
    """Each step's objects are put and scheduled, and what is bound then starts."""
    world = World(under or config(), build.priority_class(9))
    for objects in steps:
        world.wait(60)
        world.start_bound_pods()
        world.put(objects)
        world.schedule()
    return world

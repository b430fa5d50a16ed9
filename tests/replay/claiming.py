"""Small clusters with DRA devices and NUMA nodes."""

from msgspec.structs import replace

from tephra_events.model.dra import PodClaim
from tests.support import build, dra

CONFIG = dra.numa_aware(build.helm("enqueue, allocate, preempt"))
NODES = [dra.node("n1", "T4", "A100"), dra.node("n2", "T4", "T4")]


def scheduled(*steps, under=CONFIG):
    """Every ten minutes, what is bound starts, and the next step's objects are put and scheduled."""
    world = dra.ClaimWorld(under, dra.GPU_CLASS, build.priority_class(9))
    for objects in steps:
        world.wait(600)
        world.start_bound_pods()
        world.put(objects)
        world.schedule()
    return world


def with_made_claim(name, **rest):
    """A job of one pod as a real cluster has it, with the claim that Kubernetes made from its template."""
    entry = PodClaim(name="c", template=name, claim=f"{name}-c")
    made = replace(dra.claim(entry.claim), owner_uid=f"ns/{name}-w-0")
    return [dra.template(name), made, *build.job(name, 1, cpu=1, resource_claims=(entry,), **rest)]


def numa_node(name, *free, **rest):
    return [build.node(name, cpu=16), dra.numatopology(name, *free, **rest)]

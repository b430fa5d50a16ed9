"""A Numatopology as a manifest. The log only counts CPUs, so their ids and cores are made up."""

from tephra_events.manifests.writers.values import Manifest
from tephra_events.model.objects import Numatopology


def numatopology_manifest(found: Numatopology) -> Manifest:
    """Reserved CPUs come from the lowest core, so just those are on core 0."""
    detail: Manifest = {}
    free = []
    for node in found.numa_nodes:
        first = len(detail)
        detail |= {str(first + n): {"numa": node.id, "core": int(n >= node.reserved)} for n in range(node.cpus)}
        if node.free:
            free.append(f"{first + node.reserved}-{first + node.reserved + node.free - 1}")
    manager = "static" if found.static_cpu_manager else "none"
    spec = {
        "policies": {"CPUManagerPolicy": manager, "TopologyManagerPolicy": found.policy},
        "resReserved": {"cpu": str(sum(node.reserved for node in found.numa_nodes))},
        "numares": {"cpu": {"allocatable": ",".join(free), "capacity": len(detail)}},
        "cpuDetail": detail,
    }
    return {"spec": spec}

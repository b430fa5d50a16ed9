"""A Numatopology manifest to a Numatopology, which counts CPUs where the manifest lists them."""

import re
from collections import Counter
from typing import NamedTuple, get_args

from tephra_events.fields import Fields, describe
from tephra_events.manifests.metadata import identity
from tephra_events.manifests.typos import reject_typos
from tephra_events.model.numa import MOST_CPUS, MOST_NUMA_NODES, NumaNode, TopologyPolicy
from tephra_events.model.objects import Numatopology
from tephra_events.model.quantity import parse_milli

POLICIES: tuple[TopologyPolicy, ...] = get_args(TopologyPolicy)
_PLACE = ("socket", "core", "numa")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")


class _Cpu(NamedTuple):
    """One CPU. CPUs sort in the order in which the kubelet reserves them."""

    socket: int
    core: int
    id: int
    numa: int


def to_numatopology(item: Fields) -> Numatopology:
    spec, policies = item.map("spec"), item.map("spec").map("policies")
    reject_typos(spec, ("policies", "cpuDetail", "numares", "resReserved"))
    reject_typos(policies, ("CPUManagerPolicy", "TopologyManagerPolicy"))
    return Numatopology(
        **identity(item.map("metadata")),
        static_cpu_manager=policies.choice("CPUManagerPolicy", ("none", "static"), "none") == "static",
        policy=policies.choice("TopologyManagerPolicy", POLICIES, "none"),
        numa_nodes=_numa_nodes(spec),
    )


def _numa_nodes(spec: Fields) -> tuple[NumaNode, ...]:
    cpus = sorted(_cpus(spec))
    total = Counter(cpu.numa for cpu in cpus)
    if len(total) > MOST_NUMA_NODES:
        spec.fail("cpuDetail", f"has {len(total)} NUMA nodes, and the limit is {MOST_NUMA_NODES}")
    withheld = -(-spec.map("resReserved").parsed("cpu", parse_milli, "0") // 1000)
    unpinned = spec.map("numares").map("cpu").parsed("allocatable", _cpu_mask)
    reserved = Counter(cpu.numa for cpu in cpus[:withheld])
    free = Counter(cpu.numa for cpu in cpus[withheld:] if unpinned >> cpu.id & 1)
    return tuple(NumaNode(id=n, cpus=total[n], reserved=reserved[n], free=free[n]) for n in sorted(total))


def _cpus(spec: Fields) -> list[_Cpu]:
    detail = spec.map("cpuDetail")
    if len(detail.raw) > MOST_CPUS:
        spec.fail("cpuDetail", f"has {len(detail.raw)} CPUs, and the limit is {MOST_CPUS}")
    cpus = []
    for key in detail.raw:
        if not re.fullmatch("0|[1-9][0-9]{0,3}", str(key)) or int(key) >= MOST_CPUS:
            detail.fail(str(key)[:60], f"a CPU's id must be a whole number below {MOST_CPUS}")
        (place := detail.map(key)).refuse_unknown(_PLACE, "field")  # an absent one counts as 0
        socket, core, numa = (place.integer(part, least=0) for part in _PLACE)
        cpus.append(_Cpu(socket, core, int(key), numa))
    return cpus


def _cpu_mask(text: str) -> int:
    """A list such as `0-3,8`, with one bit for each CPU. Raises ValueError."""
    mask = 0
    for part in text.split(",", MOST_CPUS) if text.strip() else ():
        found = _RANGE.fullmatch(part)
        if not found or (first := int(found[1])) > (last := int(found[2] or first)):
            raise ValueError(f"{describe(text)} is not a list of CPUs; write it like 0-3,8")
        if last >= MOST_CPUS:
            raise ValueError(f"a CPU's id must be below {MOST_CPUS}, got {last}")
        mask |= (1 << last + 1) - (1 << first)
    return mask

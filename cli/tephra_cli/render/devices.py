"""DRA devices and NUMA nodes, as rows of a table and as sections of an explanation."""

from collections.abc import Iterator, Sequence

from tephra_cli.output import Part, Table
from tephra_cli.screen import Section
from tephra_daemon.cache.devices.claim_survey import FREE
from tephra_daemon.cache.dra.selectors import quoted
from tephra_events.text import counted
from tephra_replay.devices.dra import DeviceView
from tephra_replay.devices.numa import NumaView
from tephra_replay.devices.text import ALL_NODES, free_cpus_text, option_text
from tephra_replay.explain.claims import Claims, PinnedClaim, RequestDevices, SelectorError
from tephra_replay.explain.numa import Numa, NumaObstacle
from tephra_replay.formatting import some

_FEW = 2
_FEW_ROWS = 4


def device_rows(devices: Sequence[DeviceView], *, in_full: bool) -> list[tuple[str, ...]]:
    """The headings come first. In full, a device is named with its driver and pool."""
    rows = [
        (
            device.name if in_full else device.name.rpartition("/")[2],
            device.state,
            ",".join(device.classes) or "-",
            some(device.held_by, len(device.held_by) if in_full else _FEW) or device.fault,
        )
        for device in devices
    ]
    return [("DEVICE", "STATE", "CLASSES", "USED BY"), *rows]


def numa_text(view: NumaView) -> str:
    policy = view.policy if view.cpu_manager == "static" else "no static CPU manager"
    return f"{policy}; free CPUs by NUMA node: {free_cpus_text(view.numa_nodes)}"


def claim_sections(claims: Claims, when: str, *, in_detail: bool) -> Iterator[Section]:
    """`when` ends the title of what depends on the job's own pods."""
    if claims.errors:
        yield Section([_error(error) for error in claims.errors[: None if in_detail else 1]], 1, "The CEL error:")
    if claims.pinned:
        yield Section([_pinned(one, in_detail) for one in claims.pinned], 2, "Its claims that are already allocated:")
    if claims.requests:
        table = Table(list(map(_request_row, sorted(claims.requests, key=_has_enough))))
        yield Section([table], 2, f"Devices by request, on the eligible nodes{when}:")
    if claims.holders:
        rows = [
            (f"{one.kind} {one.name}", counted(one.devices, "device"), f"on {some(one.nodes, _FEW)}")
            for one in claims.holders
        ]
        part = f" (the largest of {claims.holder_count})" * (claims.holder_count > len(rows))
        yield Section([Table(rows)], 3, f"Who uses those devices{part}:", _FEW_ROWS)


def _error(error: SelectorError) -> str:
    return f"  {error.error}{f', on {error.device}' if error.device else ''}, in {quoted(error.expression)}"


def _pinned(one: PinnedClaim, in_detail: bool) -> str:
    devices = one.devices if in_detail else [device.rpartition("/")[2] for device in one.devices]
    place = "may be used on any node" if one.nodes == ALL_NODES else f"is pinned to {one.nodes}"
    users = f", for {some(one.pods, len(one.pods) if in_detail else _FEW)}" if one.pods else ""
    return f"  {one.claim} {place}, with {some(devices, len(devices) if in_detail else _FEW_ROWS)}{users}"


def _has_enough(request: RequestDevices) -> bool:
    """Requests that have enough devices are the first to be cut from a small screen."""
    return request.devices.get(FREE, 0) >= (request.count or 1)


def _request_row(request: RequestDevices) -> tuple[str, str]:
    name = f"{request.request} ({option_text(request.device_class, request.count)})"
    counts = sorted(request.devices.items(), key=lambda pair: -pair[1])
    texts = (f"{count} {'with ' * test.startswith('an error')}{test}" for test, count in counts)
    return name, "; ".join(texts) or "those nodes have no devices"


def numa_section(numa: Numa, when: str) -> Section:
    asked = " + ".join(map(str, numa.cpus)) or "no"
    policy = f" under {numa.policy}" if numa.policy else ""
    header = "NODE", "POLICY", "FREE CPUS BY NUMA NODE", "FAILS"
    parts: list[Part] = [Table([header, *map(_numa_row, numa.nodes)])]
    return Section(parts, 2, f"Nodes closest to fitting its {asked} whole CPUs{policy}{when}:", _FEW_ROWS)


def _numa_row(obstacle: NumaObstacle) -> tuple[str, ...]:
    if (view := obstacle.topology) is None:
        return obstacle.node, "no Numatopology", "-", obstacle.rule
    policy = view.policy if view.cpu_manager == "static" else "not static"
    return obstacle.node, policy, free_cpus_text(view.numa_nodes), obstacle.rule

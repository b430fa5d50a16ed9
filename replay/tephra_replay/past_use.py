"""Past usage, for display: each namespace's in each queue, and the queues' shares with and without the shift."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.features.past_use import PastUses, Tenant
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.plugins.queues.fairshare import FairShare
from tephra_daemon.scheduler.session.queue_shares import deserved_of
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.service.queue_uses import QueueUse, queue_uses, resource_hours
from tephra_events.model.quantity import CPU, MEMORY, format_quantity
from tephra_replay.forks import ForkedCall
from tephra_replay.lines import line_of

_Result = TypeVar("_Result")


class NamespaceUse(Struct, frozen=True):
    """A namespace's decayed use in one queue."""

    queue: str
    namespace: str
    resource: str
    hours: float
    """Cores, bytes or units, times hours."""
    allocated: int
    waiting: int
    """Its jobs that wait for their turn."""
    order: int | None
    """From 1, among the queue's namespaces that have such jobs, by the first of each."""


def fair_share_of(session: Session) -> FairShare | None:
    return next((entry.plugin for entry in session.policy.entries if isinstance(entry.plugin, FairShare)), None)


def namespace_uses(session: Session, now_us: int) -> list[NamespaceUse]:
    """By queue, and then the least use first. There are none without fairshare."""
    if (settings := session.cluster.settings.fair_share) is None:
        return []
    uses, (waiting, orders), found = PastUses.of(session.cluster), _in_line(session), []
    held = uses.allocated()
    for tenant in {*uses.uses, *held, *waiting}:
        queue, namespace = tenant
        if namespace:
            resource = settings.resource_in(queue)
            figures = resource_hours(resource, uses.seconds(tenant, now_us)), held.get(tenant, 0), waiting[tenant]
            found.append(NamespaceUse(queue, namespace, resource, *figures, orders.get(tenant)))
    return sorted(found, key=lambda use: (use.queue, use.hours, use.order or 0, use.namespace))


def _in_line(session: Session) -> tuple[Counter[Tenant], dict[Tenant, int]]:
    """How many jobs each has in line, and its order."""
    waiting, orders = Counter[Tenant](), dict[Tenant, int]()
    for name, queue in session.cluster.queues.items():
        own = Counter((name, job.key.partition("/")[0]) for job in line_of(session, queue))
        waiting.update(own)
        orders |= {tenant: order for order, tenant in enumerate(own, 1)}
    return waiting, orders


def shifted_uses(engine: Engine, now_us: int) -> list[QueueUse]:
    """With what each queue would deserve without the shift."""
    uses = queue_uses(engine.survey(), now_us)
    if all(use.factor is None for use in uses):
        return [replace(use, unshifted=use.deserved) for use in uses]
    plain = without_shift(engine, lambda: deserved_of(engine.survey(), uses[0].resource))
    return [replace(use, unshifted=plain.get(use.queue, 0.0)) for use in uses]


def without_shift(engine: Engine, work: Callable[[], _Result]) -> _Result:
    """What the work gives in a fork in which the engine is configured without `queueShift`."""

    def plain(entry: Mapping[str, Any]) -> Mapping[str, Any]:
        if entry["name"] != FairShare.name:
            return entry
        return {**entry, "arguments": {**entry.get("arguments", {}), "fairshare.queueShift": 0}}

    def in_fork() -> _Result:
        config = engine.config or {}
        tiers = [{"plugins": list(map(plain, tier["plugins"]))} for tier in config["tiers"]]
        engine.override_config({**config, "tiers": tiers})
        return work()

    return ForkedCall(in_fork).result()


def hours_text(resource: str, hours: float) -> str:
    return f"{hours / 2**30:.1f}Gi" if resource == MEMORY else f"{hours:.1f}"


def use_text(resource: str, hours: float) -> str:
    return f"{hours_text(resource, hours)} hours of {resource}"


def deserved_text(resource: str, amount: float | None) -> str:
    """A share of devices need not be whole."""
    if amount is None:
        return ""
    return format_quantity(resource, int(amount)) if resource in (CPU, MEMORY) else f"{amount:.1f}".removesuffix(".0")


def shift_text(use: QueueUse, what: str) -> str:
    """How past usage has changed the queue's deserved share, as words that follow `Past usage`."""
    before, after = (deserved_text(use.resource, amount) for amount in (use.unshifted, use.deserved))
    if before == after:
        return f"leaves {what} at {after} {use.resource}"
    verb = "lowers" if (use.deserved or 0) < (use.unshifted or 0) else "raises"
    return f"{verb} {what} from {before} to {after} {use.resource}"

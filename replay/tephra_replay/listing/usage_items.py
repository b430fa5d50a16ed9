"""The rows of `tephra get usage`: the namespaces of each queue, and then the queues."""

from collections.abc import Iterator

from tephra_daemon.engine import Engine
from tephra_daemon.service.queue_uses import QueueUse
from tephra_events.model.quantity import format_quantity
from tephra_replay.listing.item import Item
from tephra_replay.past_use import NamespaceUse, deserved_text, hours_text, namespace_uses, shifted_uses


def usage_items(engine: Engine, now_us: int) -> Iterator[Item]:
    for use in namespace_uses(engine.survey(), now_us):
        cells = {"WAITING": str(use.waiting), "ORDER": str(use.order or "")}
        yield _item(engine, f"{use.namespace}/{use.queue}", use, cells)
    for shifted in shifted_uses(engine, now_us):
        cells = {
            "FACTOR": "" if shifted.factor is None else f"{shifted.factor:.2f}",
            "DESERVED": deserved_text(shifted.resource, shifted.deserved),
            "UNSHIFTED": deserved_text(shifted.resource, shifted.unshifted),
        }
        yield _item(engine, shifted.queue, shifted, cells)


def _item(engine: Engine, key: str, use: NamespaceUse | QueueUse, cells: dict[str, str]) -> Item:
    """Each has the manifest of its queue."""
    queue, resource = engine.cluster.queues.get(use.queue), use.resource
    hours, allocated = hours_text(resource, use.hours), format_quantity(resource, use.allocated)
    cells = {"RESOURCE": resource, "HOURS": hours, "ALLOCATED": allocated, **cells}
    return Item(key, queue.spec if queue else None, use, cells, {}, queue=use.queue, name_heading="QUEUE")

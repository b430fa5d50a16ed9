"""Choosing among the items of each kind, and putting them in order."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tephra_daemon.cache.matching import selects
from tephra_daemon.engine import Engine
from tephra_events.errors import InputError
from tephra_events.model.constraints import Selector
from tephra_events.model.quantity import parse_milli
from tephra_events.model.times import parse_time
from tephra_replay.listing.item import Item
from tephra_replay.listing.items import items_of
from tephra_replay.listing.paths import FieldPath, as_text
from tephra_replay.listing.selectors import field_values
from tephra_replay.listing.targets import NAMESPACED, Targets, singular
from tephra_replay.seeker import HistorySeeker


class Query(NamedTuple):
    """The targets, filters and order of one `tephra get`."""

    targets: Targets
    namespace: str | None
    queue: str | None
    labels: Selector
    fields: Selector
    order: FieldPath | None

    @property
    def names_one(self) -> bool:
        return [len(names) for names in self.targets.values()] == [1]

    def within(self, *kinds: str) -> str:
        """Words for the namespace, where it counts."""
        return f" in namespace {self.namespace}" if self.namespace and set(kinds) & set(NAMESPACED) else ""


class Listing(NamedTuple):
    """The answer to a Query."""

    items: Mapping[str, Sequence[Item]]
    """By kind, with every kind that was asked for."""
    missing: list[str]
    """An error message for each kind of which some name does not exist."""


def listing(
    seeker: HistorySeeker, engine: Engine, query: Query, now_us: int, ended_job: Callable[[str], Item | None]
) -> Listing:
    """`ended_job` is asked for each name of a job that the engine does not have."""
    if query.queue and query.queue not in engine.cluster.queues:
        raise InputError(f"no queue is named {query.queue}")
    items, missing = {}, []
    for kind, names in query.targets.items():
        found = list(_in_scope(items_of(seeker, engine, kind, now_us), kind, query))
        for name in _absent(names, found) if kind == "jobs" else ():
            key = f"{query.namespace}/{name}" if query.namespace and "/" not in name else name
            found += _in_scope(filter(None, [ended_job(key)]), kind, query)
        if absent := _absent(names, found):
            missing.append(f"no {singular(kind)} is named {' or '.join(absent)}{query.within(kind)}")
        selected = [item for item in found if _is_selected(item, kind, query)]
        items[kind] = _sorted_by(query.order, selected) if query.order else selected
    return Listing(items, missing)


def _absent(names: Sequence[str], found: Sequence[Item]) -> list[str]:
    return sorted(set(names).difference(*(item.names for item in found)))


def _in_scope(items: Iterator[Item], kind: str, query: Query) -> Iterator[Item]:
    names = set(query.targets[kind])
    if names:
        items = (item for item in items if not names.isdisjoint(item.names))
    if query.namespace and kind in NAMESPACED:
        items = (item for item in items if item.namespace == query.namespace)
    if names and kind == "jobs":
        items = _own_names_first(list(items), names)
    if query.queue and kind in ("queues", "jobs", "pods", "usage"):
        items = (item for item in items if item.queue == query.queue)
    return items


def _own_names_first(jobs: list[Item], names: set[str]) -> Iterator[Item]:
    """A name stands for a workload only if no job has it as its own."""
    of_workloads = names.difference(*((job.key, job.name) for job in jobs))
    return (job for job in jobs if job.key in names or job.name in names or not of_workloads.isdisjoint(job.names))


def _is_selected(item: Item, kind: str, query: Query) -> bool:
    if not selects(query.labels, item.labels):
        return False
    return not query.fields or selects(query.fields, field_values(query.fields, kind, item.manifest()))


def _sorted_by(path: FieldPath, items: list[Item]) -> list[Item]:
    """Those without the field come first."""
    ranks = {item.key: [_rank(value) for value in path.follow(item.manifest())] for item in items}
    if items and not any(ranks.values()):
        raise InputError("--sort-by: none of the objects has that field; -o yaml shows their fields")
    return sorted(items, key=lambda item: ranks[item.key])


def _rank(value: object) -> tuple[int, str]:
    """Numbers, quantities and times go by their size."""
    if isinstance(value, int):
        return value, ""
    text = as_text(value)
    for parse in (parse_milli, parse_time):
        with suppress(ValueError):
            return parse(text), ""
    return 0, text

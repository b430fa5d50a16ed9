"""The answers of `explain` for a node and for a queue."""

from collections.abc import Iterator

from tephra_cli.output import Part, Table
from tephra_cli.render.cards import card_rows
from tephra_cli.render.devices import device_rows, numa_text
from tephra_cli.render.explanation import MORE, afterwards_section, recorded_only, state_title
from tephra_cli.render.explanation_detail import queue_table
from tephra_cli.render.policies import queue_use_section
from tephra_cli.screen import BAD, GOOD, WAITING, Screen, Section
from tephra_events.model.quantity import CPU, MEMORY
from tephra_events.text import counted, counts_text
from tephra_replay.devices.cards import off_cards_cause
from tephra_replay.explain.drain import Drain, DrainedJob
from tephra_replay.explain.nodes import NodeExplanation
from tephra_replay.explain.queues import QueueExplanation
from tephra_replay.formatting import amount_text, amounts_if_any, clock, is_or_are, main_resource, some
from tephra_replay.views import NodeView


def print_node(found: NodeExplanation, *, show_all: bool) -> None:
    is_up = found.node is not None and found.node.state == "Ready"
    hurts = found.drain is not None and any(job.outcome == "waits" or job.evicted for job in found.drain.jobs)
    more = MORE if found.drain or found.recorded_only else f"{MORE} Use --drain to simulate a drain."
    tone = BAD if not is_up else WAITING if hurts else GOOD
    Screen().show(found.verdict, tone, _node_sections(found, show_all), None if show_all else more)


def _node_sections(found: NodeExplanation, show_all: bool) -> Iterator[Section]:
    lost = [f"  It has lost these pods: {some(found.pods_lost)}."] * bool(found.pods_lost)
    yield Section([*recorded_only(found), *lost, *([_use(found.node)] if found.node else ())], 0, state_title(found))
    if found.node and found.node.cards:
        table = Table(card_rows(found.node.cards, in_full=show_all))
        yield Section([table], 4 if found.drain else 1, "Its GPUs (used/total):")
        if pods := found.node.pods_off_cards:
            cause = off_cards_cause(gpushare=found.node.cards[0].shares is None)
            named = some(pods, len(pods) if show_all else 2)
            yield Section([f"  {named}: {cause}"], 4 if found.drain else 1, "Pods whose GPUs are not known:")
    if found.node and found.node.devices:
        table = Table(device_rows(found.node.devices, in_full=show_all))
        yield Section([table], 4 if found.drain else 1, "Its DRA devices:")
    if found.node and found.node.numa:
        yield Section([f"  {numa_text(found.node.numa)}"], 4 if found.drain else 1, "Its topology policy:")
    if found.drain:
        yield from _drain(found.drain)
    elif found.residents:
        rows = [
            (one.job or "(other schedulers)", one.queue or "-", counts_text(one.pods), amounts_if_any(one.requests))
            for one in found.residents
        ]
        yield Section([Table([("JOB", "QUEUE", "PODS", "REQUESTS"), *rows])], 2, "Jobs on it:", 6)
    if found.kept_off and not found.drain:
        yield Section([Table([(one.job, one.why) for one in found.kept_off])], 3, "Why waiting jobs are not on it:")
    yield afterwards_section(found)


def _use(node: NodeView) -> Part:
    names = sorted(
        (name for name, amount in node.allocatable.items() if amount and ("/" in name or name in (CPU, MEMORY))),
        key=lambda name: "/" not in name,
    )
    columns = {"USED": node.used, "ALLOCATABLE": node.allocatable} | (
        {"PIPELINED": node.reserved} if node.reserved else {}
    )
    rows = [(name, *(amount_text(name, amounts) for amounts in columns.values())) for name in names]
    return (
        Table([("RESOURCE", *columns), *rows])
        if rows
        else f"  {counted(node.pods, 'pod')} {is_or_are(node.pods)} still assigned to it."
    )


def _drain(drain: Drain) -> Iterator[Section]:
    if drain.other_pods:
        yield Section([f"Pods of other schedulers would be evicted too: {some(drain.other_pods)}"], 1)
    if drain.jobs:
        jobs = sorted(drain.jobs, key=lambda job: (job.outcome == "moves", not job.evicted))
        rows = [(job.job, str(job.pods), "; ".join(_fate(job))) for job in jobs]
        yield Section(
            [Table([("JOB", "PODS", "OUTCOME"), *rows])], 2, "If it were drained, and each pod were replaced at once:"
        )


def _fate(job: DrainedJob) -> Iterator[str]:
    yield from ["fails, since it has no retry left"] * job.last_retry
    yield from ["restarts all its pods"] * job.restarts_whole
    yield f"moves to {some(job.nodes, 3)}" if job.outcome == "moves" else f"waits ({job.reason or 'for its turn'})"
    yield from [f"evicts {some(job.evicted, 2)}"] * bool(job.evicted)
    if job.stalled_pods:
        yield f"falls below minMember, which stalls {counted(job.stalled_pods, 'pod')} on other nodes"
    yield from ["its PodDisruptionBudget blocks the drain"] * job.budget_refuses


def print_queue(found: QueueExplanation, *, show_all: bool) -> None:
    tone = BAD if found.queue.state != "Open" else WAITING if found.waiting else GOOD
    Screen().show(found.verdict, tone, _queue_sections(found), None if show_all else MORE)


def _queue_sections(found: QueueExplanation) -> Iterator[Section]:
    queue = found.queue
    about = f"  Queue {queue.name} is {queue.state}, with weight {queue.weight} and {counted(queue.jobs, 'job')}."
    yield Section([about, *recorded_only(found), queue_table(queue)], 0, state_title(found))
    if found.waiting:
        rows = [
            (
                str(one.place or "-"),
                one.job,
                str(one.priority),
                str(one.pods),
                _created(found, one.created_us),
                one.reason,
            )
            for one in found.waiting
        ]
        yield Section([Table([("PLACE", "JOB", "PRIORITY", "PODS", "CREATED", "REASON"), *rows])], 3, "Waiting jobs:")
    yield queue_use_section(found)
    if borrowers := [(name, main_resource(amounts), amounts) for name, amounts in found.borrowers.items()]:
        texts = [f"{name} ({amount_text(resource, amounts)} {resource})" for name, resource, amounts in borrowers]
        yield Section([f"Other queues that are borrowing: {some(texts)}"], 2)
    yield afterwards_section(found)


def _created(found: QueueExplanation, created_us: int | None) -> str:
    return "-" if created_us is None else clock(created_us, found.asked_us)

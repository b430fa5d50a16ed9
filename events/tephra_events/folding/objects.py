"""What is derived for a logged object: the fields that were not given, and a pod's scheduler, job and queue."""

from collections.abc import Collection

from msgspec.structs import replace

from tephra_events.model.decisions import Bind
from tephra_events.model.devices import cards_among, of_kind
from tephra_events.model.objects import AnyObject, Namespace, Numatopology, Pod, implied_group_name
from tephra_events.model.record import MAX_INTEGER

SCHEDULER_NAMES = ("tephra", "volcano")
DEFAULT_QUEUE = "default"
"""This and `SCHEDULER_NAMES` apply unless the configuration gives others."""


def completed(given: AnyObject, old: AnyObject | None, change_number: int, time_us: int) -> AnyObject:
    """The object as it is stored. `old` is the one that it updates, which has the same UID."""
    if not given.uid or given.created_us is None:
        uid, created_us = (old.uid, old.created_us) if old else (str(change_number).zfill(12), time_us)
        created_us = created_us if given.created_us is None else given.created_us
        given = replace(given, uid=given.uid or uid, created_us=created_us)
    if isinstance(given, Numatopology) and isinstance(old, Numatopology):
        return replace(given, revision=min(old.revision + (given.numa_nodes != old.numa_nodes), MAX_INTEGER))
    if not isinstance(given, Pod):
        return given
    if old and isinstance(old, Pod) and old.node and not given.node:
        # A pod never leaves its node, so a manifest that is applied again does not get it bound again.
        given = replace(given, node=old.node, phase=old.phase if given.phase == "Pending" else given.phase)
    if given.resource_claims and isinstance(old, Pod):
        given = _with_recorded_claims(given, old)
    if given.run_time_us and given.node and given.started_us is None:
        started_us = old.started_us if isinstance(old, Pod) else None
        given = replace(given, started_us=time_us if started_us is None else started_us)
    return given


def _with_recorded_claims(pod: Pod, old: Pod) -> Pod:
    """A manifest that is applied again, without its status, does not make the pod forget its claims."""
    recorded = {entry.name: entry for entry in old.resource_claims if entry.claim}
    entries = (recorded.get(entry.name, entry) if entry.implied else entry for entry in pod.resource_claims)
    return replace(pod, resource_claims=tuple(entries))


def with_devices(pod: Pod, old: Pod, bind: Bind | None) -> Pod:
    """The pod with its known devices. A source may report a pod as bound without the devices of its Bind."""
    if bind and bind.node == pod.node and (bind.devices or bind.numa):
        known, is_news = bind.devices + bind.numa, pod.devices not in ((), old.devices)
    elif old.devices and old.node:
        known, is_news = old.devices, bool(pod.devices)
    else:
        return pod
    if is_news:  # a manifest can say which shared GPUs a pod has, and nothing of the other kinds
        known = cards_among(pod.devices) + (of_kind(pod.devices, "dra", "numa") or of_kind(known, "dra", "numa"))
    return replace(pod, devices=known)


def is_ours(pod: Pod, scheduler_names: Collection[str]) -> bool:
    """Whether Tephra schedules the pod.

    A pod that names no scheduler is Tephra's if it names a group. Otherwise it has the API server's default name.
    """
    return (pod.scheduler or "default-scheduler") in scheduler_names or bool(pod.group and not pod.scheduler)


def implied_uid(pod: Pod) -> str:
    """The UID of the group that a pod gets if it names none."""
    return (pod.group_terms.uid if pod.group_terms else "") or pod.uid


def job_key(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.group or implied_group_name(implied_uid(pod))}"


def age_order(pod: Pod) -> tuple[int, str]:
    """A sort key with the oldest pod first. That pod decides the settings of an implied group."""
    return pod.created_us or 0, pod.name


def queue_name(named: str, namespace: Namespace | None, default_queue: str) -> str:
    """The queue of a job whose group has `named` as its queue."""
    return named or (namespace.queue if namespace else "") or default_queue

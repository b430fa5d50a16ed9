"""What the log makes of an object: the fields that were not given, and a pod's scheduler, job and queue."""

from collections.abc import Collection

from msgspec.structs import replace

from tephra_events.model.decisions import Bind
from tephra_events.model.objects import AnyObject, Namespace, Pod, implied_group_name

SCHEDULER_NAMES = ("tephra", "volcano")
DEFAULT_QUEUE = "default"
"""This and `SCHEDULER_NAMES` apply unless the configuration gives others."""


def completed(given: AnyObject, old: AnyObject | None, change_number: int, time_us: int) -> AnyObject:
    """The object as it is stored. `old` is the one that it updates, which has the same UID."""
    if not given.uid or given.created_us is None:
        uid, created_us = (old.uid, old.created_us) if old else (str(change_number).zfill(12), time_us)
        created_us = created_us if given.created_us is None else given.created_us
        given = replace(given, uid=given.uid or uid, created_us=created_us)
    if not isinstance(given, Pod):
        return given
    if old and isinstance(old, Pod) and old.node and not given.node:
        # A pod never leaves its node, so a manifest that is applied again does not get it bound again.
        given = replace(given, node=old.node, phase=old.phase if given.phase == "Pending" else given.phase)
    if given.run_time_us and given.node and given.started_us is None:
        started_us = old.started_us if isinstance(old, Pod) else None
        given = replace(given, started_us=time_us if started_us is None else started_us)
    return given


def with_devices(pod: Pod, old: Pod, bind: Bind | None) -> Pod:
    """A source may report a pod as bound without the annotations of its unsettled Bind. It keeps those devices."""
    if bind and bind.node == pod.node and bind.devices and pod.devices in ((), old.devices):
        return replace(pod, devices=bind.devices)
    return replace(pod, devices=old.devices) if old.devices and old.node and not pod.devices else pod


def is_ours(pod: Pod, scheduler_names: Collection[str]) -> bool:
    """A pod that names no scheduler is, if it names a group."""
    return pod.scheduler in scheduler_names if pod.scheduler else bool(pod.group)


def implied_uid(pod: Pod) -> str:
    """That of the group which a pod gets if it names none."""
    return (pod.group_terms.uid if pod.group_terms else "") or pod.uid


def job_key(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.group or implied_group_name(implied_uid(pod))}"


def age_order(pod: Pod) -> tuple[int, str]:
    """The first pod in this order decides the terms of an implied group."""
    return pod.created_us or 0, pod.name


def queue_name(named: str, namespace: Namespace | None, default_queue: str) -> str:
    """The queue of a job whose group has `named` as its queue."""
    return named or (namespace.queue if namespace else "") or default_queue

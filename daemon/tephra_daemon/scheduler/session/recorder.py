"""Numbering a session's decisions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from tephra_daemon.cache.model import Job, NodeState, Task
from tephra_daemon.scheduler.session.eviction_messages import describe_eviction
from tephra_daemon.scheduler.session.messages import describe_wait
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.decisions import (
    Bind,
    ClaimBinding,
    Decision,
    Discard,
    Evict,
    Grounds,
    JobStatus,
    Release,
    Reserve,
    Staged,
)
from tephra_events.model.devices import Devices, of_kind
from tephra_events.model.objects import JobPhase
from tephra_events.model.reasons import NO_DETAILS, Reason


class Stamp(NamedTuple):
    """The log id, number and time of a session."""

    log_id: str
    session: int
    time_us: int


class EvictionReason(NamedTuple):
    """Why a pod is evicted."""

    cause: str
    preemptor: Job | None
    rule: str
    whole_gang: bool
    grounds: Grounds
    message: str = ""
    """A plugin's own words for it."""
    action: str = ""
    """The action that allows it, if that is not the statement's."""
    destination: str = ""


class RolledBack(NamedTuple):
    """What a discarded statement had staged."""

    binds: Sequence[Staged] = ()
    evictions: Sequence[Staged] = ()


NOTHING_STAGED = RolledBack()


class _Header(TypedDict):
    log_id: str
    session: int
    index: int
    time_us: int
    job: str
    job_uid: str
    queue: str


class _Place(TypedDict):
    pod: str
    pod_uid: str
    node: str
    action: str


def _place(task: Task, node: NodeState, action: str) -> _Place:
    return {"pod": task.key, "pod_uid": task.pod.uid, "node": node.name, "action": action}


class _Devices(TypedDict, total=False):
    devices: Devices
    numa: Devices


def _devices(task: Task) -> _Devices:
    if not task.devices:
        return {}
    return {"devices": of_kind(task.devices, "vgpu", "gpushare", "dra"), "numa": of_kind(task.devices, "numa")}


class Recorder:
    """The decisions of one session, numbered in order."""

    def __init__(self, stamp: Stamp) -> None:
        self.stamp = stamp
        self.decisions: list[Decision] = []
        self.eviction_count = 0
        self._last_described: tuple[EvictionReason | None, str] = None, ""

    def bind(self, job: Job, task: Task, node: NodeState, action: str) -> None:
        self.decisions.append(Bind(**self._header(job), **_place(task, node, action), **_devices(task)))

    def reserve(
        self, job: Job, task: Task, node: NodeState, action: str, until_us: int, volumes: tuple[ClaimBinding, ...] = ()
    ) -> None:
        place = _place(task, node, action)
        self.decisions.append(
            Reserve(**self._header(job), **place, until_us=until_us, volumes=volumes, **_devices(task))
        )

    def release(self, job: Job, task: Task, node: NodeState, action: str, reason: Reason) -> None:
        self.decisions.append(Release(**self._header(job), **_place(task, node, action), reason=reason.value))

    def release_lapsed(self, lapsed: Reserve, action: str) -> None:
        log_id, session, time_us = self.stamp
        fields = {name: getattr(lapsed, name) for name in ("job", "job_uid", "queue", "pod", "pod_uid", "node")}
        numbers: dict[str, Any] = {
            "log_id": log_id,
            "session": session,
            "index": len(self.decisions),
            "time_us": time_us,
        }
        self.decisions.append(Release(**numbers, **fields, action=action, reason=Reason.POD_GONE.value))

    def evict(self, job: Job, task: Task, node: NodeState, action: str, reason: EvictionReason) -> None:
        for_job = reason.preemptor.key if reason.preemptor else None
        self.eviction_count += 1
        if self._last_described[0] != reason:  # a preemptor's victims often go on the same grounds
            message = reason.message or describe_eviction(
                reason.rule, reason.grounds, for_job, whole_gang=reason.whole_gang
            )
            self._last_described = reason, message
        self.decisions.append(
            Evict(
                **self._header(job),
                **_place(task, node, reason.action or action),
                cause=reason.cause,
                for_job=for_job,
                for_job_uid=reason.preemptor.uid if reason.preemptor else None,
                rule=reason.rule,
                whole_gang=reason.whole_gang,
                grounds=reason.grounds,
                message=self._last_described[1],
                destination=reason.destination,
            )
        )

    def discard(self, job: Job, action: str, wait: Wait, undone: RolledBack) -> None:
        self.decisions.append(
            Discard(
                **self._header(job),
                action=action,
                reason=wait.reason.value,
                message=wait.message or describe_wait(wait),
                details=wait.details,
                binds=tuple(undone.binds),
                evictions=tuple(undone.evictions),
            )
        )

    def status(self, job: Job, phase: JobPhase, wait: Wait | None) -> None:
        self.decisions.append(
            JobStatus(
                **self._header(job),
                phase=phase,
                reason=wait.reason.value if wait else None,
                message=(wait.message or describe_wait(wait)) if wait else "",
                details=wait.details if wait else NO_DETAILS,
            )
        )

    def _header(self, job: Job) -> _Header:
        log_id, session, time_us = self.stamp
        return {
            "log_id": log_id,
            "session": session,
            "index": len(self.decisions),
            "time_us": time_us,
            "job": job.key,
            "job_uid": job.group.uid if job.group else "",
            "queue": job.queue.name if job.queue else "",
        }

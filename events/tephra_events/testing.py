"""Events and a log in memory, for testing handlers and producers with no daemon and no Redis, and `check_plugin`.

A builder takes any field of its event by name, and fills in the rest. Each decision gets an id of its own.
"""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tephra_events.archives.archive import write_archive
from tephra_events.consuming.feeds import Session
from tephra_events.encoding.chain import session_hash
from tephra_events.encoding.codec import Entry, decode_change, encode, encode_decision
from tephra_events.encoding.history import History, MemoryHistory, RecordedSession
from tephra_events.model.changes import Change
from tephra_events.model.checkpoint import START_ID, Checkpoint, Position
from tephra_events.model.decisions import (
    Bind,
    Decision,
    Discard,
    Evict,
    Grounds,
    JobStatus,
    Release,
    Reserve,
    SessionClosed,
)
from tephra_events.model.objects import Node, Pod
from tephra_events.model.quantity import parse_quantity
from tephra_events.model.reasons import Reason
from tephra_events.model.times import MINUTE_US, SECOND_US
from tephra_events.plugins.checking.check import check_plugin

__all__ = [
    "MemoryLog",
    "bind",
    "check_plugin",
    "discard",
    "evict",
    "job_status",
    "node",
    "pod",
    "release",
    "reserve",
    "session",
]

LOG_ID = "test"
TIME_US = 1_767_225_600 * SECOND_US  # the start of 2026

_indexes = itertools.count()


def bind(pod: str | Pod = "default/pod", **fields: Any) -> Bind:
    return Bind(**_about_pod(pod, "allocate", fields))


def evict(pod: str | Pod = "default/pod", **fields: Any) -> Evict:
    preemptor, action = fields.get("for_job", "default/claimant"), fields.get("action", "preempt")
    cause, rule = ("Reclaimed", "proportion") if action == "reclaim" else ("Preempted", "priority")
    cause, rule = ("Moved", action) if action == "defragment" else (cause, rule)
    why = {"cause": cause, "rule": rule, "whole_gang": False, "grounds": Grounds()}
    for_job = {"for_job": preemptor, "for_job_uid": preemptor and _uid(preemptor)}
    return Evict(**_about_pod(pod, action, why | for_job | fields))


def reserve(pod: str | Pod = "default/pod", **fields: Any) -> Reserve:
    return Reserve(**_about_pod(pod, "preempt", {"until_us": fields.get("time_us", TIME_US) + 5 * MINUTE_US} | fields))


def release(pod: str | Pod = "default/pod", **fields: Any) -> Release:
    return Release(**_about_pod(pod, "upkeep", {"reason": Reason.EXPIRED.value} | fields))


def discard(job: str = "default/job", **fields: Any) -> Discard:
    return Discard(**_about_job(job, {"action": "allocate", "reason": Reason.NO_NODE_FITS.value} | fields))


def job_status(job: str = "default/job", **fields: Any) -> JobStatus:
    return JobStatus(**_about_job(job, {"phase": "Inqueue", "reason": None} | fields))


def session(*decisions: Decision, changes: Iterable[Change] = (), time_us: int | None = None) -> Session:
    """One session, as `Reader.sessions()` gives it. For several in a row, use a MemoryLog."""
    return MemoryLog().add_session(*decisions, changes=changes, time_us=time_us)


def node(name: str = "node", cpu: float | str = 8, memory: int | str = "32Gi", gpu: int = 0, **fields: Any) -> Node:
    """A Node. Quantities are written as in a manifest."""
    usual: dict[str, Any] = {"allocatable": _amounts(cpu, memory, gpu) | {"pods": 110}}
    return Node(name=name, **usual | fields)


def pod(key: str = "default/pod", cpu: float | str = 1, memory: int | str = 0, gpu: int = 0, **fields: Any) -> Pod:
    """A Pod, with the uid that the decision builders give a pod of the same key."""
    namespace, name = _qualified(key).split("/", 1)
    usual: dict[str, Any] = {
        "uid": _uid(_qualified(key)),
        "requests": _amounts(cpu, memory, gpu),
        "scheduler": "tephra",
    }
    return Pod(namespace=namespace, name=name, **usual | fields)


class MemoryLog:
    """A log in memory, for a Reader to read as an archive and a Producer to write to. Nothing in it schedules."""

    def __init__(self, log_id: str = LOG_ID) -> None:
        self.log_id = log_id
        """Set another to start a new log id with the next session."""
        self.changes: list[Change] = []
        """All that has been published."""
        self._unapplied: list[Entry] = []
        self._sessions: list[RecordedSession] = []
        self._time_us = TIME_US
        self._sync_requests = 0
        self._epochs: dict[str, int] = {}

    def add_session(self, *decisions: Decision, changes: Iterable[Change] = (), time_us: int | None = None) -> Session:
        """Append a session that applies all changes since the last one.

        The decisions get the session's number and time, which is by default one second after the last.
        """
        self._time_us = self._time_us + SECOND_US if time_us is None else time_us
        self.publish(changes)
        before = self._sessions[-1].closed if self._sessions else None
        applied, self._unapplied = self._unapplied, []
        stamp: dict[str, Any] = {"log_id": self.log_id, "session": len(self._sessions) + 1, "time_us": self._time_us}
        stamped = [replace(decision, index=index, **stamp) for index, decision in enumerate(decisions)]
        after = before.changes_through if before else START_ID
        closed = SessionClosed(
            **stamp,
            index=len(stamped),
            epoch=0,
            engine=0,
            changes_after=after,
            changes_through=applied[-1].id if applied else after,
            change_count=len(applied),
            previous_hash=before.hash if before else "",
            hash="",
        )
        entries = [encode_decision(decision) for decision in stamped]
        closed = replace(closed, hash=session_hash(closed.previous_hash, (*applied, *entries), closed))
        self._sessions.append(RecordedSession(applied, [*entries, encode_decision(closed)]))
        return Session(closed, stamped, [decode_change(entry) for entry in applied])

    def request_sync(self) -> None:
        """Ask every producer for a sync, as the scheduler does after a failover."""
        self._sync_requests += 1

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the log as an archive."""
        write_archive(Path(path), self.checkpoint(), self.sessions())

    def publish(self, changes: Iterable[Change]) -> list[str]:
        ids = []
        for change in changes:
            ids.append(f"{self._time_us // 1000}-{len(self.changes)}")
            self._unapplied.append(encode(change, ids[-1]))
            self.changes.append(change)
        return ids

    def now_us(self) -> int:
        return self._time_us

    def epoch_of(self, source: str) -> int:
        return self._epochs.get(source, 0)

    def set_epoch(self, source: str, epoch: int) -> None:
        self._epochs[source] = epoch

    def sync_request(self) -> str:
        return str(self._sync_requests)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint()

    def sessions(self) -> Iterator[RecordedSession]:
        return iter(self._sessions)

    def starts(self) -> Sequence[Position]:
        return [Position()]

    def since(self, start: Position) -> History:
        return MemoryHistory(self.checkpoint(), self._sessions).since(start)


def _about_pod(pod: str | Pod, action: str, fields: dict[str, Any]) -> dict[str, Any]:
    key, uid = (pod.key, pod.uid) if isinstance(pod, Pod) else (_qualified(pod), "")
    usual = {"pod": key, "pod_uid": uid or _uid(key), "node": "node", "action": action}
    job = fields.pop("job", "job")
    return _about_job(job if "/" in job else f"{key.partition('/')[0]}/{job}", usual | fields)


def _about_job(key: str, fields: dict[str, Any]) -> dict[str, Any]:
    key = _qualified(key)
    stamp = {"log_id": LOG_ID, "session": 1, "index": next(_indexes), "time_us": TIME_US}
    return stamp | {"job": key, "job_uid": _uid(key), "queue": "default"} | fields


def _qualified(key: str) -> str:
    return key if "/" in key else f"default/{key}"


def _uid(key: str) -> str:
    return f"uid-{key.replace('/', '-')}"


def _amounts(cpu: float | str, memory: int | str, gpu: int) -> dict[str, int]:
    given = {"cpu": cpu, "memory": memory, "nvidia.com/gpu": gpu}
    return {name: parse_quantity(name, str(amount)) for name, amount in given.items() if amount}

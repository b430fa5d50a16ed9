"""The work of `tephra schedule`."""

import json
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cli.inputs import deletes_from, puts_from
from tephra_daemon.cli.output import counted, note, print_decisions, write_lines
from tephra_daemon.engine import Outcome
from tephra_daemon.scheduler.config import HELM_DEFAULT, Config, parse_config
from tephra_daemon.service.config_file import read_config
from tephra_daemon.service.offline import OfflineRun
from tephra_events.archive import Archive
from tephra_events.changes import Change, Configure
from tephra_events.errors import InputError
from tephra_events.times import parse_time

SOURCE = "file"
MOST_SESSIONS = 1000


class Request(NamedTuple):
    files: tuple[Path, ...]
    config: Path | None
    earlier: Path | None
    delete: tuple[Path, ...]
    log: Path | None
    sessions: int | None
    now: str | None
    timings: Path | None
    output: str


def run(request: Request) -> None:
    started = time.perf_counter()
    now_us = _now_us(request.now)
    changes = _changes(request)
    offline = OfflineRun(Archive(request.earlier) if request.earlier else None)
    for skipped in offline.fold(changes, now_us):
        raise InputError(f"an object cannot be logged: {skipped.message}")
    load_s = time.perf_counter() - started
    outcomes, session_s = _run_sessions(offline, now_us, request.sessions)
    if request.log:
        offline.write(request.log)
    if request.timings:
        _write_timings(request.timings, load_s, session_s)
    _note_surprises(offline.engine.cluster, parse_config(offline.engine.config or HELM_DEFAULT))
    print_decisions((decision for outcome in outcomes for decision in outcome.decisions), request.output)
    if request.output != "json":
        write_lines([_summary(outcomes, offline.engine.cluster)])


def _now_us(given: str | None) -> int:
    try:
        return time.time_ns() // 1000 if given is None else parse_time(given)
    except ValueError as error:
        raise InputError(f"--now: {error}") from None


def _changes(request: Request) -> list[Change]:
    changes: list[Change] = []
    if request.config or not request.earlier:
        config = read_config(request.config) if request.config else parse_config(HELM_DEFAULT)
        changes.append(Configure(source=SOURCE, config=config.document))
    return [*changes, *deletes_from(request.delete, SOURCE), *puts_from(request.files, SOURCE)]


def _run_sessions(offline: OfflineRun, now_us: int, most: int | None) -> tuple[list[Outcome], list[float]]:
    outcomes, session_s = [], []
    for _ in range(most or MOST_SESSIONS):
        started = time.perf_counter()
        outcomes.append(offline.run_session(now_us))
        session_s.append(time.perf_counter() - started)
        for fault in outcomes[-1].faults:
            note(f"a fault in Tephra undid {fault.action} for {fault.job}; please report it: {fault.error!r}")
        if not offline.engine.position.progressed:
            break
    else:
        if most is None:
            note(f"stopped after {MOST_SESSIONS} sessions; give --sessions for more")
    return outcomes, session_s


def _write_timings(path: Path, load_s: float, session_s: list[float]) -> None:
    try:
        path.write_text(json.dumps({"load_s": load_s, "session_s": session_s}) + "\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _note_surprises(cluster: Cluster, config: Config) -> None:
    if not cluster.table.size:
        note("the cluster has no nodes")
    named = {job.group.priority_class for job in cluster.jobs.values() if job.group}
    if unknown := sorted(name for name in named - set(cluster.priority_classes) if name):
        note(f"jobs get the default priority, since their PriorityClass does not exist: {', '.join(unknown[:5])}")
    children = sorted(name for name, q in cluster.queues.items() if q.spec and q.spec.parent not in ("", "root"))
    if children and not any(entry.plugin.answers("queue_fault") for tier in config.tiers for entry in tier):
        note(f"without enableHierarchy on capacity, spec.parent limits nothing in {', '.join(children[:5])}")
    pods = (task.pod for task in cluster.tasks.values() if task.job is None)
    if foreign := sorted(pod.key for pod in pods if not pod.node and pod.phase == "Pending"):
        names = " or ".join(cluster.settings.scheduler_names)
        note(f"left {counted(len(foreign), 'pod')} alone, such as {foreign[0]}: schedulerName is not {names}")


def _summary(outcomes: list[Outcome], cluster: Cluster) -> str:
    made = Counter(type(decision).__name__ for outcome in outcomes for decision in outcome.decisions)
    waiting = sum(job.reason is not None for job in cluster.jobs.values())
    return (
        f"{counted(made['Bind'], 'bind')} and {counted(made['Evict'], 'eviction')} "
        f"in {counted(len(outcomes), 'session')}; {counted(waiting, 'job')} waiting"
    )

"""The work of `tephra schedule`."""

import json
import time
import traceback
from collections import Counter
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tephra_cli.commands import inputs
from tephra_cli.commands.notes.cluster import note_coming_moves, note_surprises
from tephra_cli.output import note, print_table, write_lines
from tephra_cli.progress import Progress
from tephra_cli.writing import check_destination
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.engine import Engine, Outcome
from tephra_daemon.offline import OfflineRun
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_daemon.scheduler.plugins.python_plugin import PluginError
from tephra_daemon.scheduler.session.session import DEFRAGMENT, Fault
from tephra_daemon.service.config_file.python_plugins import cannot_load
from tephra_daemon.service.config_file.read import read_config
from tephra_events.archives.archive import Archive
from tephra_events.encoding.codec import refuse_unreadable, to_json
from tephra_events.errors import InputError
from tephra_events.model.changes import Change, Configure
from tephra_events.model.describe import HEADER, row_of
from tephra_events.model.times import parse_time
from tephra_events.plugins.versions import logged_versions, versions_in
from tephra_events.text import counted

SOURCE = "file"
MOST_SESSIONS = 1000
_CHANGES_A_STEP = 2000


class Request(NamedTuple):
    """The arguments and options of `tephra schedule`."""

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
    if request.timings:
        check_destination(request.timings, [*request.files, *request.delete, request.config, request.earlier])
    with inputs.loading() as progress:
        offline = _load(request, now_us, progress)
    load_s = time.perf_counter() - started
    outcomes, session_s = _run_sessions(offline, now_us, request.sessions)
    if request.log:
        offline.write(request.log)
    if request.timings:
        _write_timings(request.timings, load_s, session_s)
    config = parse_config(offline.engine.config or HELM_DEFAULT)
    note_surprises(offline.engine.cluster, config)
    if DEFRAGMENT in config.actions and not offline.engine.position.progressed:
        note_coming_moves(offline.engine)
    decisions = (decision for outcome in outcomes for decision in outcome.decisions)
    if request.output == "json":
        write_lines(map(to_json, decisions))
        return
    if rows := list(filter(None, map(row_of, decisions))):
        print_table([HEADER, *rows])
    write_lines([_summary(outcomes, offline.engine.cluster)])


def _now_us(given: str | None) -> int:
    try:
        return time.time_ns() // 1000 if given is None else parse_time(given)
    except ValueError as error:
        raise InputError(f"--now: {error}") from None


def _load(request: Request, now_us: int, progress: Progress) -> OfflineRun:
    config = read_config(request.config) if request.config else None
    gone, given = inputs.read(request.delete, progress, deleting=True), inputs.read(request.files, progress)
    if config and given.configs:
        note(f"--config overrides {given.configs[-1].place}")
    config = config or inputs.config_among(given) or (None if request.earlier else parse_config(HELM_DEFAULT))
    offline = OfflineRun(Archive(request.earlier) if request.earlier else None)
    engine = offline.engine
    if not config:
        _check_logged_plugins(engine)
    first: list[Change] = [Configure(source=SOURCE, config=config.document)] if config else []
    _apply(offline, first + inputs.deletes(gone, SOURCE, (s.object for s in engine.store)), now_us, progress)
    schedulers = engine.cluster.settings.scheduler_names
    _apply(offline, inputs.puts(given, SOURCE, (s.object for s in engine.store), schedulers), now_us, progress)
    return offline


def _check_logged_plugins(engine: Engine) -> None:
    """Refuse an archive whose Python plugins cannot be loaded, since every session would be paused."""
    logged = logged_versions(engine.config)
    for name, cause in engine.missing_plugins.items():
        raise InputError(f"--from: {cannot_load(name, logged.get(name, ''), cause)}, or give a --config without it")
    for name, version in versions_in(engine.plugins).items():
        if version != logged[name]:
            note(f"the plugin {name} continues with version {version}; the archive was made with {logged[name]}")


def _apply(offline: OfflineRun, changes: list[Change], now_us: int, progress: Progress) -> None:
    for start in range(0, len(changes), _CHANGES_A_STEP):
        progress.show(partial("loading: {:.0%}".format, start / len(changes)))
        step = changes[start : start + _CHANGES_A_STEP]
        for skipped in offline.fold(step, now_us):
            refuse_unreadable(step)
            raise InputError(f"an object cannot be logged: {skipped.message}")


def _run_sessions(offline: OfflineRun, now_us: int, most: int | None) -> tuple[list[Outcome], list[float]]:
    outcomes, session_s = [], []
    for _ in range(most or MOST_SESSIONS):
        started = time.perf_counter()
        outcomes.append(offline.run_session(now_us))
        session_s.append(time.perf_counter() - started)
        for fault in outcomes[-1].faults:
            note(_fault_text(fault))
        if not offline.engine.position.progressed:
            break
    else:
        if most is None:
            note(f"stopped after {MOST_SESSIONS} sessions; give --sessions for more")
    return outcomes, session_s


def _fault_text(fault: Fault) -> str:
    if not isinstance(fault.error, PluginError):
        return (
            f"{fault.action} was rolled back for {fault.job} after a fault in Tephra; please report it: {fault.error!r}"
        )
    frames = traceback.extract_tb((fault.error.__cause__ or fault.error).__traceback__)
    own = [frame for frame in frames if "tephra_daemon" not in Path(frame.filename).parts]
    return f"{fault.error}{f', at {own[-1].filename}:{own[-1].lineno}' if own else ''}"


def _write_timings(path: Path, load_s: float, session_s: list[float]) -> None:
    try:
        path.write_text(json.dumps({"load_s": load_s, "session_s": session_s}) + "\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _summary(outcomes: list[Outcome], cluster: Cluster) -> str:
    made = Counter(type(decision).__name__ for outcome in outcomes for decision in outcome.decisions)
    waiting = sum(job.reason is not None for job in cluster.jobs.values())
    return (
        f"{counted(made['Bind'], 'bind')} and {counted(made['Evict'], 'eviction')} "
        f"in {counted(len(outcomes), 'session')}; {counted(waiting, 'job')} waiting"
    )

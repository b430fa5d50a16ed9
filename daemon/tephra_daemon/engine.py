"""The one engine: fold a change, run a session, fold its decisions. The daemon, `schedule` and replay all drive it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features import CHECKPOINTED
from tephra_daemon.cache.features.provisioning import ProvisioningFailures
from tephra_daemon.cache.features.searches import Searches
from tephra_daemon.cache.fold import checkpoints
from tephra_daemon.cache.fold.changes import fold_change
from tephra_daemon.cache.fold.pods import refold_users
from tephra_daemon.cache.fold.settlement import fold_decision
from tephra_daemon.cache.fold.store import Store
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_daemon.scheduler.scheduler import Draft, Scheduler
from tephra_daemon.scheduler.session.observer import DEFAULT_OPTIONS, SessionOptions
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_daemon.scheduler.session.session import Fault, Session
from tephra_events.encoding.chain import SessionHash
from tephra_events.encoding.codec import Entry, decode_change, decode_decision, encode_decision
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import BrokenChainError, InputError, MalformedEntryError
from tephra_events.folding.sources import Sources
from tephra_events.model.changes import Configure
from tephra_events.model.checkpoint import Checkpoint, Position, Stored
from tephra_events.model.decisions import Decision, Discard, JobStatus, SessionClosed, Skipped
from tephra_events.plugins.versions import MISSING

ENGINE_VERSION = 7
"""Raise it with any change that can alter a decision, so that replay can tell that from a divergence."""

_MOST_SKIPPED_LISTED = 100


class Outcome(NamedTuple):
    """A closed session. Its entries must reach the log, or the engine must be thrown away."""

    decisions: list[Decision]
    entries: list[Entry]
    closed: SessionClosed
    faults: list[Fault]
    session: Session
    """As `survey` gives it, but from before its decisions, and only until the next session opens."""


class Engine:
    """One cluster's scheduler, as a pure state machine over its log."""

    def __init__(self, checkpoint: Checkpoint | None = None, *, shortcuts: bool = True) -> None:
        checkpoint = checkpoint or Checkpoint()
        self.cluster, self.sources = Cluster(), Sources()
        self.store = Store(self.cluster)
        self.position = checkpoint.position
        self.config: Mapping[str, Any] | None = None
        """The logged configuration. Without one, Helm's default applies."""
        self.configured_us = checkpoint.configured_us
        """When it was appended."""
        self._shortcuts = shortcuts
        self._override: Mapping[str, Any] | None = None
        self._scheduler = Scheduler(self.cluster, parse_config(HELM_DEFAULT), shortcuts=shortcuts)
        if checkpoint.config is not None:
            self._configure(checkpoint.config)
        checkpoints.restore(self.store, self.sources, checkpoint)
        self._open()

    def _open(self) -> None:
        self.last_change = self.position.last_change
        self.change_count = 0
        """Changes folded since the last session."""
        self._hash = SessionHash(self.position.hash)
        self._skipped: list[Skipped] = []
        self._skipped_count = 0

    def fold(self, entry: Entry) -> Skipped | None:
        """Fold a change, or say why it was skipped. Raises NewerFormatError, with nothing changed."""
        skipped = None
        try:
            self._fold(entry)
        except (MalformedEntryError, InputError) as error:
            skipped = Skipped(entry.id, str(error)[:500])
            self._skipped_count += 1
            if len(self._skipped) < _MOST_SKIPPED_LISTED:
                self._skipped.append(skipped)
        self._hash.add(entry)
        self.last_change = entry.id
        self.change_count += 1
        return skipped

    def fold_all(self, entries: Iterable[Entry]) -> list[Skipped]:
        """As `fold` for each, but quicker. The iterable may look at `held` between two."""
        with self.store.in_bulk():
            return [skipped for entry in entries if (skipped := self.fold(entry))]

    @property
    def held(self) -> bool:
        """Whether a sync, a batch or a lost watch keeps sessions from running."""
        return bool(self.sources.holds)

    @property
    def missing_plugins(self) -> Mapping[str, str]:
        """The configured Python plugins that cannot be loaded here, each with the cause."""
        return self._scheduler.config.missing_plugins

    @property
    def plugins(self) -> tuple[str, ...]:
        """As SessionClosed has them. A missing one is marked, or replay would take the pause for a divergence."""
        marked = {name: f"{name}=={MISSING}" for name in self.missing_plugins}
        return tuple(marked.get(plugin.partition("==")[0], plugin) for plugin in self._scheduler.config.plugin_names)

    def next_session_us(self) -> int | None:
        """When a session is next due, if no further change arrives. It may be in the past."""
        if self.held:
            return None
        if self.change_count or self.position.progressed:
            return self.position.time_us
        return self.next_timer_us(self.position.time_us)

    def next_timer_us(self, after_us: int) -> int | None:
        """When time alone could next change a decision. No session may then be decided at a time before `after_us`."""
        cluster = self.cluster
        timers = [task.reservation.until_us for job in cluster.reserving for task in job.reserved if task.reservation]
        timers += [time_us for feature in CHECKPOINTED for time_us in feature.of(cluster).timers()]
        timers += self._scheduler.timers(after_us)
        return min((time_us for time_us in timers if time_us > after_us), default=None)

    def run_session(self, now_us: int, log_id: str, epoch: int, release: str = "") -> Outcome:
        """Decide, close the session and fold its decisions."""
        stamp = self._next_stamp(now_us)._replace(log_id=log_id)
        draft = self.decide(stamp)
        entries = [encode_decision(decision) for decision in draft.decisions]
        for entry in entries:
            self._hash.add(entry)
        closed = draft.with_searches(self._closing(stamp, len(entries), epoch, release))
        closed = self._hash.sealed(closed)
        decisions = [*draft.decisions, closed]
        self._fold_decisions(decisions, closed)
        return Outcome(decisions, [*entries, encode_decision(closed)], closed, draft.faults, draft.session)

    def decide(self, stamp: Stamp, options: SessionOptions = DEFAULT_OPTIONS) -> Draft:
        """Run a session without closing it. Follow it with `close_as_recorded`, after an undo if they differ."""
        return self._scheduler.run(stamp, changes=self.change_count, options=options)

    def preview(self, time_us: int) -> list[Decision]:
        """What a session would decide now, with every waiting job's reason spelt out. The state is left as it was."""
        options = SessionOptions(repeat_reasons=dict(self.cluster.waiting))
        draft = self.decide(self._next_stamp(time_us), options)
        draft.undo()
        return draft.decisions

    def survey(self) -> Session:
        """The plugins' view of the present state, in a session that is never run."""
        return self._scheduler.open(self._next_stamp(0))

    def close_as_recorded(self, entries: Sequence[Entry], decisions: Sequence[Decision]) -> None:
        """Fold a recorded session's decisions, after its changes. Raises BrokenChainError."""
        closed = decisions[-1]
        if not isinstance(closed, SessionClosed):
            raise BrokenChainError(f"session {self.position.session + 1} has no end")
        for entry in entries[:-1]:
            self._hash.add(entry)
        expected = self.position.session + 1, self.position.hash, self._hash.seal(closed)
        if (closed.session, closed.previous_hash, closed.hash) != expected:
            raise BrokenChainError(f"session {expected[0]}: its stored changes and decisions do not match its hash")
        self._fold_decisions(decisions, closed)

    def recover(self, session: RecordedSession) -> list[Decision]:
        """Fold a recorded session whole, without deciding anything. Returns its decisions."""
        self.fold_all(session.changes)
        decisions = [decode_decision(entry) for entry in session.decisions]
        self.close_as_recorded(session.decisions, decisions)
        return decisions

    def checkpoint(self) -> Checkpoint:
        rest, objects = self.snapshot()
        return replace(rest, objects=tuple(objects))

    def snapshot(self) -> tuple[Checkpoint, Iterator[Stored]]:
        """A checkpoint without its objects, and those. It is quick, and another thread may read it later."""
        if self.change_count:
            raise RuntimeError("a checkpoint is taken between sessions")
        captured = checkpoints.capture(self.store, self.sources, self.position, self.config)
        return replace(captured, configured_us=self.configured_us), self.store.snapshot()

    def override_config(self, document: Mapping[str, Any]) -> None:
        """Use this configuration from now on, in place of every one that the log holds."""
        self._override = document
        if document != self.config:
            self._configure(document)

    def _next_stamp(self, time_us: int) -> Stamp:
        return Stamp(self.position.log_id, self.position.session + 1, max(time_us, self.position.time_us))

    def _fold(self, entry: Entry) -> None:
        change = decode_change(entry)
        if not self.sources.admit(change):
            return
        if type(change) is Configure:
            self._configure(change.config)
            self.configured_us = entry.time_us
        else:
            number = self.position.change_total + self.change_count + 1
            fold_change(self.store, self.sources, change, number, entry.time_us)

    def _configure(self, document: Mapping[str, Any]) -> None:
        config = parse_config(self._override or document)
        self.config = config.document
        self._scheduler = Scheduler(self.cluster, config, shortcuts=self._shortcuts)
        self.store.configure(config.settings)

    def _closing(self, stamp: Stamp, index: int, epoch: int, release: str) -> SessionClosed:
        return SessionClosed(
            log_id=stamp.log_id,
            session=stamp.session,
            index=index,
            time_us=stamp.time_us,
            epoch=epoch,
            engine=ENGINE_VERSION,
            changes_after=self.position.last_change,
            changes_through=self.last_change,
            change_count=self.change_count,
            skipped_count=self._skipped_count,
            skipped=tuple(self._skipped),
            release=release,
            plugins=self.plugins,
            previous_hash=self.position.hash,
            hash="",
        )

    def _fold_decisions(self, decisions: Sequence[Decision], closed: SessionClosed) -> None:
        progressed = False
        for decision in decisions:
            progressed = progressed or self._is_progress(decision)
            fold_decision(self.cluster, decision)
        searches_wait = Searches.of(self.cluster).fold(closed, progressed=progressed)
        retried_claims = ProvisioningFailures.of(self.cluster).expire(closed.time_us)
        refold_users(self.cluster, retried_claims)
        self.position = Position(
            log_id=closed.log_id,
            session=closed.session,
            hash=closed.hash,
            time_us=closed.time_us,
            last_change=self.last_change,
            change_total=self.position.change_total + self.change_count,
            progressed=progressed or searches_wait or bool(retried_claims),
        )
        self._open()

    def _is_progress(self, decision: Decision) -> bool:
        """Neither a Discard nor a changed reason is."""
        if isinstance(decision, JobStatus):
            job = self.cluster.jobs.get(decision.job)
            return job is not None and job.phase != decision.phase
        return not isinstance(decision, Discard | SessionClosed)

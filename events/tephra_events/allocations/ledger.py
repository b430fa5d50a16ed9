"""Applying a history as the engine does, but only as far as it says which pods have resources allocated."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from tephra_events.allocations.claims import Claims
from tephra_events.allocations.jobs import Jobs
from tephra_events.allocations.losses import Gang, is_interrupted
from tephra_events.allocations.meters import Meters
from tephra_events.allocations.state import TrackedJob, TrackedPod, has_finished
from tephra_events.encoding.codec import decode_decision, readable_change
from tephra_events.encoding.history import RecordedSession
from tephra_events.folding.changes import fold_objects
from tephra_events.folding.objects import completed, with_devices
from tephra_events.folding.sources import Sources
from tephra_events.model.changes import Change, Configure, Refused, Withdrawn
from tephra_events.model.checkpoint import Checkpoint, Stored
from tephra_events.model.decisions import Bind, Decision, Evict, SessionClosed
from tephra_events.model.objects import AnyObject, Namespace, Pod, PodGroup, ResourceClaim

_DECISION_TYPES = (Bind.__name__.encode(), Evict.__name__.encode())


class Ledger:
    """The pods of a history from a checkpoint on, which keep `meters` up to date. It is an ObjectStore.

    A checkpoint does not say whether the bridge was only observing, so `began_in_trial` is called if that matters.
    """

    def __init__(self, checkpoint: Checkpoint, began_in_trial: Callable[[], bool] = lambda: False) -> None:
        self.meters = Meters()
        self._now_us, self._change_total = checkpoint.position.time_us, checkpoint.position.change_total
        self._began_in_trial = began_in_trial
        self._observing: bool | None = None
        self._sources, self._jobs, self._claims = Sources(), Jobs(), Claims()
        self._stored: defaultdict[str, dict[str, Stored]] = defaultdict(dict)
        self._pods: dict[str, TrackedPod] = {}
        self._unsettled: dict[tuple[str, int, int], TrackedPod] = {}
        self._changed: dict[TrackedPod, None] = {}
        self._gangs: dict[TrackedJob, Gang] = {}
        self._restore(checkpoint)

    def apply(self, session: RecordedSession, closed: SessionClosed) -> None:
        self._now_us, self._gangs = closed.time_us, {}
        skipped = {change.id for change in closed.skipped}
        for number, entry in enumerate(session.changes, self._change_total + 1):
            change = readable_change(entry)
            # A configuration that the engine refused has still moved its source on.
            if change and self._sources.admit(change) and entry.id not in skipped:
                self._apply_change(change, number, entry.time_us)
        self._change_total += len(session.changes)
        self._update_meters()
        for entry in session.decisions:
            if entry.type in _DECISION_TYPES:
                self._apply_decision(decode_decision(entry))

    def is_trial(self) -> bool:
        """Whether the bridge is only observing, so that decisions are not carried out."""
        if self._observing is None:
            self._observing = self._began_in_trial()
        return self._observing

    def orphans(self) -> set[tuple[str, str]]:
        """The name and UID of each pod that is on a node while its job has no PodGroup."""
        return {(key, t.pod.uid) for key, t in self._pods.items() if t.node and t.job and not t.job.queue}

    # Objects

    def put(self, given: AnyObject, source: str, change_number: int, time_us: int) -> None:
        if not isinstance(given, Pod | PodGroup | Namespace | ResourceClaim):
            return
        of_kind, key = self._stored[given.kind], given.key
        old = of_kind[key].object if key in of_kind else None
        if old and given.uid not in ("", old.uid):
            self.delete(given.kind, key)
            old = None
        new = completed(given, old, change_number, time_us)
        if isinstance(old, Pod) and isinstance(new, Pod) and new.node:
            new = with_devices(new, old, self._pods[key].bind)
        of_kind[key] = Stored(new, source)
        if isinstance(new, PodGroup):
            self._jobs.set_group(key, new)
        elif isinstance(new, Namespace):
            self._jobs.set_namespace(key, new)
        elif isinstance(new, ResourceClaim):
            self._claims.set_claim(key, new)
        elif isinstance(new, Pod) and new != old:
            self._put_pod(key, new)

    def delete(self, kind: str, key: str, uid: str = "") -> None:
        stored = self._stored.get(kind, {}).get(key)
        if not (stored and uid in ("", stored.object.uid)):
            return
        del self._stored[kind][key]
        if isinstance(stored.object, PodGroup):
            self._jobs.set_group(key, None)
        elif isinstance(stored.object, Namespace):
            self._jobs.set_namespace(key, None)
        elif isinstance(stored.object, ResourceClaim):
            self._claims.set_claim(key, None)
        else:
            self._delete_pod(self._pods.pop(key))

    def keys_from(self, source: str, kind: str) -> list[str]:
        return sorted(key for key, stored in self._stored.get(kind, {}).items() if stored.source == source)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self._configure(checkpoint.config or {})
        self._sources.positions.update(checkpoint.sources)
        for stored in checkpoint.objects:
            self.put(stored.object, stored.source, 0, 0)
        # Where a PodGroup has gone, a recent eviction still tells its queue.
        queues = {job: restart.queue for job, restart in checkpoint.restarts.items()}
        queues |= {decision.job: decision.queue for decision in checkpoint.unsettled}
        for tracked in self._pods.values():
            tracked.queue = queues.get(tracked.job.key, "") if tracked.job else ""
        for decision in checkpoint.unsettled:
            self._apply_decision(decision)
        self._update_meters()

    def _apply_change(self, change: Change, number: int, time_us: int) -> None:
        if isinstance(change, Configure):
            self._configure(change.config)
            return
        fold_objects(self, self._sources, change, number, time_us)
        if isinstance(change, Refused):
            self._undo((change.log_id, change.session, change.index))
        elif isinstance(change, Withdrawn):
            self._observing = change.observing
            for decision_id in list(self._unsettled):
                self._undo(decision_id)

    def _configure(self, config: Mapping[str, Any]) -> None:
        self._jobs.configure(config)
        for tracked in self._pods.values():
            self._jobs.assign(tracked)
            self._changed[tracked] = None

    def _update_meters(self) -> None:
        """Called once for all of a session's changes, so that the order between kinds does not matter."""
        self._changed |= dict.fromkeys(self._jobs.refresh())
        for tracked in self._changed:
            self._claims.track(tracked)
        self._changed |= dict.fromkeys(self._claims.refresh())
        for tracked in self._changed:
            if tracked.job and not (tracked.job.queue or tracked.node):
                tracked.queue = ""  # only a pod on a node keeps the queue of a PodGroup that has gone
            self.meters.update(tracked, self._now_us)
        self._changed = {}

    # Pods

    def _put_pod(self, key: str, pod: Pod) -> None:
        tracked = self._pods.get(key) or self._pods.setdefault(key, TrackedPod(pod))
        gang = self._gang_of_victim(tracked) if is_interrupted(pod) else None
        tracked.pod = pod
        if gang:
            self._count_losses(gang, tracked)
        if tracked.bind and (pod.node or has_finished(pod)):
            self._settle_bind(tracked, tracked.bind)
        self._jobs.assign(tracked)
        self._changed[tracked] = None

    def _delete_pod(self, tracked: TrackedPod) -> None:
        if gang := self._gang_of_victim(tracked):
            self._count_losses(gang, tracked)
        if tracked.bind:
            self._settle_bind(tracked, tracked.bind)
        self._forget_eviction(tracked)
        self._jobs.leave(tracked)
        self._claims.leave(tracked)
        self._changed.pop(tracked, None)
        self.meters.close(tracked, self._now_us)

    # Decisions

    def _apply_decision(self, decision: Decision) -> None:
        if not isinstance(decision, Bind | Evict):
            return
        tracked = self._pods.get(decision.pod)
        if not (tracked and tracked.pod.uid == decision.pod_uid):
            return
        if isinstance(decision, Evict):
            self._forget_eviction(tracked)
            tracked.eviction, self._unsettled[decision.id] = decision, tracked
        elif not (tracked.node or has_finished(tracked.pod)):
            tracked.bind, tracked.queue, self._unsettled[decision.id] = decision, decision.queue, tracked
            self._claims.track(tracked)
            for affected in self._claims.refresh() or (tracked,):
                self.meters.update(affected, self._now_us)

    def _settle_bind(self, tracked: TrackedPod, bind: Bind) -> None:
        if self._observing is None and tracked.pod.node == bind.node:
            self._observing = False  # a bridge that observes withdraws all decisions before it reports anything
        del self._unsettled[bind.id]
        tracked.bind = None
        (self.meters.cancel if self.is_trial() else self.meters.confirm)(tracked)

    def _undo(self, decision_id: tuple[str, int, int]) -> None:
        tracked = self._unsettled.get(decision_id)
        if tracked is None:
            return
        if tracked.bind and tracked.bind.id == decision_id:
            del self._unsettled[decision_id]
            tracked.bind, self._changed[tracked] = None, None
            self.meters.cancel(tracked)
        self._forget_eviction(tracked)  # also with its Bind, since there is then nothing to evict

    def _forget_eviction(self, tracked: TrackedPod) -> None:
        if tracked.eviction:
            del self._unsettled[tracked.eviction.id]
            tracked.eviction = None

    def _gang_of_victim(self, tracked: TrackedPod) -> Gang | None:
        """The gang of a pod that is seen to stop, if this is the first sign that its eviction was carried out."""
        job, pod = tracked.job, tracked.pod
        if not (job and tracked.eviction) or pod.terminating or has_finished(pod) or self.is_trial():
            return None
        return self._gangs.get(job) or self._gangs.setdefault(job, Gang(job))

    def _count_losses(self, gang: Gang, victim: TrackedPod) -> None:
        assert victim.eviction
        for loser, lost_us in gang.lose(victim, victim.eviction.time_us):
            self.meters.add_loss(loser, lost_us)

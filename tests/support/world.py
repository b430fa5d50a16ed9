"""Drives the engine, and plays the kubelets and controllers around it."""

from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.offline import OfflineRun
from tephra_events import Bind, Configure, Delete, Evict, Put, Refused
from tephra_events.model.checkpoint import Checkpoint
from tests.support.model import Model

START_US = 1_767_225_600_000_000  # 2026-01-01
MOST_SESSIONS = 30


class World:
    def __init__(self, config, *objects, shortcuts=True):
        self.run = OfflineRun(shortcuts=shortcuts)
        self.model = Model(config)
        self.now_us = START_US
        self.decisions = []
        self.observers = []
        """Each is called with the model from before a session, and the session's decisions."""
        self._uids = 0
        self.configure(config)
        self.put(*objects)

    @property
    def engine(self):
        return self.run.engine

    def send(self, *changes):
        assert self.run.fold(changes, self.now_us) == []

    def configure(self, config):
        self.model.config = config
        self.send(Configure(source="test", config=config))

    def put(self, *objects):
        for found in objects:
            if isinstance(found, list):
                self.put(*found)
            else:
                self.model.put(found)
                self.send(Put(source="test", object=found))

    def delete(self, kind, key):
        self.model.delete(kind, key)
        self.send(Delete(source="test", kind=kind, key=key))

    def refuse(self, decision):
        facts = self.model.binds if isinstance(decision, Bind) else self.model.evictions
        del facts[decision.pod]
        if not self.model.place_of(self.model.pods[decision.pod]):
            self.model.evictions.pop(decision.pod, None)
        self.send(Refused(source="test", log_id=decision.log_id, session=decision.session, index=decision.index))

    def session(self):
        self.model.now_us = self.now_us
        before = self.model.copy()
        outcome = self.run.run_session(self.now_us)
        for decision in outcome.decisions:
            self.model.record(decision)
        for observe in self.observers:
            observe(before, outcome.decisions)
        for fault in outcome.faults:
            raise fault.error
        self.decisions += outcome.decisions
        return outcome.decisions

    def schedule(self):
        """Run sessions until nothing more is decided, and return their decisions."""
        decisions = []
        for _ in range(MOST_SESSIONS):
            decisions += self.session()
            if not self.engine.position.progressed:
                return decisions
        raise AssertionError(f"still deciding after {MOST_SESSIONS} sessions: {decisions[-6:]}")

    def wait(self, seconds):
        self.now_us += int(seconds * 1_000_000)

    def start_bound_pods(self):
        for key, bind in list(self.model.binds.items()):
            self.put(replace(self.model.pods[key], node=bind.node, phase="Running", devices=bind.devices))

    def replace_pod(self, key):
        """The pod goes, and its controller makes a new one."""
        pod = self.model.pods[key]
        self.delete("Pod", key)
        self._uids += 1
        self.put(replace(pod, uid=f"again-{self._uids:04}", node="", phase="Pending", terminating=False, devices=()))

    def finish(self, job):
        for pod in self.model.members(job):
            self.delete("Pod", pod.key)
        self.delete("PodGroup", job)

    def end_victims(self, *, come_back=True):
        for key in list(self.model.evictions):
            self.replace_pod(key) if come_back else self.delete("Pod", key)

    def next_round(self):
        """Thirty seconds on, bound pods run and evicted ones have come back."""
        self.wait(30)
        self.start_bound_pods()
        self.end_victims()
        return self.schedule()

    def restart(self):
        """As after a crash: a new engine that has only folded the log."""
        engine = Engine(Checkpoint())
        for session in self.run.sessions():
            engine.recover(session)
        assert self.engine.change_count == 0, "restart between sessions"
        self.run.engine = engine


def binds(decisions):
    return {d.pod.partition("/")[2]: d.node for d in decisions if isinstance(d, Bind)}


def evicted(decisions):
    return sorted(d.pod.partition("/")[2] for d in decisions if isinstance(d, Evict))


def of_type(decisions, kind):
    return [decision for decision in decisions if isinstance(decision, kind)]

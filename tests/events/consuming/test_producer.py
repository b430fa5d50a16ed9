"""The producer, with the real engine behind it."""

import pytest
from msgspec.structs import replace

import tephra_events as te
from tephra_daemon.engine import Engine
from tephra_events import testing as build


class Scheduled(build.MemoryLog):
    def __init__(self):
        super().__init__()
        self.engine, self.lose_replies = Engine(), 0

    def publish(self, changes):
        changes = list(changes)
        for change, entry_id in zip(changes, ids := super().publish(changes), strict=True):
            assert self.engine.fold(te.encode(change, entry_id)) is None
        if self.lose_replies:
            self.lose_replies -= 1
            raise te.UnreachableError("the reply was lost")
        return ids

    def decide(self, kind=te.Bind):
        return [d for d in self.engine.run_session(self.now_us(), "log", 1).decisions if isinstance(d, kind)]

    def state(self):
        self.decide()
        return self.engine.checkpoint()

    def names(self):
        return sorted(stored.object.name for stored in self.state().objects)


@pytest.fixture
def log():
    return Scheduled()


@pytest.fixture
def producer(log):
    return te.Producer(log, "mine")


def test_a_bind_is_settled_by_reporting_it_and_the_capacity_is_freed_when_the_pod_is_gone(log, producer):
    first = replace(build.pod("first", cpu=8), uid="")
    producer.put(build.node(), first)
    [bind] = log.decide()
    assert producer.bound(bind, first).node == "node"
    producer.put(build.pod("second", cpu=8))
    assert log.state().unsettled == ()
    producer.gone(bind)
    assert [d.pod for d in log.decide()] == ["default/second"]


def test_a_refusal_undoes_a_bind_and_starts_a_backoff(log, producer):
    producer.put(build.node(), build.pod())
    producer.refuse(*log.decide(), "the disk is full")
    state = log.state()
    assert (state.unsettled, list(state.backoffs)) == ((), ["default/pod"])


def test_a_sync_repeats_a_refusal_that_was_lost_and_counts_it_once(log, producer, monkeypatch):
    objects = [build.node(), build.pod()]
    producer.sync(objects)
    [bind] = log.decide()
    with monkeypatch.context() as failover:
        failover.setattr(log, "publish", list)
        producer.refuse(bind)
    assert log.state().unsettled == (bind,)
    producer.sync(objects)
    producer.sync(objects)
    assert (log.state().unsettled, log.state().backoffs["default/pod"].refusals) == ((), 1)


def test_a_report_must_be_about_the_decisions_own_pod(producer):
    assert producer.terminating(build.evict(pod := build.pod("p", uid="u")), pod).terminating
    with pytest.raises(te.InputError, match="not a JobStatus"):
        producer.refuse(build.job_status())
    for other in (build.pod("q"), build.pod("p", uid="newer")):
        with pytest.raises(te.InputError, match="the decision is about default/p"):
            producer.bound(build.bind("p"), other)


def test_a_sync_replaces_only_this_sources_objects_of_its_kinds(log, producer):
    te.Producer(log, "other").put(build.node("theirs"))
    producer.put(build.node("old"), build.node("deleted"), build.pod("pod"))
    producer.delete(build.node("deleted"))
    assert log.names() == ["old", "pod", "theirs"]
    producer.sync([build.node("new")], kinds=[te.Node])
    assert log.names() == ["new", "pod", "theirs"]
    producer.sync([])
    assert log.names() == ["theirs"]


def test_a_sync_is_needed_at_first_and_whenever_it_is_asked_for_even_during_one(log, producer):
    assert producer.needs_sync()
    producer.sync(log.request_sync() or node for node in [build.node()])
    assert producer.needs_sync()
    producer.sync([])
    assert not producer.needs_sync()


def test_a_lost_reply_is_sent_again_under_the_same_number_unless_changes_have_none(log, producer):
    log.lose_replies = 1
    producer.put(build.node())
    assert log.changes == [log.changes[0]] * 2
    log.lose_replies = 1
    with pytest.raises(te.UnreachableError):
        te.Producer(log, "script", numbered=False).put(build.node())
    assert (len(log.changes), log.changes[-1].epoch) == (3, None)


def test_a_new_producer_fences_the_old_one_of_its_source(log, producer):
    producer.put(build.node("early"))
    te.Producer(log, "mine").put(build.node("new"))
    log.publish([replace(log.changes[0], object=build.node("on its way"), seq=9)])
    assert log.names() == ["early", "new"]


def test_a_superseded_producer_is_told(cluster):
    old, new = te.Producer(cluster, "mine"), te.Producer(cluster, "mine")
    for call in (old.needs_sync, lambda: old.sync([]), lambda: old.put(build.node())):
        with pytest.raises(te.SupersededError, match="'mine'"):
            call()
    new.put(build.node())
    assert len(list(cluster.entries("changes"))) == 1


def test_a_batch_is_sent_at_its_end_or_not_at_all(log, producer):
    def fail_half_way():
        with producer.batch():
            producer.put(build.node("never"))
            raise KeyError

    with producer.batch():
        producer.put(build.node())
        with pytest.raises(KeyError):
            fail_half_way()
        producer.delete(build.pod())
        assert log.changes == []
    assert [type(change) for change in log.changes] == [te.BatchStarted, te.Put, te.Delete, te.BatchCompleted]


def test_a_lost_watch_holds_sessions(log, producer):
    producer.watch_lost()
    assert log.engine.held
    producer.watch_restored()
    assert not log.engine.held


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (te.Node(name="a/b"), "Node a/b cannot be logged: it is not a valid Put.*name"),
        (te.Node(name="n", allocatable={"cpu": "2"}), "Expected `int`, got `str`"),
        (te.Pod(name="p", requests={"cpu": 2**70}), "Pod default/p"),
        (te.Pod(name="p", labels={"a": object()}), "Pod default/p"),
        ({"kind": "Node"}, "a dict is not an object"),
    ],
)
def test_a_bad_object_is_named_and_nothing_is_sent(log, producer, bad, complaint):
    for send in (producer.put, lambda *objects: producer.sync(objects)):
        with pytest.raises(te.InputError, match=complaint):
            send(build.node(), bad)
    assert log.changes == []

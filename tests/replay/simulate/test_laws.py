"""The independent checker, over every session of long, overloaded runs in which nodes fail."""

import os
from collections import Counter

import pytest

from tephra_events import Bind, Configure, Delete, JobStatus, Put, Reader
from tephra_replay.simulate import generator, scaling
from tephra_replay.simulate.workload import Conditions
from tephra_replay.verify import verify
from tests.laws import checker
from tests.laws.test_binding_laws import each_bind
from tests.laws.test_eviction_laws import check_capacity_shares, check_protections
from tests.replay.simulate.support import hours, simulate
from tests.support import build
from tests.support.model import Model, request

JOBS = 120 * int(os.environ.get("TEPHRA_TEST_SCALE", "1"))
TIERS = "priority conformance", "gang", "predicates capacity binpack"
QUEUES = [
    build.queue("production", deserved=build.amounts(gpu=40, cpu=400, memory="3Ti")),
    build.queue("research", deserved=build.amounts(gpu=24, cpu=240, memory="2Ti")),
    build.queue("batch", capability=build.amounts(gpu=64)),
]


def check_bind(model, bind, pod):
    assert model.place_of(pod) is None, "bound twice"
    assert checker.fits(model, pod, bind.node, model.now()), "law 1"
    used = model.allocated(bind.queue, model.running())
    assert checker.within_capability(model, bind.queue, used, request(pod)), "law 3"


def check_gangs(model, binds):
    for job in {bind.job for bind in binds}:
        pods = model.ready(job) + [model.pods[bind.pod] for bind in binds if bind.job == job]
        assert checker.reaches_minimum(model, job, pods), "law 2"


def kept_for_others(model, job):
    """Room that `reserve` keeps is not idle room."""
    kept = (status.details.kept for other, status in model.statuses.items() if other != job)
    return [(model.pods[key], node) for places in kept for key, node in places.items() if key in model.pods]


def check_eviction(eviction):
    before, after = eviction.before, eviction.after
    pods = [before.pods[reserve.pod] for reserve in eviction.claimed]
    placed = checker.without(after.later(), pods)
    for pod, reserve in zip(pods, eviction.claimed, strict=True):
        assert eviction.outranked or checker.fits(after, pod, reserve.node, placed), "law 4"
        placed.append((pod, reserve.node))
    assert checker.reaches_minimum(after, eviction.job, after.ready(eviction.job) + after.reserved(eviction.job))
    for unit in eviction.units() if len(pods) <= 2 else ():  # the checker tries every order of every placement
        assert not checker.could_spare(eviction, unit, kept_for_others(before, eviction.job)), "law 5"
    check_protections(eviction)
    check_capacity_shares(eviction)


def judge(log):
    """Returns how much there was to judge."""
    model, seen = Model(None), Counter()
    for session in Reader(log, changes=True).sessions():
        for change in session.changes:
            match change:
                case Configure():
                    model.config = change.config
                case Put():
                    model.put(change.object)
                case Delete():
                    model.delete(change.kind, change.key)
        if binds := [decision for decision in session.decisions if isinstance(decision, Bind)]:
            each_bind(check_bind)(model, session.decisions)
            check_gangs(model, binds)
        # Room is kept before any action runs, and the statuses that say where come last.
        model.statuses |= {d.job: d for d in session.decisions if isinstance(d, JobStatus)}
        for eviction in checker.evictions_in(model, session.decisions):
            check_eviction(eviction)
            seen[eviction.action] += 1
        for decision in session.decisions:
            model.record(decision)
        seen["binds"] += len(binds)
    return seen


@pytest.mark.parametrize(("keeping", "seed"), [("", 0), ("reserve, ", 1)], ids=["plain", "with reserve"])
def test_the_laws_hold_through_overload_and_node_failures(keeping, seed):
    """Preemptions are rare here, so each seed is one that has some to judge."""
    given = generator.generate(JOBS, generator.default_nodes()[:10], seed)
    given = scaling.with_objects(scaling.with_load(given, 1.6), [], QUEUES)
    config = build.config(f"enqueue, {keeping}allocate, backfill, preempt, reclaim", *TIERS)
    run, log = simulate(given, config, Conditions(node_mtbf_us=hours(24), save_every_us=hours(1)))
    assert (run.ending, run.node_failures > 10, run.wait.p90_s > 3600) == ("finished", True, True)
    seen = judge(log)
    assert min(seen["binds"] - given.pod_count, seen["preempt"], seen["reclaim"]) > 0
    assert run.gpu_hours.useful == pytest.approx(
        sum(job.request("nvidia.com/gpu") * job.members[0].run_us for job in given.jobs) / hours(1), abs=0.01
    )
    assert verify(log).failure is None

"""Leaving stuck jobs out of a session changes no decision and no reason (law 11)."""

import random

import pytest

from tephra_daemon.scheduler.backlog.unschedulable import UnschedulableJobs
from tephra_daemon.scheduler.session.session import Session
from tests.support import build
from tests.support.world import World

ACTIONS = ("enqueue, allocate, backfill", "allocate, preempt, reclaim, backfill", "enqueue, reclaim, allocate")


def live_through(seed):
    draw = random.Random(seed)
    config = build.helm(draw.choice(ACTIONS), draw.choice(["proportion", "capacity"]), maxEvictionsPerMinute=2)
    world = World(config, [build.node(f"n{i}", cpu=4) for i in range(3)], build.priority_class(5))

    def put_queue(name):
        capability = build.amounts(cpu=draw.choice([0, 5, 8]))
        state = draw.choice(["Open"] * 7 + ["Closed"])
        world.put(build.queue(name, capability=capability, deserved=build.amounts(cpu=6), state=state))

    for step in range(40):
        if step < 2 or draw.random() < 0.05:
            put_queue("ab"[step % 2])
        for number in range(draw.choice([0, 1, 1, 2])):
            size, terms = draw.randint(1, 3), {"queue": draw.choice("ab"), "priority": draw.choice([None, None, 5])}
            world.put(
                build.job(f"j{step}-{number}", size, minimum=draw.randint(1, size), cpu=draw.randint(1, 3), **terms)
            )
        for key in sorted(world.model.pods):
            if draw.random() < (0.15 if world.model.pods[key].node else 0.02):
                world.delete("Pod", key)
        world.session()
        draw.choice([world.start_bound_pods, world.start_bound_pods, world.end_victims, lambda: world.wait(200)])()
    return world.decisions


@pytest.mark.parametrize("seed", range(25))
def test_the_decisions_are_the_same_when_no_job_is_left_out(monkeypatch, seed):
    with_skipping = live_through(seed)
    monkeypatch.setattr(UnschedulableJobs, "can_skip_jobs", staticmethod(lambda *_: False))
    assert live_through(seed) == with_skipping


def test_those_runs_do_leave_jobs_out_for_both_reasons(monkeypatch):
    reasons, skip = set(), Session.skip

    def noting(session, skipped):
        reasons.update(wait.reason for wait in skipped.values())
        skip(session, skipped)

    monkeypatch.setattr(Session, "skip", noting)
    for seed in range(4):
        live_through(seed)
    assert reasons == {"NoNodeFits", "QueueCapability"}

"""The reader beside the two other accounts of the same history: the engine's state, and the simulator's figures."""

from collections import Counter

import pytest
from hypothesis import given, settings

import tephra_events as te
from tephra_daemon.cache.model import BOUND, RELEASING
from tephra_daemon.engine import Engine
from tephra_events.encoding.history import MemoryHistory
from tephra_events.model.times import HOUR_US, MINUTE_US
from tephra_replay.simulate.workload import GPU, Conditions
from tests.laws import strategies
from tests.replay.accounting.support import Unruly, contended, sums
from tests.replay.simulate.support import EVICTING, INSTANT, job, simulate, workload


def check_against_the_engine(history):
    """After each session, both from the start and from a checkpoint one session back."""
    engine, sessions = Engine(), list(history.sessions())
    for count, session in enumerate(sessions, 1):
        before = engine.checkpoint()
        engine.recover(session)
        tasks = {key: t for key, t in engine.cluster.tasks.items() if t.job and t.status in (BOUND, RELEASING)}
        expected = {key: (t.pod.uid, t.job.key, t.node.name, t.pod.requests) for key, t in tasks.items()}
        queues = {key: task.job.queue.name for key, task in tasks.items() if task.job.queue}
        for part in (MemoryHistory(te.Checkpoint(), sessions[:count]), MemoryHistory(before, [session])):
            held = {found.pod: found for found in te.AllocationReader(part) if found.ongoing}
            assert {key: (a.pod_uid, a.job, a.node, a.requests) for key, a in held.items()} == expected
            assert {key: held[key].queue for key in queues} == queues


@pytest.mark.parametrize("seed", range(12))
def test_the_pods_that_hold_resources_are_the_engines_whatever_the_sources_send(seed):
    check_against_the_engine(Unruly(seed).log)


@settings(max_examples=10)
@given(strategies.settings(), strategies.events)
def test_they_are_the_engines_on_a_crowded_cluster_where_things_go_wrong(setting, happenings):
    check_against_the_engine(strategies.play(setting.world(), happenings).run)


def gpu_hours(log):
    """Held and lost, rounded as the simulator's are."""
    total = Counter()
    for (kind, _, _, resource), amount_us in sums(log).items():
        total[kind] += amount_us * (resource == GPU)
    return round(total["held"] / HOUR_US, 3), round(total["lost"] / HOUR_US, 3)


@pytest.mark.parametrize(
    ("seed", "mix", "conditions"),
    [
        (1, {}, Conditions()),
        (2, {"saving": 0.5}, Conditions(save_every_us=20 * MINUTE_US)),
        (3, {"after_admission": 0.5}, Conditions(node_mtbf_us=20 * HOUR_US, start_delay_us=5 * MINUTE_US)),
        (6, {"restart_job": 0.6}, Conditions(max_retry=100, save_every_us=HOUR_US)),
        (5, {"elastic": 0.5, "drivers": 0.5}, Conditions()),
    ],
)
def test_held_and_lost_are_the_simulators_on_a_contended_cluster(seed, mix, conditions):
    run, log = simulate(contended(seed, **mix), conditions=conditions)
    assert (run.ending, run.gpu_hours.lost_to_evictions > 0) == ("finished", True)
    assert gpu_hours(log) == (run.gpu_hours.held, run.gpu_hours.lost_to_evictions)


def test_the_saved_work_of_a_job_that_fails_at_its_retry_limit_is_lost_only_to_the_simulator():
    jobs = workload(1, job("low", at=0, run=4, essential=True), job("high", at=2.5, run=1, priority=9))
    config = EVICTING | {"tephra": {"protectLastRetry": False}}
    run, log = simulate(jobs, config, INSTANT._replace(save_every_us=HOUR_US, max_retry=1))
    assert (run.gpu_hours.lost_to_evictions, gpu_hours(log)) == (8 * 2.5, (run.gpu_hours.held, 8 * 0.5))


def test_the_work_that_a_finished_pod_must_repeat_is_lost_only_to_the_simulator():
    low = job("low", at=0, run=4, size=2, gpu=4, essential=True)
    low = low._replace(members=[low.members[0]._replace(run_us=HOUR_US), low.members[1]])
    run, log = simulate(workload(1, low, job("high", at=2, run=1, priority=9)))
    assert (run.gpu_hours.lost_to_evictions, gpu_hours(log)) == (4 * 1 + 4 * 2, (run.gpu_hours.held, 4 * 2))


def test_saves_that_the_log_does_not_show_count_as_lost():
    jobs = workload(1, job("low", at=0, run=4), job("high", at=2.5, run=1, priority=9))
    conditions = INSTANT._replace(save_every_us=HOUR_US, hide_saves=True)
    run, log = simulate(jobs, conditions=conditions)
    assert (run.gpu_hours.lost_to_evictions, gpu_hours(log)) == (8 * 0.5, (run.gpu_hours.held, 8 * 2.5))

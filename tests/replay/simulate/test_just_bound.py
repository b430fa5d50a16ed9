"""Which victims count as just bound. The decisions are spelt out, since a good scheduler makes none such."""

import pytest

from tephra_events import Bind, Evict, JobStatus
from tephra_events.model.decisions import Grounds
from tephra_events.model.times import SECOND_US
from tephra_replay.simulate.just_bound import JustBoundVictims


def about(job, second):
    place = {"log_id": "log", "session": 1, "index": 0, "time_us": second * SECOND_US}
    return place | {"job": job, "job_uid": job, "queue": "q"}


def waits(job, second, reason="NoRoom"):
    return JobStatus(**about(job, second), phase="Inqueue", reason=reason)


def bind(job, second):
    return Bind(**about(job, second), pod=job, pod_uid=job, node="n", action="allocate")


def evict(job, second, for_job="high"):
    pod = {"pod": job, "pod_uid": job, "node": "n", "action": "preempt"}
    why = {"cause": "Preempted", "rule": "priority", "whole_gang": False, "grounds": Grounds()}
    return Evict(**about(job, second), **pod, **why, for_job=for_job, for_job_uid=for_job)


CASES = {
    "five seconds after the bind": ([waits("high", 0), bind("low", 10), evict("low", 15)], 1),
    "six seconds after it": ([waits("high", 0), bind("low", 10), evict("low", 16)], 0),
    "the preemptor's reason changed": ([waits("high", 0), bind("low", 10), waits("high", 11), evict("low", 12)], 1),
    "the preemptor came later": ([bind("low", 10), waits("high", 11), evict("low", 12)], 0),
    "the preemptor had started": ([waits("high", 0), bind("high", 1), bind("low", 10), evict("low", 11)], 0),
    "the preemptor had no reason": ([waits("high", 0, reason=None), bind("low", 10), evict("low", 11)], 0),
    "for no job": ([waits("high", 0), bind("low", 10), evict("low", 11, for_job=None)], 0),
    "the victim ran from the start": ([waits("high", 0), evict("low", 1)], 0),
}


@pytest.mark.parametrize(("decisions", "count"), CASES.values(), ids=CASES)
def test_a_victim_was_just_bound_if_its_preemptor_already_waited(decisions, count):
    victims = JustBoundVictims()
    for decision in decisions:
        victims.note(decision)
    assert victims.count == count

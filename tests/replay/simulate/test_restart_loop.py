"""Two jobs that each want the whole cluster and restart whole, so that taking turns would use up their retries."""

from collections import Counter

import pytest

from tephra_events import Bind
from tephra_events.model.times import SECOND_US
from tephra_replay.simulate.behaviors import restarting_whole, with_min_resources
from tephra_replay.simulate.workload import Conditions
from tephra_replay.verify import verify
from tests.replay.simulate.support import INSTANT, behaving, job, logged, simulate, workload
from tests.support import build

PREEMPT_AND_RECLAIM = build.config(
    "enqueue, allocate, preempt, reclaim, backfill",
    "priority gang:-enablePreemptable conformance",
    "drf:-enablePreemptable predicates proportion:-enableJobEnqueued nodeorder binpack",
)
QUICK = Conditions(start_delay_us=SECOND_US, stop_delay_us=3 * SECOND_US)


def volcano_job(name, at, queue):
    """It needs two nodes and can use eight, and fails at its third restart."""
    given = with_min_resources(restarting_whole(job(name, at, 2, size=8, minimum=2, queue=queue)))
    return behaving(given, elastic=True, after_admission=True, max_retry=3)


@pytest.mark.parametrize("at", [4 / 3600, 1], ids=["four seconds apart", "an hour apart"])
@pytest.mark.parametrize("conditions", [INSTANT, QUICK, Conditions()], ids=["at once", "quick pods", "slow pods"])
def test_elastic_jobs_of_two_queues_share_the_cluster_after_one_restart_and_both_finish(conditions, at):
    given = workload(8, volcano_job("first", 0, "research"), volcano_job("second", at, "prod"))
    run, log = simulate(given, PREEMPT_AND_RECLAIM, conditions)
    assert (run.ending, run.jobs_finished, run.jobs_failed) == ("finished", 2, 0)
    assert (run.restarts, run.victims_just_bound) == (1, 0)
    assert Counter(bind.job for bind in logged(log, Bind)) == {"ns/first": 8 + 4, "ns/second": 4}
    assert verify(log).failure is None

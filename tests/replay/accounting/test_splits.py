"""Bills for the parts of a history add up to the bill for the whole, to the microsecond."""

from collections import Counter
from itertools import pairwise
from random import Random

import pytest

import tephra_events as te
from tephra_events.encoding.history import MemoryHistory
from tephra_events.model.times import MINUTE_US, exact_time
from tephra_replay.export import export
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.simulate.workload import Conditions
from tests.replay.accounting.support import Unruly, checkpoints_of, contended, sums, with_checkpoints
from tests.replay.simulate.support import simulate
from tests.support.command import ROOT


def added(history, cuts):
    return sum((sums(history, since=since, until=until) for since, until in pairwise([None, *cuts, None])), Counter())


def check_splits(history, random):
    checkpoints, whole = checkpoints_of(history), sums(history)
    times_us = [checkpoint.position.time_us for checkpoint in checkpoints]
    by_session = sorted(random.choices(range(1, len(times_us) + 1), k=4))
    by_time = sorted([*random.choices(times_us, k=2), *(random.randint(times_us[0], times_us[-1]) for _ in range(2))])
    for source in (history, with_checkpoints(history, random.sample(checkpoints, len(checkpoints) // 2))):
        assert added(source, by_session) == whole
        assert added(source, map(exact_time, by_time)) == whole
    return whole


@pytest.mark.parametrize("seed", range(20))
def test_the_parts_of_an_unruly_history_add_up(seed):
    assert check_splits(Unruly(seed).log, Random(seed))


def test_the_parts_of_a_log_of_the_first_release_add_up():
    archive = te.Archive(ROOT / "tests/fixtures/format-1.tephra")
    whole = check_splits(archive, Random(0))
    assert whole["lost", "a", "ns/web", "cpu"] == 4 * 1000 * 30_000_000  # four pods of one core had run for 30 s
    assert added(archive, range(1, 12)) == whole


@pytest.fixture(scope="module")
def simulated():
    """Gangs that break, restart whole, shrink and save."""
    jobs = contended(5, restart_job=0.4, elastic=0.3, drivers=0.2, saving=0.5)
    return simulate(jobs, conditions=Conditions(save_every_us=30 * MINUTE_US))[1]


def test_the_parts_of_a_simulation_add_up(simulated):
    assert {kind for kind, *_ in check_splits(simulated, Random(0))} == {"held", "lost"}


def test_each_session_of_a_simulation_can_be_billed_from_the_checkpoint_before_it_alone(simulated):
    starts = [simulated.checkpoint(), *checkpoints_of(simulated)]
    parts = (MemoryHistory(start, [session]) for start, session in zip(starts, simulated.sessions(), strict=False))
    assert sum(map(sums, parts), Counter()) == sums(simulated)


def test_exports_that_are_cut_at_an_eviction_add_up(simulated, tmp_path):
    seeker, cut = HistorySeeker(simulated), list(te.Reader(simulated, types=te.Evict))[-1].session
    export(seeker, Span(1, cut), tmp_path / "before")
    export(seeker, Span(cut + 1, seeker.end.session), tmp_path / "after")
    assert sums(tmp_path / "before") == sums(simulated, until=cut)
    assert sums(tmp_path / "after") == sums(simulated, since=cut)

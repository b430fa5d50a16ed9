"""Checkpoints must cost a bounded part of the daemon's time, however large or busy the cluster."""

from itertools import count
from unittest.mock import Mock

import pytest

from tephra_daemon.service.leader.retention import Retention, RetentionWorker
from tephra_events import Checkpoint

RETENTION = Retention(age_us=10**9, most_bytes=2**30, folder=None, archive_age_us=0, archive_bytes=0)


@pytest.mark.parametrize(("pods", "entries"), [(0, 10_000), (15_000, 15_000), (140_000, 20_000), (1_400_000, 175_000)])
def test_checkpoints_are_further_apart_in_a_larger_cluster(pods, entries):
    assert RETENTION.entries_between_checkpoints(pods) == entries


@pytest.mark.parametrize(("took_s", "rest_s"), [(0.5, 5), (60, 15)])
def test_a_checkpoint_is_followed_by_a_rest_that_depends_on_its_cost(took_s, rest_s):
    runtime = Mock(monotonic=count(0, took_s).__next__)
    worker = RetentionWorker(Mock(), RETENTION, runtime, Mock())
    worker._store(Mock(), Checkpoint(), ())
    assert worker.cooldown_until_s == took_s + rest_s

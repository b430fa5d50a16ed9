"""Whether Volcano's Lease is held."""

from tephra_daemon.kube.other_scheduler import LeaseRenewals
from tephra_events.model.times import SECOND_US, format_time


def lease(renewed_s, holder="volcano-0"):
    return {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": format_time(renewed_s * SECOND_US)}


def test_a_lease_is_held_until_it_runs_out_or_is_given_up():
    renewals = LeaseRenewals()
    assert [renewals.holder("l", lease(1000), now) for now in (1001, 1014, 1015)] == ["volcano-0", "volcano-0", None]
    assert renewals.holder("l", lease(1016, holder=""), 1016) is None
    assert LeaseRenewals().holder("l", lease(1000), 2000) is None


def test_a_holder_whose_clock_is_behind_is_noticed_by_its_renewals():
    renewals = LeaseRenewals()
    assert [renewals.holder("l", lease(now - 600), now) for now in (1000, 1002)] == [None, "volcano-0"]


def test_a_dead_holder_whose_clock_was_ahead_holds_for_one_duration():
    renewals = LeaseRenewals()
    assert [renewals.holder("l", lease(9000), now) for now in (1000, 1015)] == ["volcano-0", None]

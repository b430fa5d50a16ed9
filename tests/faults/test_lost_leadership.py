"""A failover that loses all that a leader wrote leaves the record of the leader before it, who must not trust it."""

import pytest


def break_its_connection(scene, process, daemon):
    """It gives up the lease, and is then too slow to ask for it again."""
    scene.network.rates = {"lost reply": 1}
    scene.wait_for(lambda: not daemon.leads)
    scene.network.rates = {}
    scene.pass_time(0.05)
    process.frozen_until = scene.clock.now + 30
    other, _ = scene.start_daemon()
    return other, scene.next_session()


def freeze_it_until_it_is_deposed(scene, process, daemon):
    """It wakes to find the lease gone, and has no time to read the log."""
    process.frozen_until = scene.clock.now + 10
    other, _ = scene.start_daemon()
    lost = scene.next_session()
    scene.wait_for(lambda: not daemon.leads)
    scene.pass_time(0.05)
    return other, lost


@pytest.mark.parametrize("depose", [break_its_connection, freeze_it_until_it_is_deposed])
def test_a_leader_whose_leadership_ended_before_the_failover_opens_a_new_log_id(scene, depose):
    first = scene.start_daemon()
    kept = scene.next_session()
    scene.network.stall_replica()
    other, lost = depose(scene, *first)
    other.dead = True
    scene.network.fail_over(loses_tail=True)
    assert scene.network.log().closing() == kept

    assert scene.next_session().log_id != lost.log_id == kept.log_id


def test_a_leader_whose_leadership_ended_with_the_failover_keeps_the_log_id(scene):
    scene.start_daemon()
    before = scene.next_session()
    scene.network.fail_over()
    assert scene.next_session().log_id == before.log_id

"""Consumer groups, on a real Redis."""

import asyncio
import threading
import time
from collections import Counter
from random import Random

import pytest

import tephra_events as te
from tephra_events import testing as build
from tests.events.consuming.support import take, until_error
from tests.support import build as objects
from tests.support.command import eventually

NEVER_S = 3600


def member(scribe, **options):
    return te.Group(scribe.log, "g", **{"follow": False, "retry_after_s": 0, "take_over_s": NEVER_S} | options)


def handled(group):
    seen = []
    group.run(seen.append)
    return seen


def acknowledging(group):
    for delivery in group:
        delivery.ack()
        yield delivery.decision


def pending(scribe):
    return scribe.client.xpending(scribe.log.key("decisions"), "g")["pending"]


def binds(count):
    return [build.bind(f"p{number}") for number in range(count)]


def test_a_lone_member_gets_the_log_in_order_and_the_group_keeps_its_place(scribe):
    first = scribe.add(*binds(250))
    assert handled(member(scribe)) == first
    second = scribe.add(build.evict())
    assert handled(member(scribe, start="now")) == second
    assert handled(te.Group(scribe.url, "other", follow=False, start=2)) == second
    assert pending(scribe) == 0


def test_what_the_filter_leaves_out_is_acknowledged(scribe):
    group = member(scribe, types=te.Evict, start="now")
    logged = scribe.add(*binds(150), build.evict())
    assert (handled(group), pending(scribe)) == ([logged[150]], 0)


def test_a_member_that_leaves_hands_back_what_it_had_not_begun(scribe):
    logged = scribe.add(*binds(5))
    with member(scribe) as leaver:
        next(iter(leaver)).ack()
    rest = take(member(scribe), 5)
    assert [(delivery.decision, delivery.attempt) for delivery in rest] == [(d, 1) for d in logged[1:]]


def test_a_silent_members_entries_are_taken_over_and_it_does_not_start_on_them_later(scribe):
    logged = scribe.add(*binds(3))
    silent = iter(member(scribe, take_over_s=0.05))
    next(silent)
    assert handled(member(scribe, take_over_s=0.05)) == logged
    assert list(silent) == []


def test_an_entry_that_keeps_failing_becomes_a_dead_letter_and_the_rest_go_on(scribe):
    logged, attempts = scribe.add(*binds(3)), Counter()

    def handle(decision):
        attempts[decision.index] += 1
        if decision.index == 1 or (decision.index == 2 and attempts[2] < 3):
            raise ValueError("no such account")

    group = member(scribe, max_attempts=3, member="m1")
    group.run(handle)
    [letter] = group.dead_letters()
    assert attempts == {0: 1, 1: 3, 2: 3, 3: 1}
    assert (letter.decision, *letter[2:]) == (logged[1], 3, "m1", "ValueError: no such account")
    group.forget(letter)
    assert (list(group.dead_letters()), pending(scribe)) == ([], 0)


def test_a_failed_entry_waits_before_it_comes_again(scribe):
    scribe.add()
    deliveries = iter(member(scribe, retry_after_s=0.2))
    first, began = next(deliveries), time.monotonic()
    first.fail()
    assert next(deliveries).attempt == 2
    assert time.monotonic() - began > 0.19


@pytest.mark.parametrize("max_attempts", [1, 3])
def test_an_entry_that_kills_its_members_takes_no_neighbour_with_it(scribe, max_attempts):
    logged, done = scribe.add(*binds(5)), set()

    def handle(decision):
        if decision.index == 1:
            raise SystemExit
        done.add(decision.index)

    while True:
        group = member(scribe, take_over_s=0.3, max_attempts=max_attempts)
        try:
            group.run(handle)
            break
        except SystemExit:
            continue
    assert (done, [letter.decision for letter in group.dead_letters()]) == ({0, 2, 3, 4, 5}, [logged[1]])


def test_a_malformed_entry_is_a_dead_letter_and_a_newer_format_stops_the_group(scribe):
    key = scribe.log.key("decisions")
    scribe.client.xadd(key, {"v": 1, "type": "Bind", "data": b"\xc1"}, "1-0")
    group = member(scribe)
    assert handled(group) == []
    scribe.client.xadd(key, {"v": 2, "type": "Bind", "data": b""}, "1-1")
    for _ in range(7):
        with pytest.raises(te.NewerFormatError):
            handled(group)
    assert [(letter.entry.id, letter.decision) for letter in group.dead_letters()] == [("1-0", None)]


def test_being_trimmed_past_stops_every_member_until_one_resumes(scribe):
    scribe.add(build.bind())
    handled(member(scribe))
    later = [scribe.add(build.bind()) for _ in range(2)]
    scribe.trim_to(3)
    for _ in range(2):
        with pytest.raises(te.TrimmedError, match=r"2-0 is missing.*resume\(\)"):
            handled(member(scribe))
    member(scribe).resume()
    assert handled(member(scribe)) == [later[0][-1], *later[1]]


def test_trimming_what_the_group_has_handled_is_no_gap(scribe):
    scribe.add(build.bind())
    handled(member(scribe))
    later = scribe.add(build.bind())
    scribe.client.xtrim(scribe.log.key("decisions"), minid="2-0", approximate=False)
    assert handled(member(scribe, start=1)) == later


def test_entries_trimmed_from_under_a_dead_member_are_not_forgotten(scribe):
    before = scribe.add(build.bind())
    next(iter(member(scribe)))
    later = scribe.add(build.bind())
    scribe.trim_to(2)
    group = member(scribe, take_over_s=0.2)
    given, _ = until_error(acknowledging(group), te.TrimmedError)
    group.resume()
    assert set(given + handled(group)) == {before[-1], *later}
    assert [letter.entry.id for letter in group.dead_letters()] == ["1-0"]


def test_a_new_log_id_stops_the_group_at_its_boundary(scribe):
    before = scribe.add(build.bind())
    scribe.memory.log_id = "second"
    after = scribe.add(build.bind())
    given, error = until_error(acknowledging(member(scribe)), te.NewLogError)
    assert (given, error.resume_at) == (before, 2)
    assert until_error(member(scribe), te.NewLogError)[0] == []
    member(scribe).resume()
    assert handled(member(scribe)) == after
    assert handled(te.Group(scribe.log, "other", follow=False, cross_logs=True)) == before + after


def test_a_group_that_redis_lost_is_made_again_and_a_late_ack_does_not_hit_another_decision(scribe):
    scribe.add()
    group = member(scribe)
    old = next(iter(group))
    scribe.lose_all_after(0, "second")
    logged = scribe.add()
    with pytest.raises(te.NewLogError, match="lost it"):
        handled(group)
    group.resume()
    assert next(iter(group)).decision == logged[0]
    old.ack()
    assert pending(scribe) == 1


def test_a_member_goes_on_through_a_restart_of_redis(server, scribe, caplog):
    group, seen = member(scribe, follow=True, take_over_s=1), []
    thread = threading.Thread(target=group.run, args=[seen.append], daemon=True)
    thread.start()
    expected = scribe.add(build.bind())
    server.kill()
    eventually(lambda: "trying again" in caplog.text)
    server.start()
    expected += scribe.add(build.evict())
    eventually(lambda: {d.id for d in seen} == {d.id for d in expected})
    group.close()
    thread.join()


def test_a_destroyed_group_leaves_nothing(scribe):
    scribe.add()
    group = member(scribe, max_attempts=1)
    group.run(lambda _: 1 / 0)
    group.destroy()
    assert scribe.client.keys() == [scribe.log.key("decisions").encode()]
    assert scribe.client.xinfo_groups(scribe.log.key("decisions")) == []


def test_asyncio_handlers_are_awaited_and_a_sync_group_refuses_them(scribe):
    logged, seen = scribe.add(*binds(3)), []

    async def handle(decision):
        await asyncio.sleep(0)
        seen.append(1 / decision.index and decision)

    async def scenario():
        async with te.AsyncGroup(scribe.url, "async", follow=False, retry_after_s=0) as group:
            await group.run(handle)
            return await group.dead_letters()

    assert ([letter.decision for letter in asyncio.run(scenario())], seen) == (logged[:1], logged[1:])
    with pytest.raises(TypeError, match="AsyncGroup"):
        member(scribe).run(handle)


def test_being_told_to_stop_is_no_attempt(scribe):
    scribe.add()

    def interrupt(_):
        raise KeyboardInterrupt

    async def cancel_in_the_handler():
        async with te.AsyncGroup(scribe.log, "g", take_over_s=NEVER_S) as group:
            await group.run(lambda _: asyncio.current_task().cancel() and asyncio.sleep(1))

    for _ in range(3):
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(cancel_in_the_handler())
        with pytest.raises(KeyboardInterrupt), member(scribe) as group:
            group.run(interrupt)
    assert next(iter(member(scribe))).attempt == 1


def test_bad_arguments_spoil_no_decision(scribe):
    logged = scribe.add()
    for options in ({"start": "2999-01-01T00:00:00Z"}, {"take_over_s": float("inf")}, {"max_attempts": 0}):
        with pytest.raises(te.InputError):
            member(scribe, **options)
    with pytest.raises(TypeError, match="must be a function"):
        member(scribe).run(None)
    assert handled(member(scribe)) == logged


MEMBER = """
import sys, time, tephra_events as te

def handle(decision):
    time.sleep(0.002)
    print(decision.session, decision.index, file=out)

out = open(sys.argv[2], "a", buffering=1)
te.Group(sys.argv[1], "g", take_over_s=0.5, max_attempts=100).run(handle)
"""


def test_every_decision_of_a_daemon_is_handled_though_members_are_killed_at_random(
    server, cluster, start_daemon, spawn, tmp_path
):
    random, files = Random(10), (tmp_path / f"{number}.handled" for number in range(100))
    start_daemon("--redis", server.url)
    cluster.put(*(objects.node(f"n{i}", cpu=100) for i in range(30)))

    def start_member():
        (file := next(files)).touch()
        return spawn("-c", MEMBER, server.url, file), file

    def holds_work(process):
        members = server.client.xinfo_consumers(cluster.key("decisions"), "g")
        return any(found["pending"] for found in members if f"-{process.pid}-".encode() in found["name"])

    def kill_in_mid_batch(process, file, jobs):
        """Work keeps coming until this member has some in hand."""
        while not (file.stat().st_size and holds_work(process)):
            if all(group["pending"] == 0 for group in server.client.xinfo_groups(cluster.key("decisions"))):
                cluster.put(*objects.job(f"j{next(jobs)}", 40, cpu="1m"))
            time.sleep(0.05)
        time.sleep(random.uniform(0, 0.02))
        process.kill()
        process.wait()
        return holds_work(process)

    eventually(cluster.decisions)
    members, jobs, orphaning_kills = [start_member() for _ in range(3)], iter(range(10**6)), 0
    while orphaning_kills < 6:
        orphaning_kills += kill_in_mid_batch(*members.pop(random.randrange(3)), jobs)
        members.append(start_member())

    def all_is_handled():
        lines = {line for file in tmp_path.glob("*.handled") for line in file.read_text().splitlines()}
        return lines == {f"{d.session} {d.index}" for d in cluster.decisions()}

    eventually(all_is_handled)
    assert len(cluster.decisions(te.Bind)) >= 40
    assert not server.client.exists(cluster.key("dead:g"))

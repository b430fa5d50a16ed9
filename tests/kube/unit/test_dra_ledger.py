"""No device goes to two claims, whatever the watch has yet to show."""

import asyncio
from contextlib import suppress

import pytest

from tephra_daemon.kube.act.dra.ledger import DeviceLedger
from tephra_daemon.kube.act.pod_client import RefusedError
from tephra_daemon.kube.client.api import ApiError
from tephra_daemon.kube.client.resources import RESOURCE_CLAIM, RESOURCE_SLICE
from tests.kube.live.dra import DRIVER, claim, exactly, resource_slice, result


def device(name="gpu-0"):
    return [f"{DRIVER}/n1/{name}"]


def show(cache, name, version, *results):
    """As the watch would."""
    manifest = claim(name, exactly(), namespace="ns")
    manifest["metadata"] |= {"uid": name, "resourceVersion": str(version)}
    cache.put(
        RESOURCE_CLAIM,
        manifest | {"status": {"allocation": {"devices": {"results": list(results)}} if results else None}},
    )
    return cache.get(RESOURCE_CLAIM, f"ns/{name}").object


def is_free(ledger, wanting, devices):
    with suppress(RefusedError):
        ledger.check_free(wanting, devices)
        return True
    return False


def write(ledger, allocated, version, devices, status=200):
    with suppress(ApiError), ledger.allocating(allocated, str(version), devices):
        if status != 200:
            raise ApiError("", status)


def test_a_device_is_taken_from_the_write_until_the_watch_shows_its_claim_deallocated(cache):
    ledger, first, second = DeviceLedger(cache), show(cache, "first", 8), show(cache, "second", 1)
    write(ledger, first, 9, device())
    assert is_free(ledger, first, device())
    for version, results in ((9, ()), (10, [result("n1")])):  # the finalizer, and then the allocation
        show(cache, "first", version, *results)
        assert not is_free(ledger, second, device())
    show(cache, "first", 11)
    assert is_free(ledger, second, device())


@pytest.mark.parametrize(("answers", "free"), [([403], True), ([409], True), ([0], False), ([504, 422], False)])
def test_only_a_clear_no_frees_a_device_before_the_claim_is_seen_to_have_moved_on(cache, answers, free):
    ledger, first, second = DeviceLedger(cache), show(cache, "first", 5), show(cache, "second", 1)
    for status in answers:
        write(ledger, first, 5, device(), status)
    assert is_free(ledger, second, device()) == free
    show(cache, "first", 6)
    assert is_free(ledger, second, device())


def test_admin_access_takes_no_device(cache):
    show(cache, "monitor", 1, result("n1", adminAccess=True))
    assert is_free(DeviceLedger(cache), show(cache, "second", 2), device())


def test_a_partition_that_overlaps_an_unseen_one_is_not_free(cache):
    def part(name, amount):
        return {"name": name, "consumesCounters": [{"counterSet": "gpu", "counters": {"sm": {"value": amount}}}]}

    counters = [{"name": "gpu", "counters": {"sm": {"value": "2"}}}]
    parts = resource_slice("n1", [part("a", "1"), part("b", "1"), part("whole", "2")], sharedCounters=counters)
    parts["metadata"] |= {"uid": "1", "resourceVersion": "1"}
    cache.put(RESOURCE_SLICE, parts)
    ledger, first, second = DeviceLedger(cache), show(cache, "first", 5), show(cache, "second", 1)
    write(ledger, first, 5, device("a"), status=0)
    assert [is_free(ledger, second, device(name)) for name in ("b", "whole")] == [True, False]


def test_nothing_is_allocated_until_every_write_of_the_last_bridge_is_fenced(cache):
    async def scenario():
        ledger, known = DeviceLedger(cache), []
        for name in ("first", "second"):
            ledger.inherit(show(cache, name, 5), "5")
        for name in ("first", "second"):
            show(cache, name, 6)
            known.append(ledger.complete.is_set())
        return known

    assert asyncio.run(scenario()) == [False, True]

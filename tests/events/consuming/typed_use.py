"""For mypy, and never run: what a user's type checker must make of the library."""

from typing import assert_type

import tephra_events as te


async def types_follow_the_filter(log: te.Log) -> None:
    assert_type(next(iter(te.Reader(log))), te.Decision)
    assert_type(next(iter(te.Reader("day.tephra", types=["Bind"]))), te.Decision)
    assert_type(next(iter(te.Reader(log, types=te.Evict, queues="a"))), te.Evict)
    assert_type(next(iter(te.Group(log, "g", types=te.Bind | te.Evict))).decision, te.Bind | te.Evict)
    assert_type(next(iter(te.Reader(log, types=te.Bind | te.Evict))), te.Bind | te.Evict)
    assert_type(next(iter(te.Reader(log, types=[te.Bind, te.Evict]))), te.Decision)
    assert_type(next(iter(te.Reader(log, types="Bind"))), te.Decision)
    assert_type(await anext(te.AsyncReader(log, types=te.Evict)), te.Evict)
    assert_type((await anext(te.AsyncGroup(log, "g", types=te.Evict))).decision, te.Evict)
    assert_type(next(iter(te.AllocationReader(log, since=3, until="2026-02-01T00:00:00Z"))), te.Allocation)
    te.Producer(log, "source").put(te.Node(name="n"))
    te.Reader(log, queue="a")  # type: ignore[call-overload]
    te.Raeder(log)  # type: ignore[attr-defined]

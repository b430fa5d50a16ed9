"""Reads and decodes decisions from a real Redis and an archive: `python -m tests.benchmarks.reading`.

Fails if a Reader on Redis manages fewer than 80,000 a second, in large sessions or in small ones.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path

import tephra_events as te
from tephra_events import testing as build
from tests.events.consuming.support import Scribe
from tests.support.command import RedisServer

DECISIONS = 200_000
GROUP_DECISIONS = 10_000
WANTED_PER_S = 80_000


def mix(size):
    """Six in ten are binds. The rest are the larger types."""
    details = te.Details(needed={"nvidia.com/gpu": 8}, free={"nvidia.com/gpu": 2}, nodes=500, rejected={"gpu": 500})
    text = "0 of 500 nodes fit research/train-worker-0: 500 lack nvidia.com/gpu"
    grounds = te.Grounds(priority=1, claimant_priority=9, allocated={"cpu": 64000}, deserved={"cpu": 32000})
    others = [
        build.evict("research/old-worker-1", grounds=grounds, message=text),
        build.reserve("research/train-worker-0"),
        build.discard("research/train", details=details, message=text),
        build.job_status("research/train", reason="NoNodeFits", details=details, message=text),
    ]
    return [others[i % 10] if i % 10 < 4 else build.bind(f"research/train-worker-{i}") for i in range(size)]


def timed(name, count):
    began, began_cpu = time.perf_counter(), time.process_time()
    total = count()
    rate, cpu_rate = total / (time.perf_counter() - began), total / (time.process_time() - began_cpu)
    print(f"  {name:<22}{rate:>10,.0f} a second {cpu_rate:>10,.0f} a CPU-second of the consumer", flush=True)
    return rate


async def count_async(log):
    async with te.AsyncReader(log, follow=False) as reader:
        return sum([1 async for _ in reader])


def count_group(log):
    for count, delivery in enumerate(te.Group(log, "benchmark"), 1):
        delivery.ack()
        if count == GROUP_DECISIONS:
            return count


def measure(server, size):
    server.client.flushall()
    scribe, decisions, archive = Scribe(server), mix(size), server.folder / "log.tephra"
    for _ in range(DECISIONS // size):
        scribe.memory.add_session(*decisions)
    for recorded in scribe.memory.sessions():
        scribe.write(recorded)
    scribe.memory.write(archive)
    log = scribe.log
    del scribe
    print(f"sessions of {size} decisions")
    rate = timed("Reader, Redis", lambda: sum(1 for _ in te.Reader(log, follow=False)))
    timed("AsyncReader, Redis", lambda: asyncio.run(count_async(log)))
    timed("Reader, archive", lambda: sum(1 for _ in te.Reader(archive)))
    timed("Group, one member", lambda: count_group(log))
    return rate


def main():
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(Path(folder))
        server.start()
        try:
            server.client.config_set("appendonly", "no")
            return min(measure(server, size) for size in (1000, 10)) < WANTED_PER_S
        finally:
            server.kill()


if __name__ == "__main__":
    sys.exit(main())

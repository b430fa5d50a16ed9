"""The console at 5,000 nodes, 140,000 pods and 3,000 waiting jobs: `python -m tests.benchmarks.console`.

A real Redis, a daemon, the console and headless Chromium share the machine, while two gangs a second start and end.
The history before that has some 40 a second.
With `--stay`, the console is left running to be looked at.
"""

import json
import random
import statistics
import sys
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count, groupby, islice
from pathlib import Path

from msgspec.structs import replace

from tests.benchmarks.daemon import Kubelets
from tests.benchmarks.rig import Rig, puts
from tests.benchmarks.workloads import QUEUES, machines
from tests.browser.chromium import chromium, settle
from tests.support import build
from tests.support.console import Console, descendants

NODES, PODS_PER_NODE, WAITING = 5000, 28, 3000
PAGES = ("", "queues", "queue?name=q1", "jobs", "nodes", "node?name=n00001", "evictions", "usage", "what-if")
PAGES += ("job?name=team-7/waits7", "job?name=team-7/r7")
clock = time.perf_counter


def full_cluster():
    """One in 16 of the GPUs is free, but no node has all 8 that a waiting pod needs."""
    objects = list(machines(NODES))
    nodes = [
        replace(node, labels=node.labels | {"rack": f"rack-{i // 40:03}"}) for i, node in enumerate(objects[:NODES])
    ]
    yield from (*nodes, *objects[NODES:], build.priority_class(9))
    gpus = [node.name for i, node in enumerate(nodes) for _ in range(node.allocatable.get(build.GPU, 0) - (i % 3 == 0))]
    cpus = islice((node.name for _ in range(PODS_PER_NODE) for node in nodes), NODES * PODS_PER_NODE - len(gpus))
    numbers = count()
    for places, gpu in ((gpus, 1), (cpus, 0)):
        for _, ten in groupby(enumerate(places), lambda pair: pair[0] // 10):
            i, on = next(numbers), [place for _, place in ten]
            yield from build.job(f"r{i}", len(on), on=on, cpu=1, memory="4Gi", gpu=gpu, **owner(i))
    for i in range(WAITING):
        yield from build.job(f"waits{i}", 2, cpu=8, memory="32Gi", gpu=8, **owner(i))


def owner(number):
    return {"queue": f"q{number % QUEUES}", "namespace": f"team-{number % QUEUES}"}


def churn(rig, stopping, every_s):
    kubelets = Kubelets(rig)
    for number in count():
        if stopping.wait(every_s):
            return
        kubelets.submit(build.job(f"new{every_s}-{number}", 8, queue="q0", cpu=1, memory="1Gi"))
        kubelets.report(kubelets.read_binds(100), keep=80)


def with_churn(stack, rig, every_s):
    stopping = threading.Event()
    thread = threading.Thread(target=churn, args=(rig, stopping, every_s))
    thread.start()
    stack.callback(thread.join)
    stack.callback(stopping.set)


def load_times(page, url):
    """Until the first answer is on screen, until the verdict is, and until every part is and every chart is drawn."""
    page.goto("about:blank")
    began, took = clock(), []
    page.goto(url, wait_until="commit")
    first = ".panel > :not(.loading), textarea"
    for selector in (first, ".verdict" if "name=" in url else first):
        page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
        took.append(clock() - began)
    settle(page)
    assert not page.get_by_role("alert").all_inner_texts()
    return *took, clock() - began


def live_pages(page, console):
    """The median of three loads, or of one where that takes long. The scripts are in the browser's cache."""
    load_times(page, console.url)
    for path in PAGES:
        loads = [load_times(page, console.url + path)]
        loads += [load_times(page, console.url + path) for _ in range(2 * (loads[0][-1] < 5))]
        first, verdict, whole = map(statistics.median, zip(*loads, strict=True))
        print(f"/{path}: first answer {first:.2f} s, verdict {verdict:.2f} s, whole {whole:.2f} s")


def new_decisions(page, console, rig):
    """From sending a job to its row saying that it is bound."""
    page.goto(f"{console.url}jobs?namespace=probe")
    took = []
    for number in range(15):
        time.sleep(random.random())
        began = clock()
        rig.send(puts(build.job(f"j{number}", 1, queue="q0", namespace="probe", cpu=1)))
        row = page.locator("tr", has=page.get_by_text(f"probe/j{number}", exact=True)).filter(has_text="Binding")
        page.wait_for_function("text => document.body.innerText.includes(text)", arg=f"probe/j{number}\t")
        assert row.count()
        took.append(clock() - began)
    print(f"a new decision on screen: median {statistics.median(took):.2f} s, most {max(took):.2f} s")


def events_since_checkpoint(rig, number):
    start = [start for start in rig.log.starts() if start.session < number][-1]
    return sum(len(part) for session in islice(rig.log.sessions(start), number - start.session) for part in session)


def jumps(page, console, rig):
    """Among them are the sessions just before a checkpoint, which are furthest from the one before."""
    starts, last = [start.session for start in rig.log.starts()], rig.log.closing().session
    page.goto(f"{console.url}jobs")
    settle(page)
    for number in sorted({1, *starts[1:4], *random.sample(range(1, last), 4)}):
        page.get_by_label("Go to a time or session").fill(str(number))
        began = clock()
        page.keyboard.press("Enter")
        page.wait_for_function("at => location.search === at", arg=f"?at={number}")
        settle(page)
        took, events = clock() - began, events_since_checkpoint(rig, number)
        print(f"a jump to session {number}, {events:,} events after a checkpoint: {took:.2f} s")


def proportional_mib(pid):
    """Of a process and all below it. Pages that forks share count once."""
    total = 0
    for one in (pid, *descendants(pid)):
        with suppress(OSError):  # it has just ended
            total += int(Path(f"/proc/{one}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]) / 1024
    return total


def main(stays):
    random.seed(1)
    with ExitStack() as stack:
        rig = Rig(stack)
        (config := rig.folder / "config.json").write_text(
            json.dumps(build.helm("enqueue, allocate, preempt, backfill"))
        )
        rig.loaded(full_cluster(), "--config", config)
        rig.wait_for(rig.send(puts(build.job("urgent", 40, priority=9, cpu=1, gpu=2, **owner(3)))))
        with ExitStack() as busy:
            with_churn(busy, rig, 0.02)
            while len(rig.log.starts()) < 4:
                time.sleep(1)
        with_churn(stack, rig, 0.5)
        began = clock()
        console = Console(rig.folder / "console.log", "--redis", rig.server.url, "--data-dir", rig.folder / "data")
        stack.callback(console.stop)
        print(f"ready after {clock() - began:.1f} s")
        console.caught_up(rig.log)
        print(f"the whole history read after {clock() - began:.1f} s; {proportional_mib(console.pid):.0f} MiB")
        if stays:
            print(console.url, rig.server.url, rig.folder, flush=True)
            threading.Event().wait()
        page = stack.enter_context(chromium()).new_page(viewport={"width": 1360, "height": 900})
        page.set_default_timeout(120_000)
        live_pages(page, console)
        new_decisions(page, console, rig)
        jumps(page, console, rig)
        print(f"with three past moments loaded: {proportional_mib(console.pid):.0f} MiB")


if __name__ == "__main__":
    main("--stay" in sys.argv)

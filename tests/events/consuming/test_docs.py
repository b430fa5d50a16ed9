"""The examples of docs/guides/consumers.md, and what a user's editor and interpreter make of the library."""

import re
import subprocess
import sys

import tephra_events as te
from tephra_events import testing
from tests.support import build
from tests.support.command import ROOT, eventually
from tests.support.world import World

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "guides/consumers.md").read_text(), re.DOTALL)


def test_the_pages_examples_run_one_after_another(server, cluster, start_daemon, tmp_path, monkeypatch, capsys):
    start_daemon("--redis", server.url).wait_to_say("leading")
    cluster.publish([te.Configure(source="test", config=build.helm("enqueue, allocate, preempt"))])
    low, high = build.job("low", 1, minimum=0, on="n", cpu=1), build.job("high", 1, cpu=1, priority=9)
    te.Producer(cluster, "test", numbered=False).put(build.node("n", cpu=1), build.priority_class(9), *low, *high)
    cluster.publish([te.Delete(source="test", kind="Pod", key=eventually(lambda: cluster.decisions(te.Evict))[0].pod)])
    eventually(lambda: cluster.decisions(te.Bind))
    monkeypatch.chdir(tmp_path)
    te.write_archive(tmp_path / "day1.tephra", cluster.checkpoint(), cluster.sessions())

    expected = ["ns/low-w-0 was evicted for ns/high", "1 binds", "1 ", "', 1, 0)", "default: 0.00 GPU-hours from "]
    expected += ["ns/high-w-0 in default"]
    expected += ["failed 2 times: attempt 2", "", "ns/high-w-0 n\nevicted: ns/low-w-0", "render runs on farm-1", ""]
    names = {}
    for example, output in zip(EXAMPLES, expected, strict=True):
        exec(example.replace("redis://localhost:6379", server.url), names)
        assert output in capsys.readouterr().out


def test_the_pages_recipe_gets_a_trimmed_group_every_decision(scribe, tmp_path):
    names = {"te": te}
    exec(next(example for example in EXAMPLES if "run_for_good" in example), names)
    group, seen = te.Group(scribe.log, "g", types=te.Bind, follow=False, take_over_s=0.2), []
    binds = [scribe.add(testing.bind())[0]]
    next(iter(group))
    binds += [scribe.add(testing.bind())[0] for _ in range(3)]
    scribe.memory.write(tmp_path / "archive")
    scribe.trim_to(4)
    names["run_for_good"](group, seen.append, tmp_path / "archive")
    assert seen == binds


def test_the_pages_billing_example_counts_a_pod_that_ran_before_the_archive_began(tmp_path, capsys):
    world = World(build.helm(), build.node("n", gpu=8), build.job("j", 2, gpu=3, on="n"))
    world.schedule()
    checkpoint = world.engine.checkpoint()
    world.wait(2 * 3600)
    world.session()
    te.write_archive(tmp_path / "later", checkpoint, list(world.run.sessions())[-1:])
    example = next(example for example in EXAMPLES if "AllocationReader" in example)
    exec(example.replace("redis://localhost:6379", str(tmp_path / "later")), {"te": te})
    assert capsys.readouterr().out == "default: 12.00 GPU-hours from 2026-01-01 00:00:00 until 2026-01-01 02:00:00\n"


def test_reading_an_archive_loads_nothing_heavy():
    program = f"""
import sys, tephra_events as te, tephra_events.testing
assert list(te.Reader({str(ROOT / "tests/fixtures/format-1.tephra")!r})) and te.Producer
assert list(te.AllocationReader({str(ROOT / "tests/fixtures/format-1.tephra")!r}))
sys.exit(sorted({{"redis", "yaml", "asyncio", "numpy"}} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", program], check=True)

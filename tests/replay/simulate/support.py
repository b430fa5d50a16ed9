"""Small workloads, spelt out."""

from msgspec.structs import replace

from tephra_daemon.scheduler.config.parser import parse_config
from tephra_events import Put, Reader
from tephra_events.model.times import HOUR_US
from tephra_replay.simulate.results import summarize
from tephra_replay.simulate.simulation import Simulation
from tephra_replay.simulate.workload import Conditions, Job, Member, Workload, implied_objects, priority_class
from tests.support import build

EVICTING = build.config(
    "enqueue, allocate, backfill, preempt, reclaim", "priority conformance", "gang", "predicates proportion binpack"
)
INSTANT = Conditions(start_delay_us=0, stop_delay_us=0)


def sharing(switch="VGPUEnable", actions=EVICTING["actions"]):
    """As EVICTING, with deviceshare."""
    arguments = {f"deviceshare.{switch}": True, "deviceshare.SchedulePolicy": "binpack"}
    tier = {"plugins": [{"name": "deviceshare", "arguments": arguments}]}
    return EVICTING | {"actions": actions, "tiers": [*EVICTING["tiers"], tier]}


def hours(count):
    return round(count * HOUR_US)


def job(name, at, run, size=1, gpu=8, priority=0, **rest):
    """Times are in hours."""
    group, *pods = build.job(name, size, gpu=gpu, **rest)
    group = replace(group, priority_class=priority_class(priority).name)
    return Job(group, [Member(replace(pod, priority=priority), hours(run)) for pod in pods], hours(at))


def behaving(given, **behavior):
    return given._replace(behavior=given.behavior._replace(**behavior))


def workload(node_count, *jobs, **rest):
    nodes = [build.node(f"n{number}", gpu=8, cpu=8) for number in range(node_count)]
    return Workload(nodes, jobs, implied_objects(jobs), **rest)


def simulate(given, config=EVICTING, conditions=INSTANT):
    """The results, and the log."""
    simulation = Simulation(given, parse_config(config), conditions, record=True)
    run = summarize("test", simulation, simulation.run())
    assert simulation.faults == []
    return run, simulation.log


def history(log):
    """The log's decisions, and the objects that it puts, in order."""
    for session in Reader(log, changes=True).sessions():
        yield from (change.object for change in session.changes if isinstance(change, Put))
        yield from session.decisions


def logged(log, kind):
    return [found for found in history(log) if isinstance(found, kind)]

"""Runs the transcripts beside this file. In each, the lines that start with `|` are what the command above must give.

    config ACTIONS / TIER / TIER [/ setting=value ...]   a tier is plugins; `gang:-enableJobReady` turns a flag off
    node NAME cpu=4 zone=a          queue NAME weight=2 deserved=cpu:4,gpu:2
    job NAME SIZE min=1 queue=a priority=10 on=n1,n2 cpu=1 ...
    pods JOB NAME SIZE role=head cpu=1 ...               more pods for a job
    schedule      wait SECONDS      start pods      end victims      return victims      restart
    refuse POD    replace POD       delete KIND NAME     finish JOB
    plugin NAME {YAML}              action NAME {YAML}   more of a plugin's entry, or an action's arguments
    set KIND NAME {YAML}            change an object's fields, or make one
    hypernode NAME TIER MEMBER...   members are nodes, or hypernodes that exist
    job ... tier=1 soft parts=SIZE,MINIMUM[,TIER]        network terms, and sub-groups of consecutive pods
    due                             the seconds until a session is due, if nothing changes

Pods also take `runs=SECONDS`, `revocable`, `protected`, `essential`, `never-preempts`, `port=80`, `zone=a`,
and `apart`, `near` or `spread` as `=JOB[:zone]`.
"""

from pathlib import Path

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from tephra_events import Constraints, HostPort
from tephra_events.model.constraints import NetworkLimit
from tephra_events.model.describe import row_of
from tephra_events.model.objects import AnyObject
from tephra_replay.verify import verify
from tests.support import build
from tests.support.world import World

SCENARIOS = sorted(Path(__file__).parent.glob("*/*.txt"))


def options(words):
    pairs = (word.partition("=") for word in words)
    return {key: int(value) if value.isdigit() else value != "false" and (value or True) for key, _, value in pairs}


def listed(text):
    return dict(part.split(":") for part in text.split(","))


def pod_options(given):
    rules = Constraints()
    for key, make in (("apart", build.apart), ("near", build.near), ("spread", build.spread)):
        if key in given:
            job, _, zone = given.pop(key).partition(":")
            rules = make(job, build.ZONE if zone else build.HOST)
    if "port" in given:
        rules = Constraints(host_ports=(HostPort(port=given.pop("port")),))
    if "zone" in given:
        rules = Constraints(node_selector=build.selector(**{build.ZONE: given.pop("zone")}))
    if given.pop("revocable", False):
        rules = replace(rules, revocable=True)
    if "runs" in given:
        given["run_time_us"] = given.pop("runs") * 1_000_000
    more = {"preemptable": not given.pop("protected", False), "preempts": not given.pop("never-preempts", False)}
    return given | more | {"constraints": rules}


class Script:
    def __init__(self):
        self.world = World(build.helm())

    def config(self, *words):
        actions, *tiers = (part.strip() for part in " ".join(words).split("/"))
        settings = options(tiers.pop().split()) if "=" in tiers[-1] else {}
        self.world.configure(build.config(actions, *tiers, **settings))

    def plugin(self, name, *words):
        config = self.world.model.config
        [entry] = (entry for tier in config["tiers"] for entry in tier["plugins"] if entry["name"] == name)
        entry.update(yaml.safe_load(" ".join(words)))
        self.world.configure(config)

    def action(self, name, *words):
        entry = {"name": name, "arguments": yaml.safe_load(" ".join(words))}
        self.world.configure(self.world.model.config | {"configurations": [entry]})

    def set(self, kind, name, *words):
        known = self.world.model.objects.get(kind, {})
        old = known.get(name) or known.get(f"ns/{name}")
        fields = msgspec.to_builtins(old) if old else {"kind": kind, "name": name, "namespace": "ns"}
        given = yaml.safe_load(" ".join(words).replace("NOW", str(self.world.now_us)))
        self.world.put(msgspec.convert(fields | given, AnyObject))

    def finish(self, job):
        self.world.finish(f"ns/{job}")

    def due(self):
        due_us = self.world.engine.next_session_us()
        return ["never" if due_us is None else f"in {round((due_us - self.world.now_us) / 1e6)} s"]

    def hypernode(self, name, tier, *members):
        children = tuple(member for member in members if member in self.world.model.objects.get("HyperNode", {}))
        nodes = (member for member in members if member not in children)
        self.world.put(build.hypernode(name, int(tier), *nodes, children=children))

    def node(self, name, *words):
        self.world.put(build.node(name, **options(words)))

    def queue(self, name, *words):
        given = options(words)
        limits = {
            key: build.amounts(**listed(given[key])) for key in ("deserved", "capability", "guarantee") if key in given
        }
        self.world.put(build.queue(name, **given | limits))

    def job(self, name, size, *words):
        given = options(words)
        priority, namespace = given.pop("priority", None), given.get("namespace", "ns")
        if priority is not None:
            self.world.put(build.priority_class(priority))
        terms = {
            "queue": given.pop("queue", ""),
            "min_role_member": {role: int(n) for role, n in listed(given.pop("roles")).items()}
            if "roles" in given
            else {},
            "min_resources": build.amounts(**listed(given.pop("needs"))) if "needs" in given else None,
            "phase": "Running" if "on" in given else "Pending",
        }
        if "tier" in given or "soft" in given:
            terms["network"] = NetworkLimit(hard=not given.pop("soft", False), tier=given.pop("tier", None))
        if "parts" in given:
            terms["sub_groups"] = build.sub_groups(*map(int, given["parts"].split(",")))
            given["parts"] = terms["sub_groups"][0].size
        self.world.put(build.group(name, given.pop("min", int(size)), namespace=namespace, priority=priority, **terms))
        self._put_pods(name, f"{name}-w", int(size), given)

    def pods(self, job, name, size, *words):
        self._put_pods(job, f"{job}-{name}", int(size), options(words))

    def _put_pods(self, job, prefix, size, given):
        places = given.pop("on", "").split(",")
        part_size, given = given.pop("parts", None), pod_options(given)
        for i in range(size):
            labels = {"part": str(i // part_size)} if part_size else {}
            self.world.put(build.pod(f"{prefix}-{i}", job, on=places[i % len(places)], labels=labels, **given))

    def schedule(self):
        rows = filter(None, map(row_of, self.world.schedule()))
        return [" ".join(filter(None, row[1:])).replace("ns/", "") for row in rows] or ["nothing"]

    def wait(self, seconds):
        self.world.wait(float(seconds))

    def start(self, _pods):
        self.world.start_bound_pods()

    def end(self, _victims):
        self.world.end_victims(come_back=False)

    def return_(self, _victims):
        self.world.end_victims()

    def restart(self):
        self.world.restart()

    def refuse(self, pod):
        model = self.world.model
        self.world.refuse(model.evictions.get(f"ns/{pod}") or model.binds[f"ns/{pod}"])

    def replace(self, pod):
        self.world.replace_pod(f"ns/{pod}")

    def delete(self, kind, name):
        self.world.delete(kind, f"ns/{name}" if kind in ("Pod", "PodGroup") else name)


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_scenario(path, request):
    script, transcript = Script(), []
    for line in path.read_text().splitlines():
        if not line.startswith("|"):
            transcript.append(line)
        if line and line[0] not in "#|":
            command, *words = line.split()
            output = getattr(script, "return_" if command == "return" else command)(*words)
            transcript += [f"| {text}" for text in output or ()]
    if request.config.getoption("--rewrite"):
        path.write_text("\n".join(transcript) + "\n")
    assert transcript == path.read_text().splitlines()
    assert verify(script.world.run).failure is None

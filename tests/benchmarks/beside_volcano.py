"""One mixed, contended workload under each scheduler, beside Volcano's own controllers and webhooks.

`python -m tests.benchmarks.beside_volcano`, with VOLCANO_STACK set. Each scheduler has a control plane of its own, and
the two run side by side. The workload is seeded, and asks for more GPU time than the cluster has.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.kube.live.manifests import GPU, manifest
from tests.kube.volcano.programs import RealVolcano, why_absent
from tests.kube.volcano.workloads import EVICTING, VolcanoCluster, deployment, plane_for, template, volcano_job
from tests.support.command import RedisServer

NODES, LOAD, SAMPLE_S = 16, 1.3, 2
GPUS = 8 * NODES
QUEUES = {"research": 0.5, "production": 0.3, "batch": 0.2}
"""The part of the jobs that each gets. Their weights are equal."""
SHAPES = {(1, 1): 4, (1, 2): 3, (1, 4): 2, (4, 1): 2, (4, 2): 2, (1, 8): 2, (2, 8): 1.5, (4, 8): 0.5}
"""Pods and GPUs a pod, with how often each comes."""
STOPS = {"stop": "1s", "stop_most": "5s"}


class Arrival(NamedTuple):
    at_s: float
    manifest: dict
    gpu_s: int


class Outcome(NamedTuple):
    phases: dict
    restarts: dict
    started_after_s: dict
    evicted_pods: int
    gpu_use: float


def batch_job(name, pods, gpu, queue, priority, run):
    spec = {"schedulerName": "volcano", "restartPolicy": "Never", "priorityClassName": priority}
    each = template(name, gpu, run, **STOPS, **spec)
    each["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"] = queue
    annotations = {"scheduling.volcano.sh/group-min-member": str(pods)}
    return manifest(
        "Job", name, annotations=annotations, spec={"parallelism": pods, "completions": pods, "template": each}
    )


def draw_job(random, name):
    """Most are gangs that restart whole. Some Volcano Jobs are elastic, and some small jobs are Kubernetes' own."""
    [(pods, gpu)], [queue] = (random.choices(list(odds), list(odds.values())) for odds in (SHAPES, QUEUES))
    priority, run_s, kind = random.choice(["low", "low", "low", "high"]), random.randint(30, 180), random.random()
    common = {"queue": queue, "priority": priority, "run": f"{run_s}s"}
    if kind < 0.25 and pods == 1:
        job = batch_job(name, pods, gpu, **common)
    elif kind < 0.4 and pods > 1:
        job = volcano_job(name, pods, gpu, minimum=pods // 2, **common, **STOPS)
    else:
        job = volcano_job(name, pods, gpu, restarts_on=["PodEvicted"], **common, **STOPS)
    return job, pods * gpu * run_s


def arrivals(seed, seconds):
    random, jobs = Random(seed), []
    while sum(gpu_s for _, gpu_s in jobs) < LOAD * GPUS * seconds:
        jobs.append(draw_job(random, f"job{len(jobs)}"))
    times = sorted(random.uniform(0, seconds) for _ in jobs)
    return [Arrival(at_s, *job) for at_s, job in zip(times, jobs, strict=True)]


class Pods:
    """What a watch shows of the pods."""

    def __init__(self, cluster):
        self._gpus, self.evicted, self.first_ran_s = {}, set(), {}
        cluster.plane.watch(cluster.path("Pod", f"{cluster.namespace}/"), self._note)

    def _note(self, change, pod):
        metadata, status = pod["metadata"], pod["status"]
        if any(condition["type"] == "DisruptionTarget" for condition in status.get("conditions", ())):
            self.evicted.add(metadata["uid"])
        if status["phase"] == "Running" and change != "DELETED" and "deletionTimestamp" not in metadata:
            self._gpus[metadata["uid"]] = int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])
            self.first_ran_s.setdefault(metadata["labels"]["job"], time.monotonic())
        else:
            self._gpus.pop(metadata["uid"], None)

    def gpu_use(self):
        return sum(list(self._gpus.values())) / GPUS


def play(cluster, due, seconds):
    pods, began_s, samples, created_s = Pods(cluster), time.monotonic(), [], {}
    cluster.create([deployment(f"service{i}", 2, 1, minimum=2, priorityClassName="high") for i in range(2)])
    while (now_s := time.monotonic() - began_s) < seconds:
        while due and due[0].at_s <= now_s:
            cluster.create(job := due.pop(0).manifest)
            created_s[job["metadata"]["name"]] = time.monotonic()
        if now_s >= len(samples) * SAMPLE_S:
            samples.append(pods.gpu_use())
        time.sleep(0.05)
    waits = {name: pods.first_ran_s[name] - at_s for name, at_s in created_s.items() if name in pods.first_ran_s}
    return Outcome(*job_states(cluster), waits, len(pods.evicted), statistics.mean(samples))


def job_states(cluster):
    phases, restarts = {}, {}
    for job in cluster.get("VolcanoJob", f"{cluster.namespace}/")["items"]:
        name, status = job["metadata"]["name"], job.get("status", {})
        phases[name], restarts[name] = status.get("state", {}).get("phase"), status.get("retryCount", 0)
    for job in cluster.get("Job", f"{cluster.namespace}/")["items"]:
        name, types = job["metadata"]["name"], {condition["type"] for condition in job["status"].get("conditions", ())}
        phases[name] = "Completed" if "Complete" in types else "Failed" if "Failed" in types else "Active"
        restarts[name] = job["status"].get("failed", 0)
    return phases, restarts


def run_under(scheduler, seed, seconds, keep):
    with ExitStack() as stack:
        folder = keep / scheduler if keep else Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=not keep)
        plane = stack.enter_context(plane_for(RealVolcano, folder))
        volcano, redis = RealVolcano(plane), RedisServer(folder / "redis").start()
        stack.callback(redis.kill)
        stack.callback(volcano.stop)
        volcano.start()
        cluster = VolcanoCluster(plane, redis.url, folder)
        stack.callback(cluster.kill)
        cluster.add_nodes(NODES)
        if scheduler == "Tephra":
            cluster.start_tephra()
        else:
            volcano.start_scheduler(cluster.config(EVICTING))
            cluster.wait_for_queue("default")
        cluster.add_queues(*QUEUES)
        time.sleep(1)  # for the webhooks to see them
        outcome = play(cluster, arrivals(seed, seconds), seconds)
        if scheduler == "Tephra":
            cluster.tephra("replay", "export", "--out", folder / "log.tephra")
            cluster.check()
        return outcome


def report(outcomes, jobs):
    gpu_s = {job.manifest["metadata"]["name"]: job.gpu_s for job in jobs}
    print(f"{len(jobs)} jobs on {GPUS} GPUs")
    for scheduler, outcome in outcomes.items():
        counts = Counter(outcome.phases.values())
        finished_h = sum(gpu_s[name] for name, phase in outcome.phases.items() if phase == "Completed") / 3600
        print(
            f"{scheduler}: {counts['Completed']} finished ({finished_h:.1f} GPU-hours), {counts['Failed']} failed, "
            f"{sum(outcome.restarts.values())} restarts, {outcome.evicted_pods} pods evicted, "
            f"GPU use {outcome.gpu_use:.1%}, {len(outcome.started_after_s)} started "
            f"after a median of {statistics.median(outcome.started_after_s.values()):.1f} s; phases {dict(counts)}"
        )
    failed = {name: {job for job, phase in o.phases.items() if phase == "Failed"} for name, o in outcomes.items()}
    for one, other in (("Tephra", "Volcano"), ("Volcano", "Tephra")):
        print(f"failed only under {one}: {', '.join(sorted(failed[one] - failed[other])) or 'none'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the logs")
    given = parser.parse_args()
    if why_absent():
        sys.exit(why_absent())
    seconds, schedulers = 60 * given.minutes, ("Tephra", "Volcano")
    with ProcessPoolExecutor(len(schedulers)) as pool:
        outcomes = pool.map(partial(run_under, seed=given.seed, seconds=seconds, keep=given.keep), schedulers)
        report(dict(zip(schedulers, outcomes, strict=True)), arrivals(given.seed, seconds))


if __name__ == "__main__":
    main()

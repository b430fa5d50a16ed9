"""Runs jobs as local processes when Tephra binds them: a cluster of one machine, with no Kubernetes.

    python executor.py REDIS_URL [--cluster NAME] [--cpus N] < jobs.jsonl

Each line of input is a job: {"name": ..., "command": [...]}, and optionally "replicas" (which start together, and find
their number in $RANK), "cpu", "priority" and "queue". An evicted process is run again. The program ends when its input
has ended and every process has, with status 1 if any failed. Commands stay here: they never enter the log.
"""

import argparse
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

import tephra_events as te

SOURCE = "executor"
GRACE_S = 10


@dataclass
class Task:
    pod: te.Pod
    command: list[str]
    rank: int
    process: subprocess.Popen[bytes] | None = None
    kill_at: float | None = None


class Executor:
    def __init__(self, producer: te.Producer, cpus: int) -> None:
        self.tasks: dict[str, Task] = {}
        self.failed = False
        self._producer = producer
        self._node = te.Node(name="local", allocatable={"cpu": cpus * 1000, "pods": 110})
        self._classes: dict[str, te.PriorityClass] = {}
        self._groups: dict[str, te.PodGroup] = {}

    def objects(self) -> list[te.Node | te.PriorityClass | te.PodGroup | te.Pod]:
        return [self._node, *self._classes.values(), *self._groups.values(), *(t.pod for t in self.tasks.values())]

    def submit(self, line: str) -> None:
        job = json.loads(line)
        name, replicas, value = job["name"], job.get("replicas", 1), job.get("priority", 0)
        if name in self._groups or not isinstance(job["command"], list) or not job["command"] or replicas < 1:
            raise ValueError("a job needs an unused name, a list as its command, and at least one replica")
        priority = te.PriorityClass(name=f"priority-{value}", value=value)
        group = te.PodGroup(name=name, min_member=replicas, queue=job.get("queue", ""), priority_class=priority.name)
        requests = {"cpu": te.parse_quantity("cpu", str(job.get("cpu", 1)))}
        pod = te.Pod(name=name, group=name, requests=requests, priority=value)
        pods = [replace(pod, name=f"{name}-{rank}", uid=uuid.uuid4().hex) for rank in range(replicas)]
        self._producer.put(priority, group, *pods)
        self._classes[priority.name], self._groups[name] = priority, group
        self.tasks |= {pod.key: Task(pod, list(map(str, job["command"])), rank) for rank, pod in enumerate(pods)}

    def carry_out(self, decision: te.Bind | te.Evict) -> None:
        task = self.tasks.get(decision.pod)
        if task is None or task.pod.uid != decision.pod_uid:
            return  # about a pod that has since ended, or another source's
        if isinstance(decision, te.Bind) and decision.node != self._node.name:
            self._producer.refuse(decision, f"this executor has only the node {self._node.name}")
        elif isinstance(decision, te.Bind) and task.process is None:
            self._start(task, decision)
        elif isinstance(decision, te.Evict) and task.process and task.kill_at is None:
            task.process.terminate()
            task.pod, task.kill_at = self._producer.terminating(decision, task.pod), time.monotonic() + GRACE_S
            say(f"evicting {task.pod.name} for {decision.for_job}")

    def reap(self) -> None:
        for task in list(self.tasks.values()):
            if task.process and task.kill_at and task.kill_at < time.monotonic():
                task.process.kill()
            if task.process and (status := task.process.poll()) is not None:
                if task.kill_at:
                    self.requeue(task)
                else:
                    self._finish(task, status)

    def requeue(self, task: Task) -> None:
        """Submit the pod again. Its new uid makes it another pod, to which no earlier decision applies."""
        task.pod = replace(task.pod, uid=uuid.uuid4().hex, node="", phase="Pending", terminating=False)
        task.process = task.kill_at = None
        self._producer.put(task.pod)

    def _start(self, task: Task, bind: te.Bind) -> None:
        try:
            environment = os.environ | {"RANK": str(task.rank)}
            task.process = subprocess.Popen(task.command, stdin=subprocess.DEVNULL, env=environment)
        except (OSError, ValueError) as error:
            say(f"cannot start {task.pod.name}: {error}")
            self._finish(task, 127)
            return
        task.pod = self._producer.bound(bind, task.pod)
        say(f"started {task.pod.name}")

    def _finish(self, task: Task, status: int) -> None:
        """A pod is deleted only when its whole job has ended, since a gang counts the pods that succeeded."""
        self.failed |= status != 0
        task.pod, task.process = replace(task.pod, phase="Failed" if status else "Succeeded"), None
        self._producer.put(task.pod)
        say(f"{task.pod.name} ended with status {status}")
        gang = [other.pod for other in self.tasks.values() if other.pod.group == task.pod.group]
        waits_in_vain = any(pod.phase == "Failed" for pod in gang)
        if all(pod.phase != "Running" and (pod.phase != "Pending" or waits_in_vain) for pod in gang):
            self._producer.delete(*gang, self._groups.pop(task.pod.group))
            self.tasks = {key: other for key, other in self.tasks.items() if other.pod.group != task.pod.group}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def input_so_far() -> Iterator[list[str]]:
    """The lines that have come since the last step. It never waits, and ends when the input has."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        with open(0, encoding="utf-8-sig", errors="replace", closefd=False) as file:
            for line in file:
                lines.put(line)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    while thread.is_alive() or not lines.empty():
        yield [line for line in (lines.get() for _ in range(lines.qsize())) if line.strip()]


def serve(executor: Executor, producer: te.Producer, reader: te.Reader[te.Bind | te.Evict | te.JobStatus]) -> None:
    submissions = input_so_far()
    while (lines := next(submissions, None)) is not None or executor.tasks:
        if producer.needs_sync():
            producer.sync(executor.objects())
        for line in lines or ():
            try:
                executor.submit(line)
            except (ValueError, KeyError, TypeError, te.InputError) as error:
                executor.failed = True
                say(f"skipped the job {line.strip()[:80]!r}: {error!r}")
        try:
            for decision in reader.poll() or ():
                if not isinstance(decision, te.JobStatus):
                    executor.carry_out(decision)
                elif decision.reason:
                    say(f"{decision.job!r} waits: {decision.reason}: {decision.message!r}")
        except (te.NewLogError, te.TrimmedError) as error:
            # A Bind that was missed would use its capacity for ever, so the waiting pods are submitted again.
            say(str(error))
            reader.seek(error.resume_at)
            for task in executor.tasks.values():
                if task.pod.phase == "Pending":
                    executor.requeue(task)
        executor.reap()


def main() -> int:
    parser = argparse.ArgumentParser(description="Run the jobs on standard input as Tephra binds them.")
    parser.add_argument("redis")
    parser.add_argument("--cluster", default="default")
    parser.add_argument("--cpus", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    log = te.Log(arguments.redis, arguments.cluster)
    producer = te.Producer(log, SOURCE, retry_for_s=None)
    executor = Executor(producer, arguments.cpus)
    try:
        # The reader starts before the first pod is sent, so it misses no Bind.
        serve(executor, producer, te.Reader(log, start="now", types=te.Bind | te.Evict | te.JobStatus))
    except KeyboardInterrupt:
        executor.failed = True
    finally:
        for task in executor.tasks.values():
            if task.process:
                task.process.kill()
    te.Producer(log, SOURCE, retry_for_s=0).sync([])  # deletes its node and pods, if Redis can be reached
    return int(executor.failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except te.TephraError as error:
        sys.exit(f"error: {error}")

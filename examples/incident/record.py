"""Records night.tephra: `python examples/incident/record.py [OUT]`.

The workload is scripted and the clock is virtual, so that the night takes a second. Every decision is made by
Tephra's engine, and this script answers them as kubelets and controllers would.
"""

import heapq
import sys
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from uuid import UUID

from msgspec.structs import replace

import tephra_events as te
from tephra_daemon.offline import OfflineRun
from tephra_daemon.service.config_file.read import read_config
from tephra_events.model.times import parse_time

HERE = Path(__file__).parent
MIDNIGHT_US = parse_time("2026-03-10T00:00:00Z")
END = "05:00"
GPU, MODEL = "nvidia.com/gpu", "nvidia.com/gpu.product"
H100, A100 = (te.Constraints(node_selector=(te.Requirement(key=MODEL, values=(name,)),)) for name in ("H100", "A100"))


def seconds(clock: str) -> int:
    return int(clock[:2]) * 3600 + int(clock[3:]) * 60


def gpus(number: int) -> dict[str, int]:
    """With the CPU and memory that go with them."""
    return {GPU: number, "cpu": 10_000 * number, "memory": 100 * 2**30 * number}


class Night:
    def __init__(self) -> None:
        self.run, self.random, self.now = OfflineRun(), Random(7), 0.0
        self.nodes: dict[str, te.Node] = {}
        self.pods: dict[str, te.Pod] = {}
        self._minutes: dict[str, float] = {}
        """How long each job runs, until it has started."""
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._refused = False

    @property
    def now_us(self) -> int:
        return MIDNIGHT_US + int(self.now * 1000) * 1000

    def at(self, when: float, step: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (when, next(self._order), step))

    def play(self) -> None:
        while self._agenda and self._agenda[0][0] < seconds(END):
            self.now = self._agenda[0][0]
            while self._agenda and self._agenda[0][0] == self.now:
                heapq.heappop(self._agenda)[2]()
            while (due := self.run.engine.next_session_us()) is not None and due <= self.now_us:
                for decision in self.run.run_session(self.now_us).decisions:
                    self._carry_out(decision)

    def send(self, change: te.Change) -> None:
        assert not self.run.fold([change], self.now_us)

    def put(self, found: te.Node | te.Pod | te.PodGroup | te.Queue | te.PriorityClass) -> None:
        if isinstance(found, te.Pod):
            self.pods[found.key] = found
        elif isinstance(found, te.Node):
            self.nodes[found.name] = found
        self.send(te.Put(source="cluster", object=found))

    def change_node(self, name: str, **fields: bool) -> None:
        self.put(replace(self.nodes[name], **fields))

    def submit(self, key: str, pods: int, size: int, minutes: float, minimum: int = 0, **each: object) -> None:
        queue, name = key.split("/")
        rank = "high" if queue == "production" else "normal"
        self._minutes[key] = minutes
        terms = {"min_member": minimum or pods, "queue": queue, "priority_class": rank}
        self.put(te.PodGroup(namespace=queue, name=name, uid=self._uid(), **terms))
        for index in range(pods):
            pod = te.Pod(namespace=queue, name=f"{name}-worker-{index}", group=name, requests=gpus(size), **each)
            self.put(replace(pod, uid=self._uid(), scheduler="tephra"))

    def _uid(self) -> str:
        return str(UUID(int=self.random.getrandbits(128), version=4))

    def _carry_out(self, decision: te.Decision) -> None:
        if isinstance(decision, te.Bind) and decision.pod == "production/finetune-worker-2" and not self._refused:
            self._refused = True
            message = 'admission webhook "mounts.example.com" timed out'
            ours = {"log_id": decision.log_id, "session": decision.session, "index": decision.index}
            self.at(self.now + 10, partial(self.send, te.Refused(source="cluster", message=message, **ours)))
            self.at(self.now + 11, lambda: None)  # the backoff ends
        elif isinstance(decision, te.Bind):
            self.at(self.now + 4, partial(self._start, decision))
            if minutes := self._minutes.pop(decision.job, None):
                self.at(self.now + minutes * 60, partial(self._finish, decision.job))
        elif isinstance(decision, te.Evict):
            self.at(self.now + 1, partial(self._change, decision, terminating=True))
            self.at(self.now + 45, partial(self._come_back, decision.pod))

    def _start(self, bind: te.Bind) -> None:
        self._change(bind, node=bind.node, phase="Running", started_us=self.now_us)

    def _change(self, decision: te.Bind | te.Evict, **fields: object) -> None:
        if decision.pod in self.pods and self.pods[decision.pod].uid == decision.pod_uid:
            self.put(replace(self.pods[decision.pod], **fields))

    def _come_back(self, key: str) -> None:
        if pod := self.pods.get(key):
            self.send(te.Delete(source="cluster", kind="Pod", key=key, uid=pod.uid))
            self.put(replace(pod, uid=self._uid(), node="", phase="Pending", terminating=False, started_us=None))

    def _finish(self, job: str) -> None:
        for key in [key for key, pod in self.pods.items() if f"{pod.namespace}/{pod.group}" == job]:
            self.send(te.Delete(source="cluster", kind="Pod", key=key, uid=self.pods.pop(key).uid))
        self.send(te.Delete(source="cluster", kind="PodGroup", key=job))


def build_cluster(night: Night) -> None:
    night.send(te.Configure(source="tephra", config=read_config(HERE.parent / "scheduler.yaml").document))
    for number in range(1, 17):
        name, model = f"gpu-{number:02}", "H100" if number <= 10 else "A100"
        room = {GPU: 8, "cpu": 96_000, "memory": 1024 * 2**30, "pods": 110}
        night.put(te.Node(name=name, allocatable=room, labels={"kubernetes.io/hostname": name, MODEL: model}))
    night.put(te.Queue(name="production", deserved=gpus(88)))
    night.put(te.Queue(name="research", deserved=gpus(16)))
    night.put(te.Queue(name="analytics", deserved=gpus(24), capability={GPU: 24}))
    night.put(te.PriorityClass(name="high", value=1000))
    night.put(te.PriorityClass(name="normal", value=100))


def script(night: Night) -> None:
    def submit(clock: str, *terms: object, **each: object) -> None:
        night.at(seconds(clock), partial(night.submit, *terms, **each))

    random = Random(3)
    night.at(0, partial(build_cluster, night))
    submit("00:00", "production/ranking", 2, 8, 400, constraints=H100)
    submit("00:20", "production/embeddings", 4, 4, 95)
    submit("00:45", "research/notebook", 1, 1, 400, constraints=H100, preemptable=False)
    submit("01:10", "research/sweep", 12, 2, 220, minimum=2)
    submit("02:15", "research/ablation", 8, 4, 150, minimum=2)
    night.at(seconds("02:50"), partial(night.change_node, "gpu-09", cordoned=True))
    submit("03:12", "production/finetune", 3, 8, 130, constraints=H100)
    submit("03:30", "production/pretrain", 4, 8, 200, constraints=H100)
    night.at(seconds("04:20"), partial(night.change_node, "gpu-09", cordoned=False))
    for number in range(1, 46):
        terms = (
            f"research/train-{number}",
            random.choice([1, 1, 2, 4]),
            random.choice([1, 2, 2]),
            random.randint(15, 70),
        )
        night.at(number * 390 + random.randint(0, 300), partial(night.submit, *terms))
    for number in range(1, 31):
        terms = f"analytics/etl-{number}", random.choice([1, 2, 4]), random.choice([1, 2, 4]), random.randint(15, 50)
        night.at(number * 580 + random.randint(0, 400), partial(night.submit, *terms, constraints=A100))


def main() -> None:
    night = Night()
    script(night)
    night.play()
    night.run.write(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE / "night.tephra")


if __name__ == "__main__":
    main()

"""GPU-hours by queue, as CSV that is safe to open in a spreadsheet.

    python gpu_hours.py (REDIS_URL [--cluster NAME] [--archives DATA_DIR/archive/CLUSTER] | ARCHIVE)

A pod is charged from its Bind until it ends or is deleted, and up to the last session if it is still there. A refused
or withdrawn Bind costs nothing. Each row gives the period, since Redis alone holds only the latest sessions.

The decisions say when and for which queue; the changes say how many GPUs, and when they came back.
"""

import argparse
import csv
import sys
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import tephra_events as te

GPU = "nvidia.com/gpu"
HOUR_US = 3_600_000_000


class Meter(NamedTuple):
    queue: str
    gpus: int
    since_us: int
    uid: str
    bind_id: tuple[str, int, int] | None = None


class Ledger:
    def __init__(self, checkpoint: te.Checkpoint) -> None:
        self.now_us = checkpoint.position.time_us
        self._gpu_us: Counter[str] = Counter()
        self._pods = {s.object.key: (s.object, s.source) for s in checkpoint.objects if isinstance(s.object, te.Pod)}
        self._meters: dict[str, Meter] = {}
        self._unseen: dict[str, set[str]] = {}
        self._positions = {source: (at.epoch, at.seq) for source, at in checkpoint.sources.items()}
        self._open_meters(checkpoint)

    def _open_meters(self, checkpoint: te.Checkpoint) -> None:
        """A trimmed log begins with pods that are already running."""
        queues = {s.object.key: s.object.queue for s in checkpoint.objects if isinstance(s.object, te.PodGroup)}
        for key, (pod, _) in self._pods.items():
            if pod.node and not has_ended(pod):
                queue = queues.get(f"{pod.namespace}/{pod.group}") or pod.queue or "default"
                self._meters[key] = Meter(queue, pod.requests.get(GPU, 0), self.now_us, pod.uid)
        for decision in checkpoint.unsettled:
            if isinstance(decision, te.Bind):
                self.start(decision)

    def start(self, bind: te.Bind) -> None:
        gpus = self._pods[bind.pod][0].requests.get(GPU, 0)
        self._meters[bind.pod] = Meter(bind.queue, gpus, self.now_us, bind.pod_uid, bind.id)

    def fold(self, change: te.Change) -> None:
        match None if self._is_repeat(change) else change:
            case te.Put(object=te.Pod() as pod):
                self._put(pod, change.source)
            case te.Delete(kind="Pod", key=key, uid=uid):
                key = key if "/" in key else f"default/{key}"
                if key in self._meters and uid in ("", self._meters[key].uid):
                    self._stop(key)
            case te.Refused(log_id=log_id, session=session, index=index):
                self._meters = {key: m for key, m in self._meters.items() if m.bind_id != (log_id, session, index)}
            case te.Withdrawn():
                self._meters = {key: m for key, m in self._meters.items() if m.bind_id is None}
            case te.SyncStarted(kinds=kinds) if "Pod" in kinds:
                self._unseen[change.source] = {key for key in self._meters if self._pods[key][1] == change.source}
            case te.SyncCompleted():
                for key in self._unseen.pop(change.source, ()):
                    self._stop(key)

    def close(self) -> dict[str, float]:
        for key in list(self._meters):
            self._stop(key)
        return {queue: gpu_us / HOUR_US for queue, gpu_us in sorted(self._gpu_us.items())}

    def _put(self, pod: te.Pod, source: str) -> None:
        self._pods[pod.key] = pod, source
        self._unseen.get(source, set()).discard(pod.key)
        if meter := self._meters.get(pod.key):
            if has_ended(pod) or pod.uid not in ("", meter.uid):
                self._stop(pod.key)
            elif pod.node:
                self._meters[pod.key] = meter._replace(bind_id=None)  # too late to be refused

    def _stop(self, key: str) -> None:
        if meter := self._meters.pop(key, None):
            self._gpu_us[meter.queue] += meter.gpus * (self.now_us - meter.since_us)

    def _is_repeat(self, change: te.Change) -> bool:
        if change.epoch is None or change.seq is None:
            return False
        last = self._positions.get(change.source, (0, -1))
        self._positions[change.source] = max(last, (change.epoch, change.seq))
        return (change.epoch, change.seq) <= last


def has_ended(pod: te.Pod) -> bool:
    return pod.phase in ("Succeeded", "Failed")


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r")) else cell


def main() -> None:
    parser = argparse.ArgumentParser(description="GPU-hours by queue, as CSV.")
    parser.add_argument("source", help="a Redis URL, an archive, or a folder of archives")
    parser.add_argument("--cluster", default="default")
    parser.add_argument("--archives", help="the daemon's folder of what it has trimmed from that Redis")
    arguments = parser.parse_args()

    history = te.open_source(arguments.source, arguments.cluster, arguments.archives)
    checkpoint = history.checkpoint()
    ledger, first = Ledger(checkpoint), checkpoint.position.session + 1
    reader = te.Reader(history, start=first, follow=False, changes=True, cross_logs=True)
    if first > 1:
        print(f"note: the sessions before {first} are not here, and not counted; see --archives", file=sys.stderr)
    since_us = ledger.now_us
    for session in reader.sessions():
        since_us = since_us or session.time_us
        ledger.now_us = session.time_us
        for change in session.changes:
            ledger.fold(change)
        for decision in session.decisions:
            if isinstance(decision, te.Bind):
                ledger.start(decision)

    # Quoted, since a spreadsheet may also split at a semicolon.
    out = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    out.writerow(["queue", "gpu_hours", "from", "until"])
    period = [f"{datetime.fromtimestamp(time_us / 1e6, UTC):%FT%TZ}" for time_us in (since_us, ledger.now_us)]
    out.writerows([as_text(queue), round(hours, 6), *period] for queue, hours in ledger.close().items())


if __name__ == "__main__":
    try:
        main()
    except te.TephraError as error:
        sys.exit(f"error: {error}")

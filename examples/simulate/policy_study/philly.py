"""A window of Microsoft's Philly trace, as a workload on one pool of 80 nodes.

The data is under CC BY 4.0: Jeon et al., "Analysis of Large-Scale Multi-Tenant GPU Clusters for DNN Training
Workloads", USENIX ATC 2019. docs/studies.md says where the two files come from.
"""

import csv
from datetime import datetime
from math import gcd
from pathlib import Path

from workloads import DAY, Job, Workload

NODES = 80
_FIRST = datetime.fromisoformat("2017-10-01")
"""The contended case has no job from before this."""


def weights(folder: Path) -> dict[str, int]:
    """Each tenant's nodes in the cluster that was divided among them."""
    return {f"vc-{row['vc']}": int(row["node num"]) for row in _rows(folder / "philly_vc.csv")}


def window(folder: Path, start: datetime, days: float) -> Workload:
    """A job that would still run at the start, had it not waited, arrives then with the rest of its time."""
    tenants, jobs = weights(folder), []
    for row in _rows(folder / "philly.csv"):
        submitted, tenant = datetime.fromisoformat(row["timestamp"]), f"vc-{row['cluster']}"
        submit = round((submitted - start).total_seconds())
        duration = round(float(row["duration"])) + min(submit, 0)
        if tenant in tenants and submitted >= _FIRST and submit < days * DAY and duration > 0:
            gpus = int(row["num_gpus"])
            each = gcd(gpus, 8)  # a CSV's pods are all alike, so 12 GPUs are three pods of 4
            jobs.append(Job(max(submit, 0), duration, each, gpus // each, tenant))
    return Workload(NODES, jobs)


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))

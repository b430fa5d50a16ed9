"""One run of `tephra simulate`, on files that are written for it."""

import csv
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from workloads import Job, Workload

CONFIGS = Path(__file__).parent.parent
TEPHRA = Path(sys.executable).parent / "tephra"
Run = dict[str, Any]
"""One of the `runs` in the simulator's JSON."""


class Variant(NamedTuple):
    """A column of a table: a configuration in the folder above, and what differs from it."""

    title: str
    config: str
    save_every: str = "25m"
    min_run_time: str = "0s"
    edit: tuple[str, str] = ("", "")
    """A text of the configuration, and what takes its place."""


def simulate(workload: Workload | int, variant: Variant, weights: Mapping[str, int], options: Sequence[str]) -> Run:
    """Run one simulation. A number as the workload is passed to `--generate`. `weights` are the queues' weights."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.yaml").write_text((CONFIGS / f"{variant.config}.yaml").read_text().replace(*variant.edit))
        (folder / "queues.yaml").write_text("\n---\n".join(_queue(*one, variant) for one in weights.items()))
        source = ["--generate", str(workload)] if isinstance(workload, int) else _write(workload, folder)
        words = [*source, "--config", "config.yaml", "--objects", "queues.yaml", "--save-every", variant.save_every]
        done = subprocess.run([TEPHRA, "simulate", *words, *options, "-o", "json"], cwd=folder, capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    results = json.loads(done.stdout)
    run: Run = results["runs"][0]
    if run["ending"] == "stuck" or any("a fault in Tephra" in note for note in results["notes"]):
        sys.exit(f"{variant.title}: {'; '.join(results['notes'])}")
    return run


def _queue(name: str, weight: int, variant: Variant) -> str:
    metadata = {"name": name, "annotations": {"tephra/movable": "true", "tephra/min-run-time": variant.min_run_time}}
    head = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    return json.dumps(head | {"metadata": metadata, "spec": {"weight": weight, "reclaimable": True}})


def _write(workload: Workload, folder: Path) -> list[str]:
    """Pods take CPUs and memory with their GPUs, as those of `--generate` do, since `nodeorder` spreads by those."""
    (folder / "nodes.csv").write_text(f"name,count,gpu,cpu,memory\ngpu,{workload.nodes},8,96,768Gi\n")
    with (folder / "jobs.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["name", *Job._fields, "cpu", "memory"])
        for number, job in enumerate(sorted(workload.jobs, key=lambda job: job.submit)):
            writer.writerow([f"job-{number:05}", *job, 10 * job.gpu, f"{80 * job.gpu}Gi"])
    return ["--nodes", "nodes.csv", "--pods", "jobs.csv"]

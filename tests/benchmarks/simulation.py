"""Simulates Alibaba's whole GPU trace and verifies its log: `python -m tests.benchmarks.simulation FOLDER`.

The folder holds the CSV files of cluster-trace-gpu-v2023. It runs with whole GPUs under Helm's configuration, and then
with shared ones under the default. Fails if either simulation takes over 30 s.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tephra_daemon.scheduler.config.parser import HELM_DEFAULT
from tests.support.command import BIN

LIMIT_S = 30


def timed(*words):
    began, began_cpu = time.perf_counter(), sum(os.times()[2:4])
    printed = subprocess.run([BIN / "tephra", *words, "-o", "json"], stdout=subprocess.PIPE, check=True).stdout
    wall_s = time.perf_counter() - began
    print(f"{' '.join(words[:2] if words[0] == 'replay' else words[:1])}: {wall_s:.1f} s", end=" ")
    print(f"({sum(os.times()[2:4]) - began_cpu:.1f} CPU-seconds)")
    return json.loads(printed), wall_s


def simulate(log, *words):
    results, wall_s = timed("simulate", *words, "--log", log)
    [run] = results["runs"]
    print(f"  {results['pods']:,} pods, {run['duration_s'] / 86400:.0f} days, {run['sessions']:,} sessions,", end=" ")
    print(f"{run['jobs_unfinished']} unfinished, at most {run['most_gpus_held']} GPUs held")
    print(f"  {timed('replay', 'verify', log)[0]['result']}")
    return wall_s


def main(folder):
    files = "--nodes", folder / "openb_node_list_all_node.csv", "--pods", folder / "openb_pod_list_default.csv"
    with tempfile.TemporaryDirectory() as scratch:
        helm = Path(scratch, "helm.json")
        helm.write_text(json.dumps(HELM_DEFAULT))
        print("Whole GPUs")
        whole_s = simulate(Path(scratch, "whole.tephra"), *files, "--config", helm)
        print("Shared GPUs")
        shared_s = simulate(Path(scratch, "shared.tephra"), *files)
    return max(whole_s, shared_s) > LIMIT_S


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)

"""Compares spreading, binpack and `reserve` under contention, and prints the tables of docs/studies.md.

    python examples/simulate/study.py [--jobs N] [--seeds N]

Each cell is the mean over the seeds, followed by the lowest and highest value.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent
TEPHRA = Path(sys.executable).parent / "tephra"
# A title, a configuration and further options.
VARIANTS = [
    ("spread", "spread", []),
    ("binpack", "binpack", []),
    ("reserve", "reserve", []),
    ("reserve, no run-time estimates", "reserve", ["--estimates", "none"]),
]
# The load, and whether `proportion` stays in the configurations.
SETTINGS = {
    "80% load, three queues with equal shares": (1, True),
    "100% load, three queues with equal shares": (1.25, True),
    "100% load, no queue shares": (1.25, False),
}


def wait(size, statistic):
    return lambda run: (run["wait_by_size"].get(size, {}).get(statistic) or 0) / 3600


ROWS = {
    "GPU use while jobs wait, %": lambda run: 100 * (run["gpu_use_while_jobs_wait"] or 0),
    "Fragmentation, %": lambda run: 100 * run["fragmentation"],
    "Time until the last job ends, hours": lambda run: run["duration_s"] / 3600,
    "Mean wait of all jobs, hours": lambda run: run["wait"]["mean_s"] / 3600,
    "p90 wait, 1 GPU, hours": wait("1 GPU", "p90_s"),
    "p90 wait, 5-8 GPUs, hours": wait("5-8 GPUs", "p90_s"),
    "p90 wait, 9-32 GPUs, hours": wait("9-32 GPUs", "p90_s"),
    "Mean wait, 64 GPUs, hours": wait("over 32 GPUs", "mean_s"),
    "p90 wait, 64 GPUs, hours": wait("over 32 GPUs", "p90_s"),
}


def simulate(jobs, setting, seed, variant):
    (load, shares), (_, config, options) = setting, variant
    lines = (HERE / f"{config}.yaml").read_text().splitlines(keepends=True)
    text = "".join(line for line in lines if shares or "proportion" not in line)
    words = [TEPHRA, "simulate", "--generate", jobs, "--load", load, "--seed", seed, "--config", "-", *options]
    done = subprocess.run([*map(str, words), "-o", "json"], input=text, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    [run] = json.loads(done.stdout)["runs"]
    if run["ending"] != "finished":
        sys.exit(f"{config} with the seed {seed} left {run['jobs_unfinished']} jobs unfinished")
    return run


def cell(values):
    digits = 0 if mean(values) >= 20 else 1 if mean(values) >= 1 else 2
    return f"{mean(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def main():
    parser = argparse.ArgumentParser(description="Compare spreading, binpack and reserve.")
    parser.add_argument("--jobs", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for title, setting in SETTINGS.items():
            started = [
                [pool.submit(simulate, arguments.jobs, setting, seed, variant) for seed in range(arguments.seeds)]
                for variant in VARIANTS
            ]
            columns = [[future.result() for future in futures] for futures in started]
            print(f"### {title}\n\n| | {' | '.join(name for name, *_ in VARIANTS)} |\n{'|---' * (1 + len(VARIANTS))}|")
            for label, value_of in ROWS.items():
                print(f"| {label} | {' | '.join(cell(list(map(value_of, runs))) for runs in columns)} |")
            print(flush=True)


if __name__ == "__main__":
    main()

"""Fuzz a reader: python -m tests.fuzz READER [--seconds N] [--seed S]. The status is 1 if it found a fault."""

import argparse
import io
import sys
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

from tests.fuzz.readers import READERS
from tests.fuzz.running import fuzz


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=sys.maxsize, help="stop after this many inputs")
    parser.add_argument("--only", type=int, metavar="NUMBER", help="repeat the input of this number")
    given = parser.parse_args()
    numbers = range(given.count) if given.only is None else [given.only]
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):  # the commands' notes
        tally = fuzz(READERS[given.reader], given.seed, numbers, Path(folder, "input"), given.seconds)
    for kind, (number, trace) in tally.examples.items():
        print(f"{tally.faults[kind]} like this; repeat it with --seed {given.seed} --only {number}\n{trace[-2000:]}")
    counts = f"{tally.accepted:,} accepted, {tally.refused:,} refused and {tally.faults.total():,} faults"
    print(f"{given.reader}: {counts} in {time.process_time():.0f} s of CPU")
    return bool(tally.faults)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(main())

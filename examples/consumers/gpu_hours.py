"""GPU-hours by queue, as CSV that is safe to open in a spreadsheet.

    python gpu_hours.py (REDIS_URL [--cluster NAME] [--archives DATA_DIR/archive/CLUSTER] | ARCHIVE)

Each row gives the period, since Redis alone has only the latest sessions. `tephra accounting` does this and more.
"""

import argparse
import csv
import sys
from collections import defaultdict

import tephra_events as te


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
    if gone := history.starts()[0].session:
        print(
            f"note: the sessions before {gone + 1} were trimmed, and are not counted; see --archives", file=sys.stderr
        )
    reader = te.AllocationReader(history, since=gone)
    hours: defaultdict[str, float] = defaultdict(float)
    for allocation in reader:
        hours[allocation.queue] += allocation.requests.get("nvidia.com/gpu", 0) * allocation.hours

    # Quoted, since a spreadsheet may also split at a semicolon.
    out = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    out.writerow(["queue", "gpu_hours", "from", "until"])
    period = [f"{moment:%FT%TZ}" for moment in reader.period]
    out.writerows([as_text(queue), round(hours[queue], 6), *period] for queue in sorted(hours))


if __name__ == "__main__":
    try:
        main()
    except te.TephraError as error:
        sys.exit(f"error: {error}")

"""How far the starts that `explain` estimates are from those that came: `python -m tests.benchmarks.estimates LOG`.

With --undeclared after LOG, the forecast is not told the run times that pods declare.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from statistics import median

from tephra_events import Archive, Bind, JobStatus, Reader
from tephra_replay.explain import outlook
from tephra_replay.explain.jobs import explain_job
from tephra_replay.seeker import HistorySeeker, Moment
from tephra_replay.subjects import Subject

SAMPLES = 100


def first_waits(path):
    """For each job that waited before it first started: a moment in the first half of that wait, and its start."""
    since, started, random = {}, set(), Random(1)
    for decision in Reader(path, types=Bind | JobStatus):
        if isinstance(decision, JobStatus) and decision.reason in outlook.IN_LINE:
            since.setdefault(decision.job, decision.session)
        elif isinstance(decision, Bind) and decision.job not in started:
            started.add(decision.job)
            if (first := since.get(decision.job, decision.session)) < decision.session:
                yield decision.job, random.randint(first, (first + decision.session - 1) // 2), decision.time_us


def main():
    path = Path(sys.argv[1])
    waits, seeker = list(first_waits(path)), HistorySeeker(Archive(path))
    if "--undeclared" in sys.argv:
        outlook.planned_end_us = lambda _: outlook.NO_END
    bases, factors = Counter(), defaultdict(list)
    for job, session, start_us in Random(1).sample(waits, min(SAMPLES, len(waits))):
        found, _ = explain_job(seeker, Subject("job", job), Moment(session))
        bases[found.outlook and found.outlook.basis] += 1
        if found.outlook and found.outlook.start_us and start_us > found.time_us:
            ratio = max(found.outlook.start_us - found.time_us, 1) / (start_us - found.time_us)
            factors[found.outlook.basis].append(max(ratio, 1 / ratio))
    print(f"of {len(waits)} waits: {dict(bases)}")
    for basis, off in factors.items():
        print(f"{basis}: median factor {median(off):.1f}; {sum(one <= 2 for one in off)} of {len(off)} within 2")


if __name__ == "__main__":
    main()

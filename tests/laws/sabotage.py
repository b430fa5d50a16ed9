"""Shows that each law's test can fail: `python -m tests.laws.sabotage [LAW ...]`.

Each fault is made in a copy of the source. The scheduler's own audit, and its limit on lost claims, are off in the
copy, so that it is the independent checker that has to notice.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Fault(NamedTuple):
    test: str
    what: str
    file: str
    right: str
    wrong: str


NO_AUDIT = Fault("", "", "scheduler/statement.py", "if law := broken_law(", "if law := False and broken_law(")
NO_BACKSTOP = Fault("", "", "scheduler/actions/_evicting.py", "_MOST_CLAIMS_LOST = 3", "_MOST_CLAIMS_LOST = 999")
FAULTS = [
    Fault(
        "1_no",
        "terminating pods hold no room",
        "scheduler/placement/fit.py",
        "scores = view.scores(now)",
        "scores = view.scores(False)",
    ),
    Fault("2_a", "role minimums are ignored", "cache/model.py", "if gap > 0:", "if False:"),
    Fault(
        "2_a",
        "one pod too few is enough",
        "cache/model.py",
        "gap = self.min_member - c",
        "gap = -1 + self.min_member - c",
    ),
    Fault(
        "3_no",
        "a limit may be passed by one request",
        "scheduler/quota.py",
        "used[name] + amount > most",
        "used[name] > most",
    ),
    Fault(
        "4_evictions",
        "victims go for part of a gang",
        "scheduler/policy.py",
        "job.gap(RESERVED) if self.holds_whole else 0",
        "0",
    ),
    Fault(
        "5_no_victim",
        "one needless victim is added",
        "scheduler/victims/search.py",
        "        return self._best\n",
        "        return self._best and self._best._replace(victims=[*dict.fromkeys([*self._best.victims, "
        "*[v for v in pool.victims() if not v.whole][:1]])])\n",
    ),
    Fault(
        "5_no_other",
        "the victims' priority is ignored",
        "scheduler/victims/pool.py",
        " + self._priorities[job.priority]",
        "",
    ),
    Fault(
        "6_protections", "a veto only declines", "scheduler/victims/jury.py", "return plugin.name\n", "declined = '-'\n"
    ),
    Fault(
        "7_freed",
        "reservations are dropped in the next session",
        "scheduler/reservations.py",
        "if missing_objects(job) is None and",
        "if False and",
    ),
    Fault(
        "8_with",
        "a claimant's queue may end up further over than the victim's",
        "scheduler/plugins/_queues.py",
        "if self._stays_within(claim, standing) or",
        "if True or",
    ),
    Fault(
        "9_a",
        "a job that can never fit is charged to its queue",
        "scheduler/demand.py",
        "in (*never_fit, *unsupported)",
        "in unsupported",
    ),
    Fault(
        "9_overcommit",
        "overcommit never looks at the nodes",
        "scheduler/plugins/overcommit.py",
        " and not could_start()",
        "",
    ),
    Fault(
        "10_a_job",
        "no victim is sought for quota or for a conflict",
        "scheduler/victims/search.py",
        "        plans = filter(",
        "        if self._excess or any(fit.rules for fit in self._claim.groups):\n            return None\n"
        "        plans = filter(",
    ),
    Fault(
        "10_a_queue",
        "gangs are never victims",
        "scheduler/victims/pool.py",
        "if jury.keeps_gangs and job.min_member and",
        "if False and",
    ),
    Fault("11_the", "a checkpoint forgets reservations", "cache/checkpoints.py", ", task.reservation) if", ") if"),
    Fault(
        "11_caches",
        "a view misses one changed row",
        "scheduler/placement/views.py",
        "dict.fromkeys(rows)",
        "dict.fromkeys(rows[1:])",
    ),
    Fault(
        "6_protections",
        "budgets forget earlier victims",
        "scheduler/plugins/pdb.py",
        "self._already_evicted(budget) + ",
        "",
    ),
    Fault(
        "1_a_hard",
        "pods may span one tier too many",
        "scheduler/network/domains.py",
        "self.up_to(limit)",
        "self.up_to(limit + 1)",
    ),
    Fault("14_under", "kept room is open to all", "scheduler/keeping/keeps.py", "if pair[1] > 0", "if False"),
    Fault(
        "14_filling", "a job of any length may borrow", "scheduler/keeping/keeps.py", " and time_us <= longest_us", ""
    ),
    Fault("12_other", "jobs tie by hash", "scheduler/policy.py", " or 0, job.key)", " or 0, hash(job.key))"),
    Fault("12_the", "nodes tie by arrival", "cache/table.py", 'key=attrgetter("name")', "key=lambda _: 0"),
    Fault("12_starting", "a checkpoint forgets Discards", "cache/checkpoints.py", "dict(memory.discards)", "{}"),
    Fault(
        "13_a",
        "a malformed entry stops the fold",
        "engine.py",
        "except (MalformedEntryError, InputError)",
        "except InputError",
    ),
]


def is_noticed(fault):
    with tempfile.TemporaryDirectory() as scratch:
        package = shutil.copytree(ROOT / "daemon" / "tephra_daemon", Path(scratch, "tephra_daemon"))
        for edit in (NO_AUDIT, NO_BACKSTOP, fault):
            source = (package / edit.file).read_text()
            assert source.count(edit.right) == 1, f"{edit.file} no longer has {edit.right!r} exactly once"
            (package / edit.file).write_text(source.replace(edit.right, edit.wrong))
        command = [sys.executable, "-m", "pytest", "-q", "tests/laws", "-k", f"law_{fault.test}"]
        environment = os.environ | {"PYTHONPATH": scratch, "TEPHRA_TEST_SHRINK": "0"}
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True)
        return done.returncode == 1


def main(laws):
    missed = 0
    for fault in FAULTS:
        law = fault.test.sub_jobition("_")[0]
        if not laws or law in laws:
            noticed = is_noticed(fault)
            missed += not noticed
            print(f"law {law:>2}  {'noticed' if noticed else 'MISSED ':7}  {fault.what}", flush=True)
    return missed > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

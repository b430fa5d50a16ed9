"""Shows that each law's test can fail: `python -m tests.laws.sabotage [LAW ...]`.

Each fault is made in a copy of the source. The scheduler's own audit, and its limit on lost preemptions, are off in the
copy, so that it is the independent checker that has to notice. A fault counts as noticed only when an assertion in
this folder fails. A crash does not count, and neither does a fault whose pattern no longer matches the source.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tests.laws import failures

ROOT = Path(__file__).parents[2]


class Fault(NamedTuple):
    test: str
    what: str
    file: str
    right: str
    wrong: str
    also: tuple = ()
    """Further edits, where a shortcut rests on the same rule."""

    @property
    def law(self):
        return self.test.partition("_")[0]


NO_AUDIT = Fault("", "", "scheduler/session/statement.py", "if law := broken_law(", "if law := False and broken_law(")
NO_BACKSTOP = Fault("", "", "scheduler/session/session.py", "MOST_PREEMPTIONS_LOST = 3", "MOST_PREEMPTIONS_LOST = 999")
FAULTS = [
    Fault(
        "1_no",
        "terminating pods take no capacity",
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
        "scheduler/framework/quota.py",
        "used + amount > most",
        "used > most",
    ),
    Fault(
        "4_evictions",
        "victims go for part of a gang",
        "scheduler/framework/policy.py",
        "job.gap(RESERVED) if self.reserves_whole else 0",
        "0",
    ),
    Fault(
        "5_no_victim",
        "one needless victim is added",
        "scheduler/victims/search.py",
        "        return self._best\n\n",
        "        return self._best and self._best._replace(victims=[*dict.fromkeys([*self._best.victims, "
        "*[v for v in pool.victims() if not v.whole][:1]])])\n",
    ),
    Fault(
        "5_no_other",
        "the victims' priority is ignored",
        "scheduler/victims/reach.py",
        "return band.priority",
        "return 0",
    ),
    Fault("5_no_other", "saved work is ignored", "scheduler/victims/weights.py", "pod.checkpointed_us or 0", "0"),
    Fault(
        "6_protections",
        "a veto only declines",
        "scheduler/victims/filter.py",
        "return plugin.protection(victim.queue, victim, assumed)\n",
        "declined = '-'\n",
    ),
    Fault(
        "7_freed",
        "reservations are dropped as soon as time passes",
        "scheduler/session/review.py",
        "task.reservation.until_us <= session.now_us",
        "task.reservation.time_us < session.now_us",
    ),
    Fault(
        "8_with",
        "a preemptor's queue may end up further over than the victim's",
        "scheduler/plugins/queues/base.py",
        "if self._stays_within(preemptor, usage) or",
        "if True or",
        also=(Fault("", "", "scheduler/plugins/queues/capacity.py", "if not (theirs :=", "if True or (theirs :="),),
    ),
    NO_BACKSTOP._replace(test="8_circles", what="a job may lose preemptions for ever"),
    Fault(
        "9_a",
        "a job that can never fit is charged to its queue",
        "scheduler/session/standings.py",
        "excluded = list(job.pending)",
        "excluded = []",
    ),
    Fault(
        "9_overcommit",
        "overcommit never looks at the nodes",
        "scheduler/plugins/queues/overcommit.py",
        " and not could_start()",
        "",
    ),
    Fault(
        "10_a_job",
        "no victim is sought for quota or for a conflict",
        "scheduler/victims/search.py",
        "        plans = ((",
        "        if self._excess or any(fit.rules for fit in self._preemptor.groups):\n            return None\n"
        "        plans = ((",
    ),
    Fault(
        "10_a_queue",
        "gangs are never victims",
        "scheduler/victims/units.py",
        "if (keeps_gangs and (job.min_member",
        "if (False and (job.min_member",
    ),
    Fault("11_the", "a checkpoint forgets reservations", "cache/fold/checkpoints.py", ", task.reservation) if", ") if"),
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
        "scheduler/topology/domains.py",
        "self.up_to(limit)",
        "self.up_to(limit + 1)",
    ),
    Fault(
        "14_under", "earmarked capacity is open to all", "scheduler/session/earmarks.py", "if pair[1] > 0", "if False"
    ),
    Fault(
        "14_filling",
        "a job of any length may borrow",
        "scheduler/session/earmarks.py",
        " and time_us <= longest_us",
        "",
    ),
    Fault("12_other", "jobs tie by hash", "scheduler/framework/policy.py", " or 0, job.key)", " or 0, hash(job.key))"),
    Fault("12_the", "nodes tie by arrival", "cache/table.py", 'key=attrgetter("name")', "key=lambda _: 0"),
    Fault("12_starting", "a checkpoint forgets Discards", "cache/fold/checkpoints.py", "dict(memory.discards)", "{}"),
    Fault(
        "13_a",
        "a malformed entry stops the fold",
        "engine.py",
        "except (MalformedEntryError, InputError)",
        "except InputError",
    ),
    Fault(
        "15_without",
        "deserved is a hard cap",
        "scheduler/plugins/queues/proportion.py",
        "lends = self.cluster.settings.lend_shares",
        "lends = False",
    ),
    Fault(
        "15_with_",
        "borrowers get no turn",
        "scheduler/actions/allocate.py",
        "later, self._skipped = self._skipped, []",
        "later, self._skipped = [], []",
    ),
    Fault(
        "16_nothing", "no session looks ahead", "scheduler/scheduler.py", "regrets(session, exclusions, steps)", "[]"
    ),
    Fault(
        "17_a_job",
        "admission ignores evictions",
        "scheduler/actions/enqueue.py",
        "self._forecast.could_start(queue, job)",
        "False",
    ),
    Fault(
        "17_admitted",
        "an admitted job holds its quota for ever",
        "scheduler/framework/admitted.py",
        "Admissions.of(self._cluster).has_timed_out(job, self._now_us)",
        "False",
    ),
    Fault(
        "8_jobs",
        "an essential pod is a spare one",
        "scheduler/framework/victim.py",
        "tasks[0].pod.essential if",
        "False if",
    ),
    Fault(
        "11_every",
        "a parked job is not woken by new victims",
        "scheduler/backlog/unschedulable.py",
        "if not (parked and might_evict(queue, parked.least)):",
        "if True:",
    ),
    Fault(
        "11_every",
        "freed capacity wakes no parked job",
        "scheduler/backlog/unschedulable.py",
        "self._later.add(job_class)",
        "pass",
    ),
    Fault(
        "1_cards",
        "terminating pods hold no card",
        "cache/devices/card_uses.py",
        "if any(IN_TRANSIT[task.status] for task in node.tasks):",
        "if False:",
    ),
    Fault("1_cards", "a MIG card mixes geometries", "cache/cards.py", "groups <= {one.group} and ", ""),
    Fault(
        "3_cards",
        "a card is charged at its least",
        "scheduler/session/device_quota.py",
        "if not (job.queue and (charged_more(placed) or (placed and session.cluster.claims.shared))):",
        "if True:",
        (Fault("", "", "scheduler/actions/_allocator.py", "if task.shape.devices else None", "if False else None"),),
    ),
    Fault(
        "10_cards_that",
        "only the best cards are tried",
        "scheduler/packing/search.py",
        "for devices in assignments)",
        "for devices in list(assignments)[:1])",
    ),
    Fault(
        "14_cards",
        "cards are kept by totals",
        "scheduler/actions/reserve/plan.py",
        "owed[node][name] = node.allocatable[name]",
        "pass",
    ),
    Fault(
        "1_claims",
        "counters are not drawn",
        "cache/dra/counters.py",
        "left[counter] -= amount",
        "pass",
    ),
    Fault(
        "1_numa",
        "a pick ends with any report",
        "cache/devices/numa_fit.py",
        'task.pod.phase == "Running" and revision != numa.revision and cpus <= pinned',
        "revision != numa.revision",
    ),
    Fault("3_claims", "only the least is charged", "cache/charges.py", "if task.pod.resource_claims:", "if False:"),
    Fault("10_claims_are", "a victim frees no device", "cache/devices/claim_uses.py", " and holder not in gone", ""),
    Fault(
        "7_claims", "a victim rejoins its claim", "cache/devices/claim_fit.py", "if state.is_kept or (", "if True or ("
    ),
    Fault(
        "10_claims_of",
        "only the first devices are tried",
        "cache/devices/claim_fit.py",
        "search(), 1, None)",
        "search(), 0)",
    ),
    Fault("14_claims", "devices are kept by totals", "cache/features/earmarked.py", "in pairs if step > 0)", "in ())"),
    Fault(
        "4_moves",
        "no destination is held",
        "scheduler/session/earmarks.py",
        "owed[node].add(move.request.items())",
        "pass",
    ),
    Fault(
        "5_moves",
        "moves count pods",
        "scheduler/actions/defragment/movable.py",
        "victim.weight = victim.cost",
        "victim.weight = 1",
    ),
    Fault(
        "6_a_job",
        "spare pods include the last",
        "scheduler/plugins/min_run_time.py",
        "return left < 1 or not",
        "return False and",
    ),
    Fault(
        "11_the_policies",
        "a checkpoint forgets use",
        "cache/features/past_use.py",
        "for use in checkpoint.past_use}",
        "for use in ()}",
    ),
    Fault("18_a", "searching has no bound", "scheduler/backlog/searches.py", "steps >= self.most_steps", "steps < 0"),
    Fault(
        "18_every",
        "a search is repeated while others wait",
        "cache/features/searches.py",
        "(self.deferred or now_us <",
        "(now_us <",
    ),
]


NOTICED, MISSED = "noticed", "MISSED"
# With the limit off, law 8 must still hold, or its test would notice any fault at all.
CONTROL = Fault("8_with", "nothing is broken", "engine.py", "class Engine:", "class Engine:")


def outcome(fault):
    with tempfile.TemporaryDirectory() as scratch:
        package = shutil.copytree(ROOT / "daemon" / "tephra_daemon", Path(scratch, "tephra_daemon"))
        for edit in {edit.right: edit for edit in (NO_AUDIT, NO_BACKSTOP, fault, *fault.also)}.values():
            source = (package / edit.file).read_text()
            if source.count(edit.right) != 1:
                return f"STALE: {edit.file} does not have {edit.right!r} exactly once"
            (package / edit.file).write_text(source.replace(edit.right, edit.wrong))
        report = Path(scratch, "report")
        report.touch()
        tests = [path for path in ROOT.glob("tests/laws/test_*.py") if f"def test_law_{fault.test}" in path.read_text()]
        if not tests:
            return f"STALE: there is no test_law_{fault.test}"
        command = [sys.executable, "-m", "pytest", "-qx", "--tb=no", "-p", failures.__name__, "-k", f"law_{fault.test}"]
        settings = {"PYTHONPATH": scratch, "TEPHRA_TEST_SHRINK": "0", failures.REPORT_VARIABLE: str(report)}
        done = subprocess.run([*command, *tests], cwd=ROOT, env=os.environ | settings, capture_output=True)
        if done.returncode == 0:
            return MISSED
        failure = report.read_text().strip()
        return NOTICED if failure.startswith(failures.ASSERTED) else f"CRASHED: {failure or done.returncode}"


def main(laws):
    chosen = [fault for fault in (CONTROL, *FAULTS) if not laws or fault.law in laws]
    wrong = 0
    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        for fault, found in zip(chosen, pool.map(outcome, chosen), strict=True):
            as_expected = found == (MISSED if fault is CONTROL else NOTICED)
            wrong += not as_expected
            print(f"law {fault.law:>2}  {'ok' if as_expected else found:7}  {fault.what}", flush=True)
    return wrong > 0 or not chosen


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

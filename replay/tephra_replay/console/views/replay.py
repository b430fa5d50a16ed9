"""The views that give the answers of `tephra explain`, `tephra replay story` and `tephra accounting`."""

import time
from collections import deque
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from tephra_events.errors import InputError
from tephra_events.model.decisions import Evict
from tephra_replay.accounting import Bill, Grouping, bill, csv_lines
from tephra_replay.console.viewer import HIDDEN
from tephra_replay.console.views.base import Scope, View
from tephra_replay.explain.answer import Answer
from tephra_replay.explain.jobs import explain_job
from tephra_replay.explain.nodes import explain_node
from tephra_replay.explain.queues import explain_queue
from tephra_replay.forks import Patience
from tephra_replay.points import END, HistoryPoint
from tephra_replay.subject_timeline import TimelineRow, subject_timeline
from tephra_replay.subjects import KINDS, Subject

MOST_ROWS = 1000


class _AboutSubject(View, frozen=True):
    is_heavy = True
    pod: str = ""
    job: str = ""
    node: str = ""
    queue: str = ""

    def subject(self, scope: Scope) -> Subject:
        named = [Subject.parse(kind, name) for kind in KINDS if (name := getattr(self, kind))]
        if len(named) != 1:
            raise InputError("give one of the parameters pod, job, node and queue")
        if named[0].kind in ("pod", "job"):
            scope.viewer.require(named[0].key)
        return named[0]


class Explain(_AboutSubject, frozen=True):
    """Why a pod, job, node or queue stands as it does."""

    suggestions: bool = True
    drain: bool = False

    def answer(self, scope: Scope) -> Answer:
        subject, seeker, sees = self.subject(scope), scope.seeker, scope.viewer.sees
        if subject.kind == "node":
            return explain_node(seeker, subject.key, scope.moment, draining=self.drain)[0]
        if subject.kind == "queue":
            found = explain_queue(seeker, subject.key, scope.moment)[0]
            found.waiting = [one for one in found.waiting if sees(one.job)]
            found.namespaces = [one for one in found.namespaces if sees(one.namespace)]
            return found
        return self._of_job(subject, scope)

    def _of_job(self, subject: Subject, scope: Scope) -> Answer:
        """On a large cluster one trial can take minutes, and must not cost the whole answer."""
        seeker, each_s, began_s = scope.seeker, scope.time_limit_s / 6, time.monotonic()
        seeker.patience = Patience(each_s, began_s + 3 * each_s)
        found = explain_job(seeker, subject, scope.moment, suggest=self.suggestions)[0]
        if found.remedies is not None and time.monotonic() - began_s > each_s:
            limits = f"{each_s:.3g} s for each change and {3 * each_s:.3g} s in all"
            seeker.notes.append(
                f"the search for changes that start the job is limited to {limits}; `tephra explain` may find more"
            )
        return found


class Timeline(Struct, frozen=True):
    """The last rows of a timeline, oldest first, and how many came before them."""

    rows: list[TimelineRow]
    omitted: int


class Story(_AboutSubject, frozen=True):
    """The timeline of a pod, job, node or queue."""

    since: str = "-24h"

    def answer(self, scope: Scope) -> Timeline:
        rows = subject_timeline(scope.seeker, self.subject(scope), scope.span(self.since))
        last = deque(zip(count(), rows), MOST_ROWS)
        return Timeline([_shown(row, scope) for _, row in last], last[0][0] if last else 0)


def _shown(row: TimelineRow, scope: Scope) -> TimelineRow:
    """The text of a row about another namespace's object may quote its labels, claims and gates."""
    is_namespaced = row.kind == "Namespace" or "/" in row.name
    preemptor = row.decision.for_job if isinstance(row.decision, Evict) else None
    if not is_namespaced or scope.viewer.sees(row.name) or (preemptor and scope.viewer.sees(preemptor)):
        return row
    return replace(row, name=HIDDEN, text="")


class Usage(View, frozen=True):
    """The resource-hours of the namespaces that the user may see. The period begins no earlier than the history."""

    is_heavy = True
    by: Grouping = "queue"
    since: str = "-24h"

    def answer(self, scope: Scope) -> object:
        return self._bill(scope)

    def _bill(self, scope: Scope) -> Bill:
        seeker, since, start = scope.seeker, scope.since(self.since), scope.seeker.starts[0]
        if since.is_before(start if start.session else seeker.closed(1)):
            since = HistoryPoint(session=start.session)
        end = END if seeker.now_us else HistoryPoint(session=scope.when.session)  # damage may follow that session
        until = HistoryPoint.parse(scope.when.at, "at") if scope.when.at else end
        return bill(seeker, since, until, self.by, sees=scope.viewer.sees)


class UsageCsv(Usage, frozen=True):
    """The same, as the bytes of a CSV file."""

    def answer(self, scope: Scope) -> bytes:
        return "".join(f"{line}\n" for line in csv_lines(self._bill(scope))).encode()

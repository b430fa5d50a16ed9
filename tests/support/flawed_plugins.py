"""Plugins that `check_plugin` must catch. Its processes import this module, so it imports little."""

import random
import time
from datetime import UTC, datetime

from tephra_events import SchedulingPlugin


class ReadsTheClock(SchedulingPlugin):
    def job_order(self, job):
        return time.time() // (366 * 86_400)


class ClosedOnOneWeekday(SchedulingPlugin):
    def refuse_admission(self, job):
        return "come back tomorrow" if datetime.now(UTC).weekday() == 6 else None


class DrawsLots(SchedulingPlugin):
    def node_score(self, pod, node):
        return random.random()


class DrawsOnce(SchedulingPlugin):
    salt = random.random()

    def job_order(self, job):
        return self.salt


class ListsASet(SchedulingPlugin):
    def refuse_admission(self, job):
        return f"it needs one of {', '.join({'red', 'green', 'blue'})}"


class Counts(SchedulingPlugin):
    calls = 0

    def job_order(self, job):
        self.calls += 1
        return self.calls


class FavoursTheFirstQueue(SchedulingPlugin):
    def protects(self, pod):
        return vars(self).setdefault("first", pod.queue) == pod.queue


class NumbersQueuesInItsClass(SchedulingPlugin):
    numbers = {}

    def job_order(self, job):
        return self.numbers.setdefault(job.queue, len(self.numbers))


class NeedsItsLabel(SchedulingPlugin):
    labels = ("team",)

    def protects(self, pod):
        return pod.labels["team"] == "red"


class WritesToItsView(SchedulingPlugin):
    def node_fits(self, pod, node):
        return node.labels.pop("team", None) is None


class AnswersNone(SchedulingPlugin):
    def node_fits(self, pod, node):
        return None


class AnswersNan(SchedulingPlugin):
    def node_score(self, pod, node):
        return float("nan")


class FailsInOneQueue(SchedulingPlugin):
    def __init__(self, arguments):
        self.queue = arguments.get("queue", "rare")

    def job_order(self, job):
        return 1 / (job.queue != self.queue)


class Misspelt(SchedulingPlugin):
    def node_fit(self, pod, node):
        return True

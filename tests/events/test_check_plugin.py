"""The public check of a plugin: what it catches, and that the example passes."""

import runpy

import pytest

from tephra_events import JobView, SchedulingPlugin
from tephra_events.testing import check_plugin
from tests.support import flawed_plugins as flawed
from tests.support.command import EXAMPLES


@pytest.mark.parametrize(
    ("plugin", "complaint"),
    [
        (flawed.ReadsTheClock, r"in job_order\(.*with the clock \d+ days"),
        (flawed.ClosedOnOneWeekday, r"in refuse_admission\(.*(?=.*come back tomorrow).*with the clock"),
        (flawed.DrawsLots, r"in node_score\(\n +PodView.*NodeView.*at first: .*when asked again: "),
        (flawed.DrawsOnce, "in another process"),
        (flawed.ListsASet, "at first: 'it needs one of .*with the hash seed .: 'it needs one of"),
        (flawed.Counts, "at first: 1.0\nwhen asked again: 41.0"),
        (flawed.FavoursTheFirstQueue, "in protects.*(in the opposite order|on a new instance)"),
        (flawed.NumbersQueuesInItsClass, "in another process"),
        (flawed.NeedsItsLabel, r"fails in protects.*labels=\{\}.*KeyError\('team'\)"),
        (flawed.WritesToItsView, "fails in node_fits.*AttributeError"),
        (flawed.AnswersNone, "the answer None, which is not True or False"),
        (flawed.AnswersNan, "the answer nan, which is not a number"),
        (flawed.Misspelt, "overrides none of the hooks"),
    ],
)
def test_a_flaw_is_caught_and_shown(plugin, complaint):
    with pytest.raises(AssertionError, match=f"(?s){plugin.__name__}.*{complaint}"):
        check_plugin(plugin)


def test_it_asks_about_the_users_views_and_about_the_names_in_the_arguments():
    job = JobView(namespace="a", queue="rare", priority=0, min_member=1, pods=1, requests={}, labels={"unread": "x"})
    with pytest.raises(AssertionError, match=r"queue='rare'.*labels=\{\}"):
        check_plugin(flawed.FailsInOneQueue, jobs=[job])
    with pytest.raises(AssertionError, match="queue='gold'"):
        check_plugin(flawed.FailsInOneQueue, {"queue": "gold"})


def test_a_class_that_no_other_process_can_import_is_not_passed():
    class Local(SchedulingPlugin):
        def job_order(self, job):
            return 0

    with pytest.raises(ValueError, match="define it in a module"):
        check_plugin(Local)


def test_the_example_passes_its_own_tests(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "plugin")
    found = runpy.run_path(str(EXAMPLES / "plugin" / "test_team_nodes.py"))
    assert len([test() for name, test in found.items() if name.startswith("test_")]) == 2


@pytest.mark.parametrize("name", ["team_nodes.py", "pyproject.toml", "scheduler.yaml"])
def test_the_page_shows_the_example_as_it_is(name):
    assert (EXAMPLES / "plugin" / name).read_text() in (EXAMPLES.parent / "docs" / "guides/plugins.md").read_text()

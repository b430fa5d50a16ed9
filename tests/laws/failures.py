"""A pytest plugin for the sabotage run: it writes down, for each failed test, whether a law's own assertion failed."""

import os
import traceback
from pathlib import Path

ASSERTED, CRASHED = "asserted", "crashed"
REPORT_VARIABLE = "SABOTAGE_REPORT"
_LAWS = Path(__file__).parent


def outcome_of(error):
    """An assertion inside the scheduler or a test helper is a crash like any other."""
    raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    return ASSERTED if isinstance(error, AssertionError) and raised_in.parent == _LAWS else CRASHED


def pytest_exception_interact(call):
    with Path(os.environ[REPORT_VARIABLE]).open("a") as report:
        print(outcome_of(call.excinfo.value), call.excinfo.typename, file=report)

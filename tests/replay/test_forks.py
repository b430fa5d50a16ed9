"""A machine that runs short of memory gives an error, and never a traceback or half an answer."""

import errno
import os
import pickle
import signal

import pytest

from tephra_events.errors import TephraError
from tephra_replay.forks import ForkedCall


def test_a_worker_that_is_killed_before_it_answers():
    with pytest.raises(TephraError, match="without a result"):
        ForkedCall(lambda: signal.raise_signal(signal.SIGKILL)).result()


@pytest.mark.parametrize("kept", [2, 50, -1])
def test_a_worker_whose_answer_is_cut_short(monkeypatch, kept):
    monkeypatch.setattr(pickle, "dumps", lambda value, dumps=pickle.dumps: dumps(value)[:kept])
    with pytest.raises(TephraError, match="without a result"):
        ForkedCall(lambda: list(range(100))).result()


def test_a_worker_that_cannot_be_started(monkeypatch):
    def refuse():
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr(os, "fork", refuse)
    with pytest.raises(TephraError, match="Cannot allocate memory"):
        ForkedCall(list)

"""A few inputs for each reader, and proof that the fuzzer sees a fault. `python -m tests.fuzz` runs for longer."""

import re
import subprocess
import sys
from typing import get_args

import pytest

import tephra_events as te
from tephra_events.model.objects import AnyObject
from tests.fuzz import running, samples
from tests.support.command import ROOT


@pytest.mark.parametrize(("reader", "count"), [("quantity", 1000), ("manifest", 60), ("codec", 60), ("archive", 20)])
def test_a_reader_accepts_some_odd_inputs_refuses_others_and_has_no_fault(reader, count):
    words = sys.executable, "-m", "tests.fuzz", reader, "--count", str(count)
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.match(rf"{reader}: [1-9]\d* accepted, [1-9]\d* refused and 0 faults", done.stdout)


def test_the_samples_have_every_type_of_change_and_decision_and_nearly_every_kind():
    decisions = (te.decode_decision(entry) for session in samples.log().sessions() for entry in session.decisions)
    assert set(map(type, decisions)) == set(get_args(te.Decision))
    assert set(map(type, samples.changes())) == set(get_args(te.Change))
    kinds = {type(change.object) for change in samples.changes() if isinstance(change, te.Put)}
    assert set(get_args(AnyObject)) - kinds == {te.ReplicationController}


def test_a_crash_a_hang_and_a_rise_in_memory_are_faults_and_a_refusal_is_not(monkeypatch, tmp_path):
    peaks = [0]

    def refuse():
        raise te.InputError("no")

    def hang():
        while True:
            pass

    steps = iter([dict, refuse, {}.popitem, hang, lambda: peaks.append(2**30)])
    monkeypatch.setattr(running, "MOST_CPU_S", 0.5)
    monkeypatch.setattr(running, "_peak_bytes", lambda: peaks[-1])
    tally = running.fuzz(lambda _random, _path: next(steps)(), 0, range(5), tmp_path)
    assert (tally.accepted, tally.refused) == (1, 1)
    assert [kind for kind, _, _ in tally.faults] == ["KeyError", "HangError", "MemoryError"]

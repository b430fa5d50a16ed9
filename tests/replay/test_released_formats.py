"""Archives written by earlier releases. If a change makes one diverge, it must raise ENGINE_VERSION."""

from collections import Counter
from pathlib import Path

from tephra_events import Archive, decode_change, decode_decision
from tephra_replay.verify import verify

FORMAT_1 = Archive(Path(__file__).parents[1] / "fixtures" / "format-1.tephra")


def test_format_1_opens_whole_and_verifies():
    sessions = list(FORMAT_1.sessions())
    assert all(decode_change(entry).source for session in sessions for entry in session.changes)
    made = Counter(type(decode_decision(entry)).__name__ for session in sessions for entry in session.decisions)
    assert made == {
        "Bind": 11,
        "Discard": 6,
        "Evict": 4,
        "JobStatus": 7,
        "Release": 2,
        "Reserve": 4,
        "SessionClosed": 11,
    }
    assert verify(FORMAT_1).failure is None

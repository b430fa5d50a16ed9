"""The files that replay and the simulator are told to read and write."""

import pytest

from tephra_events import Archive
from tephra_events.archives.segments import Segment
from tephra_replay.seeker import HistorySeeker
from tests.replay.asking import NIGHT, tephra

WRITERS = {
    "export": ("replay", "export", "SOURCE", "--out"),
    "report": ("replay", "report", "SOURCE", "--out"),
    "minimize": ("replay", "minimize", "SOURCE", "--decision", "1:0", "--out"),
    "simulate's log": ("simulate", "--history", "SOURCE", "--log"),
    "simulate's report": ("simulate", "--history", "SOURCE", "--report"),
}


def refusal(writer, source, out):
    return tephra(*(source if word == "SOURCE" else word for word in WRITERS[writer]), out, status=2).stderr


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("name", "complaint"), [(".", "it is a folder"), ("absent/out", "there is no folder"), ("x" * 300, "too long")]
)
def test_a_place_that_cannot_be_written_is_refused_before_the_source_is_opened(tmp_path, writer, name, complaint):
    assert complaint in refusal(writer, tmp_path / "no-source", tmp_path / name)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_daemons_segment_is_never_replaced(tmp_path, writer):
    end = HistorySeeker(Archive(NIGHT)).end
    segment = Segment.between(tmp_path, Archive(NIGHT).starts()[0], end).path
    segment.write_bytes(NIGHT.read_bytes())
    assert "a segment" in refusal(writer, tmp_path, segment)
    assert segment.read_bytes() == NIGHT.read_bytes()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_source_that_cannot_be_looked_at_gives_one_line(tmp_path, writer):
    (tmp_path / "out").touch()
    assert refusal(writer, tmp_path / ("x" * 300), tmp_path / "out").endswith("File name too long\n")


def test_the_simulators_log_and_report_cannot_be_one_file_under_two_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = tephra("simulate", "--generate", 1, "--log", "out", "--report", tmp_path / "out", status=2)
    assert ("the same file" in done.stderr, list(tmp_path.iterdir())) == (True, [])

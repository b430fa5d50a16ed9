"""Checkpoints make the way shorter and change no answer. What is intact of a damaged archive can be read."""

import re

import pytest
from msgspec.structs import replace

from tephra_cli import progress
from tephra_daemon.engine import Engine
from tephra_events import Archive, Checkpoint, RecordedSession, write_archive
from tephra_events.encoding.history import CheckpointSchedule, with_checkpoints
from tests.replay.asking import NIGHT, answer, tephra

LAST = 36


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """The incident from just before 03:12, without checkpoints and with one about every 25 events."""
    folder = tmp_path_factory.mktemp("seeking")
    first = answer("state", NIGHT, "--at", "2026-03-10T03:11:00Z")["session"]
    tephra("replay", "export", NIGHT, "--since", first, "--until", first + LAST, "--out", folder / "plain")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tephra_events.encoding.history.LEAST_EVENTS_BETWEEN_CHECKPOINTS", 25)
        patch.setattr(CheckpointSchedule, "take", lambda spacing, _pods, take=CheckpointSchedule.take: take(spacing, 0))
        tephra("replay", "export", folder / "plain", "--out", folder / "marked")
    return folder / "plain", folder / "marked"


def starts(path):
    return [start.session for start in Archive(path).starts()]


@pytest.mark.parametrize(
    "words",
    [
        "state",
        "state --at 2026-03-10T03:12:30Z",
        "diff --since -3m",
        "story --job production/finetune",
        "story --job research/train-27",
        "story --node gpu-03 --since 2026-03-10T03:12:00Z",
        "explain --pod production/finetune-worker-2",
        "explain --job research/sweep --no-suggestions",
        "verify --processes 1",
        "verify --processes 3",
        "verify --processes 2 --since -4m --until -1m",
    ],
)
def test_checkpoints_change_no_answer(logs, words):
    assert len(starts(logs[1])) >= 5
    plain, marked = (tephra("replay", *words.split(), log, "-o", "json").stdout for log in logs)
    assert plain == marked


def test_a_moment_on_or_beside_a_checkpoint_is_found(logs):
    for start in Archive(logs[1]).starts()[1:4]:
        when = answer("state", logs[1], "--at", start.session)
        assert when == answer("state", logs[0], "--at", start.session)
        ago = f"-{(answer('state', logs[0])['time_us'] - start.time_us) // 1000}ms"
        assert answer("state", logs[1], "--at", ago) == answer("state", logs[0], "--at", ago)


def test_only_the_sessions_after_the_nearest_checkpoint_are_folded(logs, monkeypatch):
    folded, recover = [], Engine.recover
    monkeypatch.setattr(Engine, "recover", lambda *given: folded.append(given[1].closed.session) or recover(*given))
    start = starts(logs[1])[-2]
    tephra("replay", "state", logs[1], "--at", start + 2)
    assert folded == [start + 1, start + 2]


@pytest.mark.parametrize("processes", [1, 2])
def test_verify_catches_a_checkpoint_that_lies(logs, tmp_path, processes):
    lying = starts(logs[1])[3]
    parts = [
        replace(part, eviction_times_us=(1,))
        if isinstance(part, Checkpoint) and part.position.session == lying
        else part
        for part in with_checkpoints(Archive(logs[1]))
    ]
    write_archive(tmp_path / "log", Archive(logs[1]).checkpoint(), parts)
    found = answer("verify", tmp_path / "log", "--processes", processes, status=1)
    assert (found["result"], found["session"]) == ("damaged", lying)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("words", ["state", "story --queue research", "explain --job production/ranking", "diff"])
def test_a_truncated_archive_is_read_as_far_as_it_goes(logs, tmp_path, which, words):
    whole = logs[which].read_bytes()
    (tmp_path / "cut").write_bytes(whole[: len(whole) * 4 // 5])
    done = tephra("replay", *words.split(), tmp_path / "cut")
    assert "it is truncated; it was read as far as session" in done.stderr
    last = done.stderr.split("as far as session ")[1].split()[0]
    flag = "--at" if words.split()[0] in ("state", "explain") else "--until"
    assert done.stdout == tephra("replay", *words.split(), logs[which], flag, last).stdout


def test_damage_is_placed_and_scripts_are_told_how_far_all_is_verified(logs, tmp_path):
    whole = logs[0].read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-1000])
    found = answer("verify", tmp_path / "cut", status=2)
    assert (found["result"], found["sessions"] > 0) == ("unreadable", True)
    assert f"damaged at byte {len(whole) - 1000}" in found["message"]
    assert "in the damaged part" in tephra("replay", "story", tmp_path / "cut", "--job", "research/x", status=2).stderr
    (tmp_path / "flipped").write_bytes(whole[:-1000] + bytes([whole[-1000] ^ 1]) + whole[-999:])
    low, high = re.findall(
        "between bytes ([0-9]+) and ([0-9]+)", answer("verify", tmp_path / "flipped", status=2)["message"]
    )[0]
    assert int(low) < len(whole) - 1000 < int(high)


def test_export_rescues_what_is_intact(logs, tmp_path):
    (tmp_path / "cut").write_bytes(logs[0].read_bytes()[:-1000])
    assert "the log is verified up to session" in tephra("replay", "verify", tmp_path / "cut", status=2).stderr
    assert (
        "truncated" in tephra("replay", "state", tmp_path / "cut", "--at", starts(logs[0])[0] + LAST, status=2).stderr
    )
    rescued = answer("export", tmp_path / "cut", "--out", tmp_path / "rescued")["sessions"]
    assert LAST // 2 < answer("verify", tmp_path / "rescued")["sessions"] == rescued < LAST


@pytest.mark.parametrize("tenths", [0.1, 3, 4, 5, 6])
def test_what_lies_beyond_damage_is_read_from_the_next_checkpoint(logs, tmp_path, tenths):
    whole = bytearray(logs[1].read_bytes())
    place = int(len(whole) * tenths / 10)
    whole[place : place + 300] = bytes(300)
    (tmp_path / "log").write_bytes(whole)
    complaint = tephra("replay", "verify", tmp_path / "log", status=2).stderr
    since = complaint.split("--since ")[1].split()[0]
    assert answer("verify", tmp_path / "log", "--since", since) == answer("verify", logs[0], "--since", since)
    assert answer("state", tmp_path / "log") == answer("state", logs[0])


def test_what_comes_before_an_entry_of_a_newer_format_can_be_read(logs, tmp_path):
    *earlier, last = list(Archive(logs[0]).sessions())[:5]
    newer = RecordedSession(last.changes, [entry._replace(v=b"2") for entry in last.decisions])
    write_archive(tmp_path / "log", Archive(logs[0]).checkpoint(), [*earlier, newer])
    assert "upgrade Tephra" in tephra("replay", "verify", tmp_path / "log", status=2).stderr
    assert "upgrade Tephra; it was read as far as" in tephra("replay", "state", tmp_path / "log").stderr


def test_long_work_shows_its_progress_on_standard_error(logs, monkeypatch):
    assert tephra("replay", "verify", logs[0]).stderr == ""
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0)
    done = tephra("replay", "verify", logs[0])
    assert f"of {starts(logs[0])[0] + LAST + 1}\n" in done.stderr
    assert done.stdout.count("\n") == 1

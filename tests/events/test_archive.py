import zlib

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from tephra_events import (
    Archive,
    Checkpoint,
    DamagedArchiveError,
    GapError,
    InputError,
    MalformedEntryError,
    NewerFormatError,
    RecordedSession,
    Segments,
    write_archive,
)
from tephra_events.archives.salvage import intact_sessions
from tephra_events.encoding.codec import encode_decision
from tephra_events.encoding.history import CheckpointSchedule, MemoryHistory
from tephra_events.encoding.stored_checkpoints import keep_packed, pack_checkpoint, unpack
from tephra_events.model.checkpoint import Position, Stored
from tests.support import build
from tests.support.world import World


@pytest.fixture
def world():
    world = World(build.helm(), build.node("n1", cpu=1), build.job("j", 1, cpu=1))
    world.schedule()
    return world


@pytest.fixture
def path(world, tmp_path):
    world.run.write(tmp_path / "log")
    return tmp_path / "log"


def read(path):
    archive = Archive(path)
    return archive.checkpoint(), [(list(changes), list(decisions)) for changes, decisions in archive.sessions()]


def test_an_archive_gives_back_the_stored_bytes(world, path):
    assert read(path) == (Checkpoint(), [tuple(session) for session in world.run.sessions()])


def test_every_changed_byte_every_cut_and_any_addition_is_caught(path):
    whole = path.read_bytes()
    flipped = (whole[:i] + bytes([whole[i] ^ 0x10]) + whole[i + 1 :] for i in range(len(whole)))
    for damaged in (*flipped, *(whole[:i] for i in range(len(whole))), whole + b"\n"):
        path.write_bytes(damaged)
        with pytest.raises(DamagedArchiveError):
            read(path)


@pytest.mark.parametrize("odd", ["", "*", "1", "x-0", "1-2-3", "²-0", "1-0\n", "9" * 5000 + "-0"], ids=range(8))
def test_a_change_id_that_redis_would_not_give_is_damage_though_the_checksums_match(world, path, odd):
    first = next(world.run.sessions())
    write_archive(path, Checkpoint(), [first._replace(changes=[first.changes[0]._replace(id=odd)])])
    with pytest.raises(DamagedArchiveError, match="not a stream id"):
        read(path)
    write_archive(path, Checkpoint(position=Position(last_change=odd)), [])
    with pytest.raises(DamagedArchiveError, match="not a stream id"):
        read(path)


@pytest.mark.parametrize(
    "plain", [b"\x81\xa8position\x81\xa4hash\xa1\xff", b"\x81\xa1x" + b"\x91" * 10**5], ids=range(2)
)
def test_a_stored_checkpoint_with_bad_text_or_endless_nesting_is_damaged(plain):
    with pytest.raises(MalformedEntryError, match="session 7 is damaged"):
        unpack(b"1:" + zlib.compress(plain), Checkpoint, 7)


def test_a_folder_with_no_segments_says_where_the_sessions_are(tmp_path):
    with pytest.raises(InputError, match="latest sessions are only in Redis"):
        Segments(tmp_path)


def test_a_newer_archive_says_to_upgrade(path):
    header = b"\x89TEPHRA\n" + (2).to_bytes(4)
    path.write_bytes(header + zlib.crc32(header).to_bytes(4))
    with pytest.raises(NewerFormatError, match="upgrade"):
        read(path)


def test_a_failed_write_leaves_the_old_archive(world, path):
    def sessions():
        yield from world.run.sessions()
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(InputError, match="No space left"):
        write_archive(path, Checkpoint(), sessions())
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_is_no_archive_is_never_replaced(world, tmp_path):
    (tmp_path / "cluster.yaml").write_text("kind: Node")
    with pytest.raises(InputError, match="not a Tephra archive"):
        world.run.write(tmp_path / "cluster.yaml")
    assert (tmp_path / "cluster.yaml").read_text() == "kind: Node"


@pytest.fixture
def marked(world, tmp_path):
    """Six sessions, with checkpoints after the second and the fourth. Returns the path and those checkpoints."""
    checkpoints = []
    for name in ("a", "b"):
        checkpoints.append(world.engine.checkpoint())
        world.run.append(checkpoints[-1])
        world.put(build.job(name, 1))
        world.schedule()
    world.run.write(tmp_path / "marked")
    return tmp_path / "marked", checkpoints


def numbers(history):
    return [session.closed.session for session in history.sessions()]


def test_a_reader_may_start_at_any_checkpoint(world, marked):
    path, checkpoints = marked
    for history in (Archive(path), world.run, MemoryHistory(Archive(path))):
        first, second, third = history.starts()
        assert (first, numbers(history)) == (Checkpoint().position, [1, 2, 3, 4, 5, 6])
        later = history.since(second)
        assert (later.checkpoint(), numbers(later), list(later.starts())) == (
            checkpoints[0],
            [3, 4, 5, 6],
            [second, third],
        )
        assert (later.since(third).checkpoint(), numbers(later.since(third))) == (checkpoints[1], [5, 6])
        with pytest.raises(GapError):
            history.since(replace(second, session=3))


def test_checkpoints_are_found_without_reading_a_session(marked, monkeypatch):
    unpacked, unpack = [], Archive._unpack
    monkeypatch.setattr(Archive, "_unpack", lambda *given: unpacked.append(given[1].kind) or unpack(*given))
    assert len(Archive(marked[0]).starts()) == 3
    assert sorted(unpacked) == [b"C", b"M", b"M"]


def test_no_damaged_byte_hides_the_sessions_after_a_later_checkpoint(marked):
    path, checkpoints = marked
    whole = path.read_bytes()
    for place in range(16, len(whole) // 3, 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        assert numbers(Archive(path).since(checkpoints[1].position)) == [5, 6]


def test_a_damaged_frame_gives_up_its_intact_sessions_and_no_others(world, path):
    for number in range(6):
        world.put(build.node(f"m{number}"))
        world.schedule()
    world.run.write(path)
    whole, true, counts = path.read_bytes(), read(path)[1], set()
    for place in range(60, len(whole) - 30, 2):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            rescued = []
            with pytest.raises(DamagedArchiveError):
                rescued.extend((list(changes), list(made)) for changes, made in Archive(path).sessions())
            assert rescued == true[: len(rescued)]
            counts.add(len(rescued))
    assert counts >= set(range(len(true)))


def test_checkpoints_are_never_closer_than_the_cluster_is_large():
    spacing, session = CheckpointSchedule(), RecordedSession([None] * 6000, [None])
    due = []
    for pods in (10, 10, 10, 20_000, 20_000, 20_000):
        spacing.count(session)
        due.append(spacing.take(pods))
    assert due == [False, True, False, False, False, True]


STATE = Checkpoint(position=Position(session=7), objects=tuple(Stored(build.node(f"n{i}"), "s") for i in range(5000)))


def as_in_redis(checkpoint):
    return pack_checkpoint(replace(checkpoint, objects=()), checkpoint.objects)


def test_a_stored_checkpoint_has_the_bytes_of_format_1():
    stored = as_in_redis(Checkpoint(configured_us=5))
    assert zlib.decompress(stored.removeprefix(b"1:")) == b"\x82\xadconfigured_us\x05\xa7objects\xdd\0\0\0\0"


def test_a_checkpoint_is_copied_from_redis_to_an_archive_without_being_decoded(tmp_path):
    write_archive(tmp_path / "a.tephra", keep_packed(as_in_redis(STATE), 7), [])
    assert Archive(tmp_path / "a.tephra").checkpoint() == STATE


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b + b"x", lambda b: b[:900] + b"xx" + b[902:]])
def test_a_damaged_checkpoint_is_not_copied(damage):
    with pytest.raises(MalformedEntryError, match="checkpoint of session 7 is damaged"):
        keep_packed(damage(as_in_redis(STATE)), 7)


def test_a_session_is_not_salvaged_with_damage_in_a_key_that_its_hash_leaves_out(world):
    session = next(iter(world.run.sessions()))
    assert len(list(intact_sessions(zlib.compress(msgpack.encode([session])), 2**20))) == 1
    for damage in ({"release": "0.2.0+0"}, {"plugins": ("gong",)}, {"searches_deferred": 1}):
        last = encode_decision(replace(session.closed, **damage))
        damaged = session.changes, [*session.decisions[:-1], last]
        assert list(intact_sessions(zlib.compress(msgpack.encode([damaged])), 2**20)) == []

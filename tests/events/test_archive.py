import zlib

import pytest

from tephra_events import Archive, Checkpoint, DamagedArchiveError, InputError, NewerFormatError, write_archive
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

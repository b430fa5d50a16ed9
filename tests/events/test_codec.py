"""The stored bytes, read and written with another msgpack library, as a program in another language would."""

import hashlib
import subprocess
import sys

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tephra_events
from tephra_events import Entry, MalformedEntryError, NewerFormatError, Node, Put, decode_change, encode
from tests.support import build
from tests.support.world import World

NODE = {"source": "other", "object": {"kind": "Node", "name": "n1", "allocatable": {"cpu": 1000}}}


def entry(data, kind=b"Put", v=b"1"):
    return Entry("1-0", v, kind, msgpack.packb(data))


def test_a_change_is_a_plain_map_and_unknown_keys_are_ignored():
    change = decode_change(entry(NODE | {"added_later": [1, 2]}))
    assert change == Put(source="other", object=Node(name="n1", allocatable={"cpu": 1000}))
    assert msgpack.unpackb(encode(change).data) == NODE | {"type": "Put"}


def test_events_are_frozen():
    with pytest.raises(AttributeError):
        decode_change(entry(NODE)).source = "another"


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (entry(NODE, v=b""), "field 'v'"),
        (entry(NODE, kind=b"Launch"), "unknown type 'Launch'"),
        (entry({"source": "other"}), "missing required field `object`"),
        (entry(NODE | {"object": {"kind": "Node", "name": "a/b"}}), "object.name"),
        (entry(NODE | {"object": {"kind": "Node", "name": "n", "allocatable": {"cpu": -1}}}), ">= 0"),
        (entry(NODE | {"padding": "x" * 2**22}), "the limit is"),
        (Entry("1-0", b"1", b"Put", b"\x81\xa1x" + b"\x91" * 100_000), "nested deeper than the limit"),
    ],
    ids=range(7),
)
def test_a_malformed_entry_says_what_is_wrong(bad, complaint):
    with pytest.raises(MalformedEntryError, match=complaint):
        decode_change(bad)


def test_a_newer_format_is_never_guessed_at():
    with pytest.raises(NewerFormatError, match="upgrade"):
        decode_change(entry(NODE, v=b"2"))


@given(st.data())
def test_damaged_bytes_give_a_change_or_a_malformed_entry_error(data):
    stored = bytearray(encode(Put(source="s", object=build.pod("p", "j", cpu=1, constraints=build.spread("j")))).data)
    stored[data.draw(st.integers(0, len(stored) - 1))] = data.draw(st.integers(0, 255))
    try:
        outcome = decode_change(Entry("1-0", b"1", b"Put", bytes(stored)))
    except MalformedEntryError as error:
        outcome = error
    assert isinstance(outcome, Put | MalformedEntryError)


def test_the_hash_chain_is_as_the_format_page_says():
    world = World(build.helm(), build.node("n1", cpu=1), build.job("j", 1, cpu=1))
    world.schedule()
    previous = ""
    for changes, decisions in world.run.sessions():
        closed = msgpack.unpackb(decisions[-1].data)
        keys = "log_id session index time_us epoch engine changes_after changes_through change_count skipped_count"
        values = [
            previous,
            *(field for e in [*changes, *decisions[:-1]] for field in e),
            *map(closed.get, keys.split()),
        ]
        stored = [value if isinstance(value, bytes) else str(value).encode() for value in values]
        previous = hashlib.sha256(b"".join(b"%d:%b," % (len(value), value) for value in stored)).hexdigest()
        assert closed["hash"] == previous
    assert world.engine.position.session == 2


def test_every_public_name_exists_and_consumers_load_no_numpy():
    assert all(getattr(tephra_events, name) for name in tephra_events.__all__)
    assert (dir(tephra_events), hasattr(tephra_events, "Raeder")) == (sorted(tephra_events.__all__), False)
    program = "import sys; from tephra_events import *; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

"""Each function makes one odd input, reads it as the commands do, and schedules what the reader accepts.

It raises one of Tephra's own errors if the input is refused. Anything else is a fault.
"""

import json
import struct
import zlib
from contextlib import suppress
from functools import cache

import msgspec
import yaml
from msgspec.msgpack import Ext, decode, encode

import tephra_events as te
from tephra_cli.commands import inputs
from tephra_daemon.engine import Engine
from tephra_daemon.offline import OfflineRun
from tephra_daemon.service.config_file.read import parse_given
from tephra_events.archives.archive import MAGIC, write_archive
from tephra_events.encoding.chain import SessionHash
from tephra_events.encoding.history import with_checkpoints
from tephra_events.model.describe import row_of
from tephra_events.model.quantity import format_quantity
from tephra_events.model.record import MAX_INTEGER
from tephra_replay.verify import verify
from tests.fuzz import samples
from tests.fuzz.samples import SOURCE
from tests.support import build
from tests.support.world import START_US

DIGITS = ["0", "1", "9", "12", "007", "999999999", "9" * 30, "."]
SUFFIXES = ["", "Ki", "Mi", "Ei", "m", "n", "k", "G", "E", "e", "e-", "E+", "e9", "e-400"]
STRAYS = ["+", "-", " ", "B", ",", "_", "\n", "٣", "\u212a", "\u0131", "nan"]
YAML_TOKENS = [b"&a ", b"*a", b"*room", b"<<: ", b"!!int ", b"!!binary ", b"!x ", b"!%ff ", b"? ", b"\t", b"\r", b"|\n"]
YAML_TOKENS += [b"---\n", b"{{", b"[" * 300, b'"\\ud800"', b'"\\U99999999"', b"\xef\xbb\xbf", b"%YAML 9.9\n", b"0x_"]
MSGPACK_TOKENS = [b"\xc1", b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b"\x91" * 80, b"\x81\x90", b"\xff" * 8]
JSON_ODDITIES = [[10**40, 10**400, "\ud800", {"\ud800": "x"}]]
MSGPACK_ODDITIES = [[b"", b"\xff", Ext(1, b"x"), {1: 1}, {None: None}, {b"a": 1}]]
FRAME_HEAD = struct.Struct(">cII")
HEADER_BYTES = len(MAGIC) + 8


def quantity(random, _path):
    parts = [*random.choices(DIGITS, k=random.randint(1, 3)), random.choice(SUFFIXES)]
    for _ in range(random.choice([0, 0, 1, 3])):
        parts.insert(random.randint(0, len(parts)), random.choice(DIGITS + SUFFIXES + STRAYS))
    text, resource = "".join(parts), random.choice(["cpu", "memory", build.GPU])
    try:
        amount = te.parse_quantity(resource, text)
    except ValueError as error:  # the documented refusal
        raise te.InputError(str(error)) from None
    assert 0 <= amount <= MAX_INTEGER, text
    assert te.parse_quantity(resource, format_quantity(resource, amount)) >= amount * 0.99, text
    if random.random() < 0.05:
        node = te.Node(name="n", allocatable={"pods": 9, resource: random.choice([amount, 1, MAX_INTEGER])})
        pods = [te.Pod(name=name, scheduler="tephra", requests={resource: amount}) for name in "ab"]
        run = OfflineRun()
        _fold(run, [te.Put(source=SOURCE, object=found) for found in (node, *pods)])
        _schedule(run.engine)


def manifest(random, path):
    """The file is applied to the sample cluster, or deleted from it."""
    path.write_bytes(_odd_manifests(random))
    deleting = random.random() < 0.15
    found = te.read_manifests([path], configs=True, to_delete=deleting)
    changes = [te.Configure(source=SOURCE, config=parse_given(given).document) for given in found.configs]
    run = OfflineRun()
    _fold(run, samples.changes())
    present = [stored.object for stored in run.engine.store]
    changes += inputs.deletes(found, SOURCE, present) if deleting else inputs.puts(found, SOURCE, present, ["volcano"])
    _fold(run, changes)
    _schedule(run.engine)


def _odd_manifests(random):
    documents, roll = samples.documents(), random.random()
    if roll < 0.1:
        return random.of_bytes(samples.CLUSTER.read_bytes(), YAML_TOKENS)
    chosen = random.choices(documents, [len(str(document)) for document in documents])[0]
    if roll < 0.25:
        text = random.choice([json.dumps, yaml.safe_dump])(chosen)
        return random.of_bytes(text.encode(random.choice(["utf-8", "utf-8", "utf-16"])), YAML_TOKENS)
    return random.choice([json.dumps, json.dumps, yaml.safe_dump])(random.of_document(chosen, JSON_ODDITIES)).encode()


def codec(random, _path):
    """An odd change comes before or after the cluster's first session. An odd decision is recovered from a log."""
    first = next(samples.log().sessions())
    if random.random() < 0.25:
        at = random.randrange(len(first.decisions))
        odd = _odd_entry(random, first.decisions[at])
        _show(te.decode_decision(odd))
        engine = Engine()
        engine.recover(_resealed(first._replace(decisions=[*first.decisions[:at], odd, *first.decisions[at + 1 :]])))
        _schedule(engine)
    else:
        odd = _odd_entry(random, random.choices(first.changes, [len(entry.data) for entry in first.changes])[0])
        change, engine = te.decode_change(odd), Engine()
        if random.random() < 0.3:
            engine.recover(first)
        else:
            engine.fold_all(first.changes)
        engine.fold(odd)
        _schedule(engine)
        te.to_json(change)


def _odd_entry(random, entry):
    roll = random.random()
    if roll < 0.05:
        return entry._replace(**{random.choice(["v", "type"]): random.of_bytes(entry.v, [b"9" * 5000, b"Put"])})
    if roll < 0.25:
        return entry._replace(data=random.of_bytes(entry.data, MSGPACK_TOKENS))
    return entry._replace(data=encode(random.of_document(decode(entry.data), MSGPACK_ODDITIES)))


def archive(random, path):
    """Damage that the checksums catch must never be read as data. Damage that they miss must not crash a reader."""
    intact, resealed = _sample_archive(path), random.random() < 0.8
    path.write_bytes(_odd_frames(random, intact) if resealed else random.of_bytes(intact, MSGPACK_TOKENS))
    if not resealed:
        for read, written in zip(te.Archive(path).sessions(), samples.log().sessions(), strict=True):
            assert encode(read) == encode(written), "damage was read as data"
    with suppress(te.TephraError):
        for session in te.Reader(path, start=random.choice(["start", "now", 3]), changes=True).sessions():
            _show(session.closed, *session.decisions)
    with suppress(te.TephraError):
        verify(te.Archive(path))
    run = OfflineRun(te.Archive(path))
    _fold(run, samples.changes()[1:3])
    _schedule(run.engine)


@cache
def _sample_archive(path):
    write_archive(path, te.Checkpoint(), with_checkpoints(samples.log()))
    return path.read_bytes()


def _odd_frames(random, content):
    frames, at = [], HEADER_BYTES
    while at < len(content):
        kind, length, _ = FRAME_HEAD.unpack_from(content, at)
        at += FRAME_HEAD.size + length
        frames.append([kind, zlib.decompress(content[at - length : at])])
    frame, roll = random.choice(frames), random.random()
    if roll < 0.1:
        frames.insert(random.randrange(len(frames)), frames.pop() if roll < 0.02 else frame)
    elif roll < 0.15:
        frames.remove(frame)
    elif roll < 0.3:
        frame[1] = random.of_bytes(frame[1], MSGPACK_TOKENS)
    elif roll < 0.6 and frame[0] == b"S":
        frame[1] = encode(_odd_sessions(random, decode(frame[1], type=list[te.RecordedSession])))
    else:
        frame[1] = encode(random.of_document(decode(frame[1]), MSGPACK_ODDITIES))
    packed = [(kind, zlib.compress(plain, 1)) for kind, plain in frames]
    heads = (FRAME_HEAD.pack(kind, len(stored), zlib.crc32(kind + stored)) + stored for kind, stored in packed)
    return content[:HEADER_BYTES] + b"".join(heads)


def _odd_sessions(random, sessions):
    entries = random.choice([entries for entries in sessions[-1] if entries])
    at = random.randrange(len(entries))
    entries[at] = _odd_entry(random, entries[at])
    with suppress(te.TephraError):
        sessions[-1] = _resealed(sessions[-1])
    return sessions


def _resealed(session):
    """With the hash that its entries now have."""
    closed, (*decisions, last) = session.closed, session.decisions
    digest = SessionHash(closed.previous_hash)
    for entry in (*session.changes, *decisions):
        digest.add(entry)
    sealed = te.encode(msgspec.structs.replace(closed, hash=digest.seal(closed)), last.id)
    return session._replace(decisions=[*decisions, sealed])


def _fold(run, changes):
    """A reader must refuse what the scheduler would skip, since only the reader can name the file and the field."""
    skipped = run.fold(changes, START_US)
    assert not skipped, skipped[0].message.partition(" ")[2]


def _schedule(engine):
    """The state must also come back from a checkpoint."""
    outcome = engine.run_session(START_US, "log", epoch=0)
    for fault in outcome.faults:
        raise fault.error
    _show(*map(te.decode_decision, outcome.entries))
    engine.next_session_us()
    Engine(decode(encode(engine.checkpoint(), order="deterministic"), type=te.Checkpoint))


def _show(*decisions):
    for decision in decisions:
        row_of(decision)
        te.to_json(decision)


READERS = {reader.__name__: reader for reader in (quantity, manifest, codec, archive)}

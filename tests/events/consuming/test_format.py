"""What programs in other languages rely on: the schemas and the ACL rules."""

import itertools
import json
import re
from typing import get_args

import msgpack
import msgspec
import pytest
from jsonschema import Draft202012Validator

import tephra_events as te
from tephra_daemon.service.leader.restoring import restore
from tephra_daemon.service.log.lease import leased
from tephra_daemon.service.log.lost_keys import lost_keys
from tephra_daemon.service.log.skipping import skip
from tephra_daemon.service.log.writer import Writer
from tephra_daemon.service.process.runtime import Runtime
from tephra_events import testing as build
from tephra_events.schemas import schemas
from tests.support.command import EXAMPLES, ROOT, eventually, json_lines, tephra
from tests.support.pages import fenced_blocks

SCHEMAS = ROOT / "docs" / "schemas"
FORMAT_PAGE = (ROOT / "docs" / "log-format.md").read_text()


def validator(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_schemas_are_up_to_date():
    stored = {file.name: json.loads(file.read_text()) for file in SCHEMAS.iterdir()}
    assert stored == json.loads(json.dumps(schemas())), "run: python -m tephra_events.schemas docs/schemas"


def test_a_recorded_log_matches_the_schemas():
    archive = te.Archive(ROOT / "tests" / "fixtures" / "format-1.tephra")
    checkers = validator("change"), validator("decision")
    for session in archive.sessions():
        for checker, entries in zip(checkers, session, strict=True):
            for entry in entries:
                checker.validate(msgpack.unpackb(entry.data))
    validator("checkpoint").validate(msgspec.to_builtins(archive.checkpoint()))
    assert not checkers[0].is_valid({"type": "Put", "source": "s", "object": {"kind": "Node"}})
    assert not checkers[1].is_valid({"type": "Bind", "session": 1})


def test_the_format_pages_examples_are_valid_events():
    change, decision = map(json.loads, fenced_blocks("docs/log-format.md", "json"))
    validator("change").validate(change)
    validator("decision").validate(decision)
    assert decision.keys() == {"type", *te.Bind.__struct_fields__}


def test_there_is_a_valid_builder_for_every_type_of_decision_and_no_two_share_an_id():
    built = [build.bind(), build.evict(), build.reserve(), build.release(), build.discard(), build.job_status()]
    assert len({decision.id for decision in built}) == len(built)
    built.append(build.session().closed)
    assert {type(decision) for decision in built} == set(get_args(te.Decision))
    assert [te.decode_decision(te.encode(decision)) for decision in built] == built


def test_the_format_page_names_every_event_and_kind_and_all_are_public():
    kinds = get_args(msgspec.structs.fields(te.Put)[-1].type)
    for event in (*get_args(te.Change), *get_args(te.Decision), *kinds):
        assert f"`{event.__name__}`" in FORMAT_PAGE
        assert event.__name__ in te.__all__


@pytest.fixture
def users(server):
    """A URL for each role on the page."""
    rules = re.search(r"```acl\n(.*?)```", FORMAT_PAGE, re.DOTALL)[1]
    urls = {}
    for _, name, *words in map(str.split, rules.splitlines()):
        server.client.execute_command("ACL", "SETUSER", name, *words)
        urls[name.removeprefix("tephra-")] = server.url.replace("//", f"//{name}:PASSWORD@")
    return urls


def test_the_daemons_user_can_restore_replace_an_id_and_skip(server, users):
    log = te.Log(users["daemon"])
    restore(log, te.Archive(ROOT / "tests/fixtures/format-1.tephra"))
    server.client.xadd(log.key("changes"), {"v": 2, "type": "Put", "data": b""}, "4102444800000-0")
    with leased(log, Runtime(), "") as lease:
        assert Writer(log, lease).redate(log.now_us()) == 1
    assert (len(skip(log, None)), lost_keys(log, None)) == (1, [])


def test_each_role_can_do_its_work_under_the_access_rules(server, cluster, users, start_daemon, tmp_path):
    words = "--redis", users["daemon"], "--data-dir", tmp_path, "--retention", "1s"
    start_daemon(*words).wait_to_say("leading")
    reader, group = te.Reader(users["reader"], types=te.Bind), te.Group(users["consumer"], "g", max_attempts=1)
    cluster.pin("test", 0)
    producer = te.Producer(users["producer"], "test")
    producer.sync([build.node(), build.pod()])
    producer.bound(next(iter(reader)), build.pod())
    for command in ("apply", "delete"):
        tephra(command, "--redis", users["producer"], "-f", EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml")
    with group:
        deliveries = iter(group)
        next(deliveries).ack()
        next(deliveries).fail()
    assert '"g"' in json.dumps(json_lines("status", "--redis", users["daemon"]))
    tephra("replay", "verify", "--redis", users["reader"])

    cluster.unpin("test")
    eventually(lambda: producer.put(build.node()) or cluster.first_session() > 4)
    with pytest.raises(te.TrimmedError):
        te.Group(users["consumer"], "g", take_over_s=0.01).run(print)
    group.resume()
    group.forget(next(group.dead_letters()))
    group.destroy()
    assert [(denied["username"], denied["object"]) for denied in server.client.acl_log()] == []


def test_no_role_but_the_daemon_can_write_a_decision_and_no_consumer_a_change(users):
    for role, stream in [
        *itertools.product(["producer", "bridge"], ["decisions"]),
        *itertools.product(["reader", "consumer"], ["decisions", "changes"]),
    ]:
        log = te.Log(users[role])
        script = "return redis.call('XADD', KEYS[1], '*', 'v', '1')"
        for words in [
            ("XADD", log.key(stream), "*", "v", 1),
            ("DEL", log.key(stream)),
            ("EVAL", script, 1, log.key(stream)),
        ]:
            with pytest.raises(te.UnreachableError, match=r"permissions|ACL failure"):
                log.connection.call(*words)


def test_a_refused_right_is_an_error_and_not_an_outage_to_wait_out(server, users):
    reader = te.Reader(users["reader"])
    server.client.execute_command("ACL", "SETUSER", "tephra-reader", "-xrange")
    with pytest.raises(te.UnreachableError, match="xrange"):
        reader.poll()

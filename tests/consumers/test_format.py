"""What programs in other languages rely on: the schemas and the ACL rules."""

import json
from typing import get_args

import msgpack
import msgspec
from jsonschema import Draft202012Validator

import tephra_events as te
from tephra_events import testing as build
from tephra_events.schemas import schemas
from tests.support.command import ROOT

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

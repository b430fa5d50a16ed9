"""Inputs that decode, and once gave a traceback further on."""

import pytest
from msgspec.msgpack import Ext
from msgspec.structs import replace

import tephra_events as te
from tephra_daemon.engine import Engine
from tests.fuzz import samples


@pytest.mark.parametrize("emptied", [{}, {"unsettled": ()}, {"unsettled": (), "backoffs": {}}])
def test_a_checkpoint_that_names_what_it_does_not_hold_is_malformed(emptied):
    log = samples.log()
    with pytest.raises(te.MalformedEntryError, match="does not hold it"):
        Engine(replace(log.since(log.starts()[-1]).checkpoint(), objects=(), **emptied))


@pytest.mark.parametrize("value", [{1: 1}, Ext(1, b"x")])
def test_a_configuration_that_json_cannot_hold_is_malformed(value):
    with pytest.raises(te.MalformedEntryError, match="no JSON form"):
        te.to_json(te.Configure(source="s", config={"a": value}))

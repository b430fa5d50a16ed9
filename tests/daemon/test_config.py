import json
import re
from pathlib import Path

import pytest
import yaml

from tephra_daemon.cache.settings import Settings
from tephra_daemon.scheduler.config import HELM_DEFAULT, parse_config
from tephra_daemon.service.config_file import read_config
from tephra_events import InputError
from tests.support import build

DOCS = Path(__file__).parents[2] / "docs"


def with_plugin(**entry):
    return build.config("allocate", [entry])


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        (build.config("allocate, backfil"), "actions: unknown action 'backfil'; did you mean 'backfill'"),
        (build.config("allocate,"), "unknown action ''"),
        ({"tiers": []}, "actions: is required"),
        (build.config("allocate", "gang", "proportoin"), r"tiers\[1\].plugins\[0\].name: .*did you mean 'proportion'"),
        (build.config("allocate", "gang", "gang"), "listed twice"),
        (build.config("allocate", "deviceshare"), "does not support Volcano's 'deviceshare'"),
        (with_plugin(name="gang", enableAllocatable=False), "did you mean 'enabledAllocatable'"),
        (with_plugin(name="gang", enableJobReady="perhaps"), "expected true or false"),
        (with_plugin(name="capacity", enableHierarchy=True), "queue trees"),
        (with_plugin(name="gang", arguments={"size": 1}), "arguments.size: unknown argument of gang"),
        (with_plugin(name="nodeorder", arguments={"leastrequested.weight": 1.5}), "expected a whole number"),
        (with_plugin(name="binpack", arguments={"binpack.resources.x/y": 2}), "list a resource in binpack.resources"),
        (with_plugin(name="overcommit", arguments={"overcommit-factor": float("nan")}), "expected a number"),
        (build.config("allocate", reservationTimeout=10), "tephra.reservationTimeout: '10' is not a duration"),
        (build.config("allocate", paused=True), "did you mean 'pause'"),
    ],
)
def test_anything_unknown_or_mistyped_is_refused_by_name(document, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_config(document)


def test_the_logged_form_means_the_same_and_holds_no_password():
    given = with_plugin(name="binpack", enableNodeOrder="false", arguments={"binpack.weight": 3})
    logged = parse_config(given | {"metrics": {"elasticsearch.password": "hunter2"}}).document
    assert parse_config(logged).document == logged
    assert logged["tiers"] == [
        {"plugins": [{"name": "binpack", "enableNodeOrder": False, "arguments": {"binpack.weight": 3}}]}
    ]
    assert "hunter2" not in json.dumps(logged)


def test_yaml_json_and_a_config_map_are_read_alike(tmp_path):
    text = yaml.safe_dump(HELM_DEFAULT)
    for content in (
        text,
        json.dumps(HELM_DEFAULT),
        yaml.safe_dump({"kind": "ConfigMap", "data": {"volcano-scheduler.conf": text}}),
    ):
        (tmp_path / "config").write_text(content)
        assert read_config(tmp_path / "config").document == parse_config(HELM_DEFAULT).document


def test_the_manual_shows_the_real_default_and_every_setting():
    page = (DOCS / "configuration.md").read_text()
    assert yaml.safe_load(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)[0]) == HELM_DEFAULT
    assert [name for name in parse_config(HELM_DEFAULT).document["tephra"] if f"`{name}`" not in page] == []


def test_a_log_with_no_configuration_has_the_same_settings_as_the_default_one():
    assert parse_config(HELM_DEFAULT).settings == Settings()

import json
import re
from pathlib import Path

import pytest
import yaml

from tephra_daemon.cache.settings import Settings
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_daemon.scheduler.plugins import PLUGINS
from tephra_daemon.scheduler.plugins._windows import read_window, read_zone
from tephra_daemon.service.config_file.read import read_config
from tephra_events import InputError
from tephra_events.fields import Fields
from tephra_events.model.times import format_time, parse_time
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
        (build.config("allocate", "extender"), "does not support Volcano's 'extender'"),
        (with_plugin(name="gang", enableAllocatable=False), "did you mean 'enabledAllocatable'"),
        (with_plugin(name="gang", enableJobReady="perhaps"), "expected true or false"),
        (with_plugin(name="tdm", arguments={"tdm.revocable-zone.a": "9-17"}), "is not a window"),
        (with_plugin(name="tdm", arguments={"tdm.time-zone": "Europe/Berln"}), "did you mean 'Europe/Berlin'"),
        (with_plugin(name="tdm", arguments={"tdm.time-zone": "../../etc/passwd"}), "unknown time zone"),
        (with_plugin(name="usage", arguments={"thresholds": {"memory": 70}}), "did you mean 'mem'"),
        (with_plugin(name="usage") | {"metrics": {"type": "elasticsearch"}}, "only from 'prometheus'"),
        (with_plugin(name="resource-strategy-fit", arguments={"resources": "cpu"}), "expected a map"),
        (with_plugin(name="resource-strategy-fit", arguments={"resources": {"a*b": {}}}), "may only end a name"),
        (with_plugin(name="rescheduling", arguments={"strategies": [{"name": "offlineOnly"}]}), "only 'lowNode"),
        (with_plugin(name="rescheduling", arguments={"queueSelector": ["a"]}), "queueSelector: is not supported"),
        (build.config("reserve") | {"configurations": [{"name": "reserve", "arguments": {"afer": "1m"}}]}, "'after'"),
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


def test_a_log_with_no_configuration_has_the_same_settings_as_the_default_one():
    assert parse_config(HELM_DEFAULT).settings == Settings()


@pytest.mark.parametrize("name", PLUGINS)
def test_the_defaults_in_the_reference_are_values_that_the_plugin_takes(name):
    listed = [a for a in PLUGINS[name].arguments if a.default and " " not in a.default and "NAME" not in a.name]
    arguments = {a.name: yaml.safe_load(a.default) for a in listed if a.default not in ("off", "none")}
    logged = parse_config(with_plugin(name=name, arguments=arguments)).document
    assert logged["tiers"][0]["plugins"][0].get("arguments", {}) == arguments


@pytest.mark.parametrize(
    ("day", "opens", "closes"),
    [("2026-03-28", "03-28T21:00:00", "03-29T04:00:01"), ("2026-10-24", "10-24T20:00:00", "10-25T05:00:01")],
)
def test_a_window_follows_the_clocks_when_they_change(day, opens, closes):
    given = Fields({"zone": "Europe/Berlin", "window": "22:00-06:00"})
    window, now_us, edges = read_window(given, "window", read_zone(given, "zone")), parse_time(f"{day}T12:00:00Z"), []
    for _ in range(2):
        now_us = min(edge for edge in window.edges(now_us) if edge > now_us)
        edges.append((format_time(now_us), window.is_open(now_us)))
    assert edges == [(f"2026-{opens}Z", True), (f"2026-{closes}Z", False)]


def test_the_settings_that_the_upgrade_page_offers_load():
    [block] = re.findall(r"```yaml\n(.*?)```", (DOCS / "guides/upgrade.md").read_text(), re.DOTALL)
    settings = parse_config(build.helm() | yaml.safe_load(block)).settings
    assert (settings.lend_shares, settings.victim_cost, settings.restart_timeout_us) == (False, "pods", 0)

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support.command import BIN, EXAMPLES, json_lines, tephra

FIRST_DAY = EXAMPLES / "cluster.yaml", EXAMPLES / "research.yaml", "--config", EXAMPLES / "scheduler.yaml"
NOW = "--now", "2026-01-01T00:00:00Z"


def pods_of(decisions, kind):
    return [decision["pod"] for decision in decisions if decision["type"] == kind]


def test_a_history_is_continued_from_its_archive_with_its_configuration(tmp_path):
    log = tmp_path / "log"
    assert len(pods_of(json_lines("schedule", *FIRST_DAY, "--log", log), "Bind")) == 8
    victims = pods_of(json_lines("schedule", EXAMPLES / "finetune.yaml", "--from", log, "--log", log), "Evict")
    assert len(victims) == 4
    gone = [
        {"kind": "Pod", "metadata": dict(zip(("namespace", "name"), key.split("/"), strict=True))} for key in victims
    ]
    (tmp_path / "gone.json").write_text(json.dumps({"kind": "List", "items": gone}))
    last = json_lines("schedule", "-", "--delete", tmp_path / "gone.json", "--from", log, "--log", log, input="")
    assert len(pods_of(last, "Bind")) == 3
    assert json_lines("replay", "verify", log)[0]["sessions"] == last[-1]["session"]


def test_the_same_input_and_time_give_the_same_bytes(tmp_path):
    for seed in "12":
        tephra("schedule", *FIRST_DAY, *NOW, "--log", tmp_path / seed, env=os.environ | {"PYTHONHASHSEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_options_can_come_from_the_environment(tmp_path):
    settings = {"TEPHRA_SESSIONS": "1", "TEPHRA_OUTPUT": "json", "TEPHRA_TIMINGS": str(tmp_path / "timings")}
    last = tephra("schedule", *FIRST_DAY, env=os.environ | settings).stdout.splitlines()[-1]
    assert json.loads(last)["session"] == 1
    assert len(json.loads((tmp_path / "timings").read_text())["session_s"]) == 1


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["absent.yaml"], "absent.yaml: No such file"),
        ([EXAMPLES / "cluster.yaml", "--config", EXAMPLES / "cluster.yaml"], "expected one configuration"),
        ([EXAMPLES / "cluster.yaml", "--from", EXAMPLES / "cluster.yaml"], "not a Tephra archive"),
        ([EXAMPLES / "cluster.yaml", "--log", "absent/log"], "cannot write the archive"),
        ([EXAMPLES / "cluster.yaml", "--now", "noon"], "--now: 'noon' is not a time"),
    ],
)
def test_bad_input_gives_status_2_one_line_and_no_data(tmp_path, words, complaint):
    done = tephra("schedule", *words, status=2, cwd=tmp_path)
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert complaint in done.stderr


def test_the_timings_never_replace_an_input(tmp_path):
    (file := tmp_path / "cluster.yaml").write_text(text := (EXAMPLES / "cluster.yaml").read_text())
    assert "is not replaced" in tephra("schedule", file, "--timings", file, status=2).stderr
    assert file.read_text() == text


def test_what_would_surprise_is_noted():
    manifests = [{"kind": "Secret"}, {"kind": "Pod", "metadata": {"name": "p"}}]
    notes = tephra("schedule", "-", os.devnull, input=json.dumps(manifests)).stderr
    assert [
        phrase for phrase in ("1 Secret", "is empty", "no nodes", "default/p: schedulerName") if phrase not in notes
    ] == []


def test_names_from_the_cluster_stay_text_in_the_terminal():
    pod = {"kind": "Pod", "metadata": {"name": "a\x1b[2J\nb"}, "spec": {"schedulerName": "tephra"}}
    shown = tephra("schedule", EXAMPLES / "cluster.yaml", "-", input=json.dumps(pod)).stdout
    assert r"a\x1b[2J\nb" in shown


def test_help_loads_neither_numpy_nor_redis():
    program = "import sys, tephra_cli.main; sys.exit(bool({'numpy', 'redis', 'yaml'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_demo_shows_binds_a_discard_and_a_reclaim_and_verifies():
    done = subprocess.run([BIN / "python", EXAMPLES / "demo.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = ("Bind", "reclaim undid 4 evictions", "Reclaimed", "Why it waits", "verified")
    assert [phrase for phrase in expected if phrase not in done.stdout] == []
    assert max(map(len, done.stdout.splitlines())) <= 100


def config_map(name, key, text):
    return {"kind": "ConfigMap", "metadata": {"name": name}, "data": {key: text}}


def test_a_scheduler_config_map_among_the_files_is_the_configuration_unless_one_is_given(tmp_path):
    maps = [config_map("s", "volcano-scheduler.conf", "actions: enqueue"), config_map("web", "nginx.conf", "hunter2")]
    (tmp_path / "maps.json").write_text(json.dumps({"kind": "List", "items": maps}))
    files = EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml"
    assert not pods_of(json_lines("schedule", *files, tmp_path / "maps.json"), "Bind")
    assert not pods_of(json_lines("schedule", *files, "--config", tmp_path / "maps.json"), "Bind")
    done = tephra("schedule", *files, tmp_path / "maps.json", "--config", EXAMPLES / "scheduler.yaml")
    assert ("7 binds" in done.stdout, "--config overrides" in done.stderr) == (True, True)


def test_a_misspelt_plugin_in_a_config_map_is_named_with_its_place():
    given = config_map("s", "volcano-scheduler.conf", "{actions: allocate, tiers: [plugins: [name: gagn]]}")
    complaint = tephra("schedule", "-", input=json.dumps(given), status=2).stderr
    assert re.search(r"standard input: ConfigMap s: data.volcano-scheduler.conf: tiers.*gagn.*'gang'", complaint)


def test_a_missing_queue_and_a_repeated_object_are_noted():
    group = {"kind": "PodGroup", "metadata": {"name": "g"}, "spec": {"queue": "nowhere"}}
    notes = tephra("schedule", "-", input=json.dumps([group, group])).stderr
    assert ("do not exist: nowhere" in notes, "the last definition is used: PodGroup default/g" in notes) == (
        True,
        True,
    )

"""What people expect of any command, and of one that resembles kubectl."""

import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import click
import pytest

from tephra_cli import progress
from tephra_cli.commands import inputs
from tephra_cli.main import tephra as root
from tephra_events import Bind
from tests.support.command import BIN, EXAMPLES, json_lines, tephra

FILES = EXAMPLES / "cluster.yaml", EXAMPLES / "workloads.yaml"


def walk(command, path=("tephra",)):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, (*path, name))


COMMANDS = {" ".join(path): command for path, command in walk(root) if not isinstance(command, click.Group)}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_an_example_that_its_options_accept(name):
    command = COMMANDS[name]
    assert command.help
    assert all(option.help for option in command.params if isinstance(option, click.Option))
    examples = [line.partition(name)[2] for line in (command.epilog or "").splitlines() if name in line]
    assert examples
    for example in examples:
        words = shlex.split(example.partition(" > ")[0].partition(" | ")[0].removesuffix(')"'))
        command.make_context(name, words)


def test_the_version_is_printed():
    assert tephra("--version").stdout.startswith("tephra, version 0.")


@pytest.mark.parametrize(
    ("typed", "offered"), [("sch", "schedule"), ("get po", "pods"), ("get pods --arc", "--archive")]
)
def test_bash_completes_commands_kinds_and_options(typed, offered):
    script = f"""eval "$(tephra completion bash)"; COMP_WORDS=(tephra {typed}); COMP_CWORD={len(typed.split())}
    _tephra_completion tephra; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.split() == [offered]


def test_ctrl_c_ends_a_load_quietly(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    process = subprocess.Popen(
        [BIN / "tephra", "schedule", tmp_path / "pipe"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    with (tmp_path / "pipe").open("w"):  # returns once the command is reading
        process.send_signal(signal.SIGINT)
    assert (process.communicate()[1].strip(), process.returncode) == (b"", 130)


def test_ctrl_c_is_quiet_while_the_commands_load(tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    program = "from tephra_cli.entry import main; main()"
    done = subprocess.run([BIN / "python", "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.stderr, done.returncode) == (b"", 130)


@pytest.mark.parametrize("command", ["schedule", "config check", "configure", "apply -f", "run --config"])
def test_an_error_in_standard_input_says_so(command):
    assert tephra(*command.split(), "-", input="a: [", status=2).stderr.startswith("error: standard input: ")


def test_likely_slips_are_noted(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "w.yaml").write_text(FILES[1].read_text().replace("1Gi", "512m"))
    notes = tephra("schedule", "-f", tmp_path, "--delete", FILES[1]).stderr
    expected = (f"{tmp_path}/base", "512Mi?): default/serve-deploy-0", "no pods of Job default/train")
    assert [phrase for phrase in expected if phrase not in notes] == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_one_line():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([BIN / "tephra", "schedule", *FILES], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: cannot write the output: No space left on device\n")


def test_a_long_load_shows_progress_in_plain_lines_in_a_pipe(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_EVERY_S", 0)
    inputs.read(FILES, progress.Progress())
    lines = capsys.readouterr().err.splitlines()
    assert lines[-1] == "expanding workloads: 50%"
    assert all(map(str.isprintable, lines))


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("get") / "log"
    odd = {"kind": "Pod", "metadata": {"name": "a\x1b[2J", "namespace": "odd"}}
    tephra("schedule", *FILES, "-", "--log", path, input=json.dumps(odd))
    return "--archive", path


def rows(*words):
    return [line.split() for line in tephra("get", *words).stdout.splitlines()]


def test_get_lists_each_kind_under_its_headings(archive):
    assert rows("nodes", *archive)[0] == ["NAME", "STATUS", "PODS", "CPU", "MEMORY", "NVIDIA.COM/GPU", "AGE"]
    assert rows("queue", "default", "--no-headers", *archive)[0][:5] == ["default", "Open", "1", "2", "0"]
    assert rows("pg", "train", *archive)[1] == ["default", "train", "default", "Inqueue", "5/5", "3", "<none>", "0s"]
    assert rows("po", "-n", "odd", "-o", "wide", *archive)[1][:2] == [r"a\x1b[2J", "LeftToAnotherScheduler"]


def test_get_serves_scripts(archive):
    assert rows("jobs", "-o", "name", *archive) == [["default/serve-deploy"], ["default/train"]]
    assert [pod["state"] for pod in json_lines("get", "pods", "--queue", "default", *archive)] == ["Binding"] * 7
    assert "no pod is named absent" in tephra("get", "pods", "absent", *archive, status=2).stderr
    assert "no queue" in tephra("get", "pods", "--queue", "absent", *archive, status=2).stderr
    assert tephra("get", "pods", "-n", "empty", *archive).stdout == ""


def test_a_workload_is_applied_scaled_and_deleted_by_name(server, cluster, start_daemon):
    redis = "--redis", server.url
    tephra("apply", "-f", *FILES, *redis)
    fewer = FILES[1].read_text().replace("replicas: 2", "replicas: 1")
    assert json_lines("apply", "-f", "-", *redis, input=fewer)[0]["deleted"] == 1
    tephra(
        "delete", "-f", "-", *redis, input="{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: train}}"
    )
    start_daemon(*redis)
    cluster.wait_for_binds(1)
    assert [bind.pod for bind in cluster.decisions(Bind)] == ["default/serve-deploy-0"]
    assert rows("jobs", "-o", "name", *redis) == [["default/serve-deploy"]]


def test_apply_sends_nothing_if_the_scheduler_would_skip_one_object(server, cluster):
    huge = {"kind": "Namespace", "metadata": {"name": "huge", "labels": {"a": "x" * 2**22}}}
    done = tephra("apply", "-f", FILES[0], "-", "--redis", server.url, input=json.dumps(huge), status=2)
    assert ("Namespace huge" in done.stderr, list(cluster.entries("changes"))) == (True, [])


def test_apply_sends_a_configuration_with_the_objects(server, cluster):
    [sent] = json_lines("apply", "-f", FILES[0], EXAMPLES / "scheduler.yaml", "--redis", server.url)
    assert sent["configured"] == 1
    assert [entry.type for entry in cluster.entries("changes")][:3] == [b"BatchStarted", b"Configure", b"Put"]

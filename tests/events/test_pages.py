"""The limits on the manifests page, and the command and tables of the log format's page, agree with the code."""

import os
import re
import subprocess
from typing import get_args

import pytest

import tephra_events as te
from tephra_events.encoding.codec import MAX_CHANGE_BYTES
from tephra_events.manifests.documents import MAX_FILE_BYTES
from tephra_events.manifests.expansion import MAX_EXPANDED
from tephra_events.manifests.workloads.base import MAX_REPLICAS
from tephra_events.manifests.yaml_text import MAX_ALIASED_VALUES, MAX_DEPTH
from tephra_events.model.checkpoint import JobMemory, Position
from tephra_events.model.objects import AnyObject
from tests.support.command import BIN, EXAMPLES, ROOT

MANIFESTS, LOG_FORMAT = ((ROOT / "docs" / name).read_text() for name in ("reference/manifests.md", "log-format.md"))


def blocks(page, language):
    return [text for named, text in re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.M) if named == language]


def run_commands(page, folder):
    (folder / "examples").symlink_to(EXAMPLES)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    script = "".join(blocks(page, "sh"))
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, env=environment, text=True)


@pytest.mark.parametrize(
    "row",
    [
        f"A file | {MAX_FILE_BYTES / 2**30:g} GiB",
        f"Nesting | {MAX_DEPTH} levels",
        f"stand for | {MAX_ALIASED_VALUES:,} values",
        f"task | {MAX_REPLICAS:,} ",
        f"expand to | {MAX_EXPANDED:,} pods",
        f"as logged | {MAX_CHANGE_BYTES / 2**20:g} MiB",
    ],
)
def test_the_manifest_page_states_the_real_limits(row):
    assert row in MANIFESTS


def test_the_format_pages_command_makes_the_schemas(tmp_path):
    run_commands(LOG_FORMAT, tmp_path)
    made, kept = ({f.name: f.read_text() for f in (root / "docs" / "schemas").iterdir()} for root in (tmp_path, ROOT))
    assert made == kept


@pytest.mark.parametrize("event", [*get_args(te.Change), *get_args(te.Decision), *get_args(AnyObject)])
def test_an_events_row_on_the_format_page_names_all_its_own_keys(event):
    common = {"source", "epoch", "seq", "name", "namespace", "uid", "created_us", "log_id", "session", "index"}
    common |= {"time_us", "job", "job_uid", "queue", "pod", "pod_uid", "node", "action"}
    [row] = re.findall(rf"^\| (?:`\w+`, )*`{event.__name__}`(?:, `\w+`)* \|(.*)", LOG_FORMAT, re.MULTILINE)
    assert set(event.__struct_fields__) - common <= set(re.findall(r"\w+", row))


@pytest.mark.parametrize("record", [te.Checkpoint, Position, JobMemory, te.Constraints])
def test_the_format_page_names_every_key_of_the_other_records(record):
    assert set(record.__struct_fields__) <= set(re.findall(r"\w+", LOG_FORMAT))

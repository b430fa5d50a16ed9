"""Other releases of Tephra, as commands."""

import io
import subprocess
import sys
import tarfile

import pytest

from tephra_daemon.engine import ENGINE_VERSION
from tephra_daemon.release import this_release
from tests.support.command import ROOT

FIRST_RELEASE = "47402c1"


def command_for(folder, paths, module):
    script = folder / "tephra"
    script.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path[:0] = {list(map(str, paths))}\nfrom {module} import main\nmain()\n"
    )
    script.chmod(0o755)
    return script


def first_release(folder):
    """Its code is kept only in the repository's history."""
    packages = "events", "daemon", "replay"
    try:
        packed = subprocess.check_output(["git", "archive", FIRST_RELEASE, *packages], cwd=ROOT)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"this is not a clone that has the commit {FIRST_RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(packed)) as files:
        files.extractall(folder, filter="data")
    return command_for(folder, [folder / name for name in packages], "tephra_replay.entry")


def contrary_release(folder, engine=ENGINE_VERSION - 1):
    """This release, except that higher priorities go last and are the first to be evicted."""
    edits = {
        "tephra_daemon/engine.py": (b"ENGINE_VERSION = %d" % ENGINE_VERSION, b"ENGINE_VERSION = %d" % engine),
        "tephra_daemon/cache/jobs.py": (b"job.priority = priority_of(", b"job.priority = -priority_of("),
    }
    for name, content in this_release().files.items():
        old, new = edits.get(name, (b"", b""))
        assert old in content
        if name != "__main__.py":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.replace(old, new))
    return command_for(folder, [folder], "tephra_cli.entry")

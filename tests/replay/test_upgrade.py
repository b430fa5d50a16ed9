"""A running daemon is upgraded from a release that decides differently, which is then uninstalled."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tephra_daemon.engine import ENGINE_VERSION
from tephra_daemon.release import copy_path, this_release
from tephra_daemon.service.leader.release_copies import keep_copy, mark_needed, prune_copies
from tephra_daemon.service.local_redis.locations import archive_folder, socket_url
from tephra_events import Configure, Evict, SessionClosed
from tephra_events.archives.segments import segments_in
from tests.replay.asking import answer, flat, tephra
from tests.support import build
from tests.support.command import BIN, eventually
from tests.support.processes import Cluster
from tests.support.releases import contrary_release

CONFIG = build.helm("enqueue, allocate, preempt")


def contend(cluster, half):
    """One node is full of a job of priority 1 and one of priority 9, and a job of priority 5 arrives."""
    own = {"cpu": 1, "constraints": build.Constraints(node_selector=build.selector(half=half))}
    residents = (build.job(f"{half}-{rank}", 1, minimum=0, on=half, priority=rank, **own) for rank in (1, 9))
    cluster.put(build.node(half, cpu=2, labels={"half": half}), *(found for job in residents for found in job))
    cluster.put(*build.job(f"{half}-5", 1, priority=5, **own))
    return eventually(lambda: [d for d in cluster.decisions(Evict) if d.node == half])[0]


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    home, installed = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("installed")
    data, evictions = home / "tephra", {}
    for half, command in (("old", contrary_release(installed)), ("new", BIN / "tephra")):
        with subprocess.Popen(
            [command, "run", "--log-level=error"], env=os.environ | {"XDG_STATE_HOME": str(home)}
        ) as daemon:
            try:
                tephra("tail", "--no-follow", "--data-dir", data)
                cluster = Cluster(socket_url(data))
                cluster.publish([Configure(source="test", config=CONFIG)])
                cluster.put(*map(build.priority_class, (1, 5, 9)))
                evictions[half] = contend(cluster, half)
                eventually(lambda half=half: half == "old" or segments_in(archive_folder(data, "default")))
                closings = cluster.decisions(SessionClosed)
                cluster.close()
            finally:
                daemon.terminate()
    shutil.rmtree(installed)
    tephra("replay", "export", "--data-dir", data, "--out", home / "log.tephra")
    return SimpleNamespace(home=home, folder=archive_folder(data, "default"), closings=closings, **evictions)


@pytest.fixture
def at_home(upgraded, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(upgraded.home))
    return upgraded


def test_the_log_names_each_sessions_release_and_plugins(upgraded):
    first, last = upgraded.closings[0], upgraded.closings[-1]
    assert (first.engine, last.engine, last.release) == (ENGINE_VERSION - 1, ENGINE_VERSION, this_release().name)
    assert last.plugins == tuple(plugin["name"] for tier in CONFIG["tiers"] for plugin in tier["plugins"])
    assert {path.stem for path in (upgraded.folder / "releases").iterdir()} == {first.release, last.release}
    assert f"engine version {ENGINE_VERSION}, release {last.release}" in tephra("--version").stdout


def test_both_halves_verify_and_are_explained_with_no_option(at_home):
    assert (at_home.old.pod, at_home.new.pod) == ("ns/old-9-w-0", "ns/new-1-w-0")
    report = answer("verify")
    assert (report["result"], report["unchecked_sessions"]) == ("verified", 0)
    assert report["other_releases"][0]["available"]
    for evict, spared in ((at_home.old, "ns/old-1-w-0"), (at_home.new, "ns/new-9-w-0")):
        eviction = answer("explain", "--pod", evict.pod)["eviction"]
        assert (eviction["victims"], eviction["spared"][0]["pod"]) == ([evict.pod], spared)


def test_strict_alone_still_asks_whether_this_engine_would_decide_alike(at_home):
    report = answer("verify", at_home.home / "log.tephra", "--strict", status=1)
    assert at_home.old.session in report["other_engine_sessions"]


def test_code_in_a_folder_that_was_sent_is_run_only_when_it_is_named(upgraded, tmp_path):
    sent = shutil.copytree(upgraded.folder, tmp_path / "sent" / "archive" / "default")
    assert answer("verify", sent)["result"] == "other-engine"
    done = tephra("explain", sent, "--pod", upgraded.old.pod)
    assert ("Only recorded facts" in flat(done.stdout), "--data-dir" in done.stderr) == (True, True)
    assert answer("verify", sent, "--engine", copy_path(sent, upgraded.closings[0].release))["result"] == "verified"


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda path: path.chmod(0o666), "another user could have written it"),
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "cannot be read"),
        (lambda path: shutil.copy(path.with_stem(this_release().name), path), "not those of that release"),
    ],
)
def test_a_copy_that_cannot_be_trusted_is_not_run(upgraded, tmp_path, spoil, complaint):
    folder = shutil.copytree(upgraded.folder, archive_folder(tmp_path, "default"))
    spoil(copy_path(folder, upgraded.closings[0].release))
    assert complaint in tephra("replay", "verify", folder, "--data-dir", tmp_path).stdout


@pytest.mark.parametrize("name", ["", "../../bin/x", "0.2.0+../../../aa", "/bin/sh", "0.2.0+0123456789ab/.."])
def test_a_name_in_a_log_leads_to_no_other_file(tmp_path, name):
    assert copy_path(tmp_path, name) is None


def test_a_copy_is_kept_for_as_long_as_a_session_that_it_made(tmp_path):
    own = this_release()._replace(files={})
    old = own._replace(name="0.1.9+0123456789ab")
    for release in (old, own):
        keep_copy(tmp_path, release, 10**6)
    mark_needed(tmp_path, [old.name, "0.1.8+0123456789ab", ""], 50 * 10**6)
    prune_copies(tmp_path, own, oldest_us=50 * 10**6)
    assert copy_path(tmp_path, old.name).exists()
    prune_copies(tmp_path, own, oldest_us=51 * 10**6)
    assert list((tmp_path / "releases").iterdir()) == [copy_path(tmp_path, own.name)]

import pytest
from msgspec.structs import replace

from tephra_events import Put, Refused, SyncCompleted, SyncStarted
from tests.replay.asking import json_lines, saved, tephra
from tests.support import build
from tests.support.world import World


@pytest.fixture
def log(tmp_path):
    """`urgent` preempts `low`, and has its first bind refused. `idle` has nothing to do with it."""
    world = World(build.helm("allocate, preempt"), build.node("n1", cpu=2), build.node("n2"), build.priority_class(9))
    world.put(build.job("low", 1, cpu=2, on="n1"), build.queue("other"), build.job("idle", 1, on="n2", queue="other"))
    world.schedule()
    world.put(build.job("urgent", 1, cpu=2, priority=9))
    world.schedule()
    world.wait(30)
    world.end_victims(come_back=False)
    bind = world.schedule()[0]
    world.send(Refused(source="s", log_id=bind.log_id, session=bind.session, index=bind.index, message="no thanks"))
    world.schedule()
    world.wait(2)
    world.schedule()
    world.wait(3)
    world.start_bound_pods()
    world.schedule()
    return saved(world, tmp_path)


def told(log, *words):
    lines = json_lines("replay", "story", log, *words)
    return [f"{line['role']} {line['type']} {line['name']}" for line in lines if line["type"] not in QUIET]


QUIET = ("JobStatus", "Discard")


def test_a_victim_is_told_from_the_cause_to_the_outcome(log):
    assert told(log, "--pod", "ns/low-w-0", "--since", 2) == [
        "cause Created ns/urgent",
        "decision Evict ns/low-w-0",
        "outcome Deleted ns/low-w-0",
    ]


def test_a_job_is_told_with_its_victims_refusals_and_delays(log):
    assert told(log, "--job", "ns/urgent") == [
        "change Created ns/urgent",
        "change Created ns/urgent-w-0",
        "decision Evict ns/low-w-0",
        "decision Reserve ns/urgent-w-0",
        "cause Deleted ns/low-w-0",
        "decision Bind ns/urgent-w-0",
        "outcome Refused ns/urgent-w-0",
        "decision Bind ns/urgent-w-0",
        "outcome Changed ns/urgent-w-0",
    ]
    text = tephra("replay", "story", log, "--job", "ns/urgent").stdout
    assert "no thanks (0s after the Bind)" in text
    assert "bound to n1, Running (3s after the Bind)" in text


@pytest.mark.parametrize(("subject", "other"), [("--node n1", "--node n2"), ("--queue default", "--queue other")])
def test_a_node_or_queue_has_its_own_events_and_no_others(log, subject, other):
    own, others = (told(log, *words.split()) for words in (subject, other))
    assert {"decision Evict ns/low-w-0", "outcome Deleted ns/low-w-0", "outcome Refused ns/urgent-w-0"} <= set(own)
    assert not any("idle" in line for line in own)
    assert "change Created ns/idle-w-0" in others
    assert not any("urgent" in line for line in others)


def test_only_what_the_fold_accepted_is_told(tmp_path):
    world, node = World(build.helm()), build.node("n1", cpu=1)
    world.send(*(Put(source="s", seq=seq, object=one) for seq, one in ((1, node), (2, node), (1, build.node("n1")))))
    world.send(Put(source="s", seq=3, object=replace(node, cordoned=True)))
    world.send(SyncStarted(source="s", kinds=("Node",)), SyncCompleted(source="s"))
    world.schedule()
    lines = json_lines("replay", "story", saved(world, tmp_path), "--node", "n1")
    assert [line["text"] for line in lines] == [
        "cpu 1, pods 110",
        "cordoned: false -> true",
        "its source no longer listed it in a sync",
    ]


def test_a_gang_is_shortened_unless_all_is_asked_for(tmp_path):
    world = World(build.helm(), build.node("n1"), build.job("j", 9))
    world.schedule()
    short, full = (
        tephra("replay", "story", saved(world, tmp_path), "--job", "ns/j", *x).stdout for x in ([], ["--all"])
    )
    assert (short.count("Bind"), short.count("and 7 more"), full.count("Bind")) == (2, 2, 9)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--job urgent", "did you mean 'ns/urgent'"),
        ("--pod ns/urgent", "did you mean --job"),
        ("--queue n1", "did you mean --node"),
        ("--node n1 --since 5 --until 2", "no session between"),
        ("--node n1 --since 99", "--since: the log ends with"),
        ("--node n1 --until -2x", "--until: '2x' is not a duration"),
        ("--node n1 --queue default", "give one of"),
    ],
)
def test_a_question_with_no_answer_says_why(log, words, complaint):
    done = tephra("replay", "story", log, *words.split(), status=2)
    assert (complaint in done.stderr, done.stdout) == (True, "")


@pytest.mark.parametrize("output", ["table", "json"])
def test_no_command_lets_a_name_act_on_the_terminal(tmp_path, output):
    evil = "e\x1b[2J\x9b\x7f\n\u202e"
    world = World(build.helm("allocate, preempt"), build.node(evil, cpu=1), build.priority_class(9), build.queue(evil))
    world.put(build.job("low" + evil, 1, cpu=1, on=evil, queue=evil), build.job(evil, 1, cpu=1, priority=9, queue=evil))
    world.put(build.job("x" + evil, 1, cpu=1, queue=evil, gates=(evil,)))
    world.schedule()
    (tmp_path / "config").write_text("actions: allocate")
    commands = [["state"], ["state", "--manifests"], ["diff"], ["story", "--node", evil], ["story", "--queue", evil]]
    commands += [["explain", "--job", f"ns/{name}{evil}"] for name in ("", "low", "x")]
    commands += [
        ["what-if", "--config", tmp_path / "config"],
        ["minimize", "--job", f"ns/low{evil}", "--type", "Evict"],
    ]
    for words in commands:
        done = tephra("replay", *words, saved(world, tmp_path), "-o", output)
        assert "[2J" in done.stdout
        assert (done.stdout + done.stderr).replace("\n", "").isprintable()
